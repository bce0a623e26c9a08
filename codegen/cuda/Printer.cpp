// Gives each thread a point of the kernel's domain, and prints the regions as straight-line code.
#include "codegen/cuda/Printer.h"

#include "codegen/cuda/Expressions.h"
#include "ir/Program.h"
#include "support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mw::cuda {
namespace {

/// The variable that holds the position along each dimension of a domain.
using Indices = ArrayRef<std::string>;

class KernelPrinter {
public:
  explicit KernelPrinter(std::string &source) : source(source) {}
  void print(const NamedKernel &kernel);

private:
  void printSignature(const NamedKernel &kernel);
  void printThreadPosition(Indices indices, ArrayRef<int64_t> sizes);
  SmallVector<std::string> printRegion(Region &region, Indices indices);
  std::string valueOf(Operation *op, Indices indices);
  std::string nameOf(Value value) const { return names.at(value); }

  void printMap(MapKernelOp map);
  void printReduction(MapKernelOp map, Indices indices);
  void printStores(MapKernelOp map, StringRef place, ArrayRef<std::string> values);
  void printAttention(AttentionKernelOp attention);

  template <typename... Arguments>
  void line(const char *format, const Arguments &...arguments) {
    source += std::string(2 * depth, ' ') + llvm::formatv(format, arguments...).str() + "\n";
  }
  template <typename... Arguments>
  void open(const char *format, const Arguments &...arguments) {
    line(format, arguments...);
    source.insert(source.size() - 1, " {");
    ++depth;
  }
  void close(StringRef after = "") {
    --depth;
    line("}{0}", after);
  }

  std::string &source;
  size_t depth = 0;
  size_t scalars = 0;
  DenseMap<Value, std::string> names;
};

} // namespace

/// "16 + 64 * i0 + i2".
static std::string offsetOf(AccessAttr access, Indices indices) {
  std::string text = access.getOffset() == 0 ? "" : std::to_string(access.getOffset());
  for (auto [stride, index] : llvm::zip_equal(access.getStrides(), indices)) {
    if (stride == 0)
      continue;
    text += text.empty() ? (stride < 0 ? "-" : "") : (stride < 0 ? " - " : " + ");
    text += std::abs(stride) == 1 ? index : std::to_string(std::abs(stride)) + " * " + index;
  }
  return text.empty() ? "0" : text;
}

void KernelPrinter::print(const NamedKernel &kernel) {
  KernelOpInterface op = kernel.op;
  int64_t threads = threadCount(op);
  printSignature(kernel);
  line("const i64 thread = threadIndex();");
  line("if (thread >= {0})", threads);
  line("  return;");
  if (auto map = dyn_cast<MapKernelOp>(*op))
    printMap(map);
  else
    printAttention(cast<AttentionKernelOp>(*op));
  close();
}

/// A result may share its memory with an input, so no pointer is `__restrict__`.
void KernelPrinter::printSignature(const NamedKernel &kernel) {
  KernelOpInterface op = kernel.op;
  SmallVector<std::string> parameters;
  for (auto [index, buffer] : llvm::enumerate(op.getBuffers())) {
    bool isResult = buffer.getDefiningOp() == op;
    names[buffer] = isResult ? "out" + std::to_string(cast<OpResult>(buffer).getResultNumber())
                             : "in" + std::to_string(index);
    parameters.push_back((isResult ? "" : "const ") + typeName(buffer.getType()) + " *" +
                         names[buffer]);
  }
  open("extern \"C\" __global__ void {0}({1})", kernel.name, llvm::join(parameters, ", "));
}

void KernelPrinter::printThreadPosition(Indices indices, ArrayRef<int64_t> sizes) {
  for (auto [index, size, stride] : llvm::zip(indices, sizes, rowMajorStrides(sizes)))
    line("[[maybe_unused]] const i64 {0} = thread{1} % {2};", index,
         stride == 1 ? "" : " / " + std::to_string(stride), size);
}

/// Gives the variables that the region yields.
SmallVector<std::string> KernelPrinter::printRegion(Region &region, Indices indices) {
  for (Operation &op : region.front().without_terminator()) {
    std::string name = "v" + std::to_string(scalars++);
    line("const {0} {1} = {2};", typeName(op.getResult(0).getType()), name, valueOf(&op, indices));
    names[op.getResult(0)] = name;
  }
  return llvm::map_to_vector(region.front().getTerminator()->getOperands(),
                             [&](Value value) { return nameOf(value); });
}

std::string KernelPrinter::valueOf(Operation *op, Indices indices) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return literal(constant.getValue());
  if (auto index = dyn_cast<IndexOp>(op))
    return offsetOf(index.getAccess(), indices);
  if (auto load = dyn_cast<LoadOp>(op)) {
    std::string offset = offsetOf(load.getAccess(), indices);
    if (Value more = load.getDynamicOffset())
      offset += " + " + nameOf(more);
    return nameOf(load.getTensor()) + "[" + offset + "]";
  }
  return expression(
      op, llvm::map_to_vector(op->getOperands(), [&](Value operand) { return nameOf(operand); }));
}

//===------------------------------------------------------------------------------------------===//
// Maps
//===------------------------------------------------------------------------------------------===//

static ArrayRef<int64_t> keptSizes(MapKernelOp map) {
  return map.getDomain().drop_back(map.getReducedDims());
}

void KernelPrinter::printMap(MapKernelOp map) {
  SmallVector<std::string> indices;
  for (size_t dim = 0; dim < map.getDomain().size(); ++dim)
    indices.push_back("i" + std::to_string(dim));
  printThreadPosition(indices, keptSizes(map));
  if (map.getReduction())
    return printReduction(map, indices);
  printStores(map, "thread", printRegion(map.getBody(), indices));
}

void KernelPrinter::printReduction(MapKernelOp map, Indices indices) {
  std::string kind = llvm::convertToCamelFromSnakeCase(stringifyEnum(*map.getReduction()), true);
  SmallVector<std::string> totals;
  for (OpResult result : map.getResults()) {
    Type type = getAccumulatorType(elementOf(result));
    // Only unsigned sums wrap around.
    bool wraps = type.isInteger() && map.getReduction() == Reduction::Sum;
    line("{0}<{1}> total{2};", kind, wraps ? "u64" : typeName(type), result.getResultNumber());
    totals.push_back(
        llvm::formatv("{0}(total{1}.value)", typeName(result.getType()), result.getResultNumber()));
  }

  ArrayRef<int64_t> domain = map.getDomain();
  for (size_t dim = keptSizes(map).size(); dim < domain.size(); ++dim)
    open("for (i64 {0} = 0; {0} < {1}; ++{0})", indices[dim], domain[dim]);
  for (auto [index, term] : llvm::enumerate(printRegion(map.getBody(), indices)))
    line("total{0}.add({1});", index, term);
  if (map.getCumulative())
    printStores(map, llvm::formatv("{0} * thread + {1}", domain.back(), indices.back()).str(),
                totals);
  for (size_t loop = 0; loop < map.getReducedDims(); ++loop)
    close();
  if (!map.getCumulative())
    printStores(map, "thread", totals);
}

void KernelPrinter::printStores(MapKernelOp map, StringRef place, ArrayRef<std::string> values) {
  for (auto [result, value] : llvm::zip_equal(map.getResults(), values))
    line("{0}[{1}] = {2};", nameOf(result), place, value);
}

//===------------------------------------------------------------------------------------------===//
// Attention
//===------------------------------------------------------------------------------------------===//

/// Batch, query, head and group: the order of the results' rows.
static Shape rowSizes(AttentionKernelOp attention) {
  ArrayRef<int64_t> sizes = attention.getSizes();
  return {sizes[0], sizes[3], sizes[1], sizes[2]};
}

void KernelPrinter::printAttention(AttentionKernelOp attention) {
  Type real = elementOf(attention.getMax());
  auto buffers = [&](ValueRange tensors) {
    return llvm::join(llvm::map_to_vector(tensors, [&](Value x) { return nameOf(x); }), ", ");
  };
  auto element = [&](Value tensor, AccessAttr access, Indices indices) {
    return nameOf(tensor) + "[" + offsetOf(access, indices) + "]";
  };
  printThreadPosition({"b", "q", "h", "g"}, rowSizes(attention));
  line("auto query = [=](i64 d) {{ return {0}; };",
       element(attention.getQuery(), attention.getQueryAccess(), {"b", "q", "h", "g", "d"}));
  line("auto key = [=](i64 k, i64 d) {{ return {0}; };",
       element(attention.getKey(), attention.getKeyAccess(), {"b", "k", "h", "d"}));
  line("auto value = [=](i64 k, i64 e) {{ return {0}; };",
       element(attention.getValue(), attention.getValueAccess(), {"b", "k", "h", "e"}));

  auto printBody = [&](Region &region, const std::string &ifEmpty) {
    line("return {0};",
         region.empty() ? ifEmpty : printRegion(region, {"b", "h", "g", "q", "k"})[0]);
    close(";");
  };
  if (!attention.getScore().empty())
    names[attention.getScore().getArgument(0)] = "s";
  open("auto score = [=](i64 k, {0} s)", typeName(real));
  printBody(attention.getScore(), "s");
  open("auto sees = [=](i64 k)");
  printBody(attention.getMask(), "true");
  open("auto dropout = [=](i64 k) -> {0}", typeName(real));
  printBody(attention.getDropout(), "1");

  ArrayRef<int64_t> sizes = attention.getSizes();
  line("AttentionRow<{0}, {1}, {2}> row;", typeName(real), sizes[5], sizes[6]);
  if (!attention.getState().empty())
    line("row.resume(thread, {0});", buffers(attention.getState()));
  line("row.attend({0}, {1}, query, key, value, score, sees, dropout);", sizes[4],
       literal(FloatAttr::get(real, attention.getScale().convertToDouble())));
  if (attention.getNormalise())
    line("row.normalise();");
  line("row.store(thread, {0});", buffers(attention.getResults()));
}

int64_t threadCount(KernelOpInterface kernel) {
  if (auto map = dyn_cast<MapKernelOp>(*kernel))
    return elementCount(keptSizes(map));
  if (auto attention = dyn_cast<AttentionKernelOp>(*kernel))
    return elementCount(rowSizes(attention));
  throw RunError(formatLocation(kernel.getLoc()) + ": '" + kernel->getName().getStringRef().str() +
                 "' cannot be printed as CUDA; use --target cpu");
}

std::string printKernels(ArrayRef<NamedKernel> kernels) {
  std::string source =
      "#include \"AttentionRow.cuh\"\n#include \"Reductions.cuh\"\n\nnamespace mw {\n\n";
  for (const NamedKernel &kernel : kernels) {
    KernelPrinter(source).print(kernel);
    source += "\n";
  }
  return source + "} // namespace mw\n";
}

} // namespace mw::cuda
