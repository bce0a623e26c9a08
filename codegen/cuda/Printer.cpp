#include "codegen/cuda/Printer.h"

#include "ir/Program.h"

namespace mw::cuda {

bool DeviceView::holdsPacks(int64_t count) const {
  auto isMultiple = [&](int64_t step) { return step % count == 0; };
  return !strides.empty() && strides.back() == 1 && isMultiple(offset) &&
         llvm::all_of(ArrayRef(strides).drop_back(), isMultiple) &&
         alignment >= std::min<int64_t>(count * byteWidth(getDType(element)), 16);
}

std::string DeviceView::offsetAt(ArrayRef<std::string> indices) const {
  std::string text = offset == 0 ? "" : std::to_string(offset);
  for (auto [stride, index] : llvm::zip_equal(strides, indices)) {
    if (stride == 0 || index == "0")
      continue;
    text += text.empty() ? (stride < 0 ? "-" : "") : (stride < 0 ? " - " : " + ");
    text += std::abs(stride) == 1 ? index : std::to_string(std::abs(stride)) + " * " + index;
  }
  return text.empty() ? "0" : text;
}

/// A result may share its memory with an input, so no pointer is `__restrict__`.
Printer::Printer(const NamedKernel &kernel, const GpuSubtarget &subtarget)
    : subtarget(subtarget), name(kernel.name) {
  KernelOpInterface op = kernel.op;
  for (auto [index, buffer] : llvm::enumerate(op.getBuffers())) {
    bool isResult = buffer.getDefiningOp() == op;
    names[buffer] = isResult ? "out" + std::to_string(cast<OpResult>(buffer).getResultNumber())
                             : "in" + std::to_string(index);
    bufferNumbers[buffer] = index;
    parameters.push_back((isResult ? "" : "const ") + typeName(buffer.getType()) + " *" +
                         names[buffer]);
    isWide |= typeOf(buffer).getNumElements() > INT32_MAX / 2;
  }
  if (auto domain = op->getAttrOfType<DenseI64ArrayAttr>("domain"))
    isWide |= elementCount(domain.asArrayRef().drop_back(
                  isa<MatmulKernelOp>(*op) ? cast<MatmulKernelOp>(*op).getContractedDims() : 0)) >
              INT32_MAX / 2;
}

void Printer::close(StringRef after) {
  --depth;
  line("}{0}{1}", after, depth == 0 ? "\n" : "");
}

void Printer::openStage(Kernel::Stage stage) {
  stage.symbol.insert(0, name);
  plan.flops += stage.flops;
  SmallVector<std::string> all = parameters;
  all.append({"char *workspace", "u64 *flops"});
  for (size_t index : llvm::seq(stage.tensorMaps.size()))
    all.push_back(llvm::formatv("const __grid_constant__ TensorMap map{0}", index));
  // Warpgroups can trade registers only if the assembler knows that one block has them all.
  line("extern \"C\" __global__ void __launch_bounds__({0}{1})", stage.threads,
       stage.tensorMaps.empty() ? "" : ", 1");
  open("{0}({1})", stage.symbol, llvm::join(all, ", "));
  plan.kernel.stages.push_back(stage);
}

void Printer::openSharedStage() {
  openStage({"", 0, kThreads});
  isShared = true;
}

void Printer::openThreads(StringRef suffix, int64_t count, int64_t flops) {
  int64_t blocks = ceilDiv(count, kThreads);
  if (isShared) {
    Kernel::Stage &stage = plan.kernel.stages.back();
    open("if (blockIdx.x - {0}u < {1}u)", stage.tasks, blocks);
    line("const {0} thread = threadInGrid() - {1};", countType(), stage.tasks * kThreads);
    stage.tasks += blocks;
    stage.flops += flops;
    plan.flops += flops;
  } else {
    openStage({suffix.str(), blocks, std::min(kThreads, roundUp(count, 32)), 0, flops});
    line("const {0} thread = threadInGrid();", countType());
  }
  line("if (thread >= {0})", count);
  line("  return;");
}

IndexExprs Printer::indicesOf(ArrayRef<int64_t> domain) {
  IndexExprs indices;
  for (auto [dim, size] : llvm::enumerate(domain))
    indices.push_back(size == 1 ? "0" : "d" + std::to_string(dim));
  return indices;
}

void Printer::declareIndices(StringRef count, ArrayRef<int64_t> domain, size_t begin, size_t end) {
  ArrayRef<int64_t> sizes = domain.slice(begin, end - begin);
  for (auto [dim, size, stride] : llvm::enumerate(sizes, rowMajorStrides(sizes)))
    if (size > 1)
      line("const {0} d{1} = {2}{3}{4};", isWide ? "i64" : "i32", begin + dim, count,
           stride == 1 ? "" : " / " + std::to_string(stride),
           size * stride == elementCount(sizes) ? "" : " % " + std::to_string(size));
}

DeviceView Printer::view(Value tensor, ArrayRef<int64_t> strides, int64_t offset) const {
  DeviceView view = DeviceView::of(nameOf(tensor), tensor, strides, offset);
  view.buffer = bufferNumbers.lookup(tensor);
  return view;
}

std::string Printer::list(ValueRange buffers) const {
  return llvm::join(llvm::map_to_vector(buffers, [&](Value buffer) { return nameOf(buffer); }),
                    ", ");
}

DeviceView Printer::addArray(Type element, ArrayRef<int64_t> shape) {
  isWide |= elementCount(shape) > INT32_MAX / 2;
  int64_t start = plan.kernel.sharedBytes;
  plan.kernel.sharedBytes +=
      roundUp(elementCount(shape) * byteWidth(getDType(element)), kBufferAlignment);
  return {.pointer =
              llvm::formatv("reinterpret_cast<{0} *>(workspace + {1})", typeName(element), start),
          .element = element,
          .strides = rowMajorStrides(shape),
          .workspaceOffset = start};
}

SmallVector<std::string> Printer::print(ValueRange values, ArrayRef<std::string> indices,
                                        const DenseMap<Value, std::string> &loaded) {
  if (values.empty())
    return {};
  Block *body = values.front().getParentBlock();
  DenseSet<Value> needed(values.begin(), values.end());
  for (Operation &op : llvm::reverse(body->without_terminator()))
    if (needed.contains(op.getResult(0)))
      needed.insert(op.operand_begin(), op.operand_end());
  for (Operation &op : body->without_terminator()) {
    Value result = op.getResult(0);
    if (!needed.contains(result))
      continue;
    std::string variable = "v" + std::to_string(scalars++);
    line("const {0} {1} = {2};", typeName(result.getType()), variable,
         loaded.contains(result) ? loaded.at(result) : valueOf(&op, indices));
    names[result] = variable;
  }
  return llvm::map_to_vector(values, [&](Value value) { return nameOf(value); });
}

std::string Printer::valueOf(Operation *op, ArrayRef<std::string> indices) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return literal(constant.getValue());
  if (auto index = dyn_cast<IndexOp>(op)) {
    auto wide = llvm::map_to_vector(
        indices, [](const std::string &each) { return each == "0" ? each : "i64(" + each + ")"; });
    return DeviceView{.strides = index.getAccess().getStrides().vec(),
                      .offset = index.getAccess().getOffset()}
        .offsetAt(wide);
  }
  if (auto load = dyn_cast<LoadOp>(op)) {
    DeviceView source = view(load.getTensor(), load.getAccess());
    Value more = load.getDynamicOffset();
    return source.pointer + "[" + source.offsetAt(indices) + (more ? " + " + nameOf(more) : "") +
           "]";
  }
  return expression(
      op, llvm::map_to_vector(op->getOperands(), [&](Value operand) { return nameOf(operand); }));
}

} // namespace mw::cuda
