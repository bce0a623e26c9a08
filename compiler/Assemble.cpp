#include "compiler/Assemble.h"

#include "ir/Program.h"
#include "ir/Types.h"
#include "passes/Passes.h"

namespace mw {

/// Everything that decides a kernel's code. Types and attributes are uniqued, so their addresses
/// do.
static std::vector<uintptr_t> fingerprint(KernelOpInterface kernel) {
  std::vector<uintptr_t> words;
  auto add = [&](const void *pointer) { words.push_back(reinterpret_cast<uintptr_t>(pointer)); };
  DenseMap<Value, uintptr_t> numbers;
  auto addValue = [&](Value value) {
    words.push_back(numbers.try_emplace(value, numbers.size()).first->second);
    add(value.getType().getAsOpaquePointer());
  };
  kernel->walk<WalkOrder::PreOrder>([&](Operation *op) {
    add(op->getName().getAsOpaquePointer());
    add(op->getPropertiesAsAttribute().getAsOpaquePointer());
    words.push_back(op == kernel ? 0 : op->getParentRegion()->getRegionNumber());
    words.push_back(op->getNumOperands());
    llvm::for_each(getTensors(op), addValue);
  });
  return words;
}

KernelTable::KernelTable(func::FuncOp function, const Target &target) {
  std::map<std::vector<uintptr_t>, size_t> known;
  function.walk<WalkOrder::PreOrder>([&](KernelOpInterface op) {
    auto [entry, isNew] = known.try_emplace(fingerprint(op), distinct.size());
    if (isNew)
      distinct.push_back(
          {op, llvm::formatv("{0}{1}", op->getName().stripDialect(), entry->second)});
    indices[op] = entry->second;
    return WalkResult::skip();
  });
  for (const NamedKernel &kernel : distinct)
    planned.push_back(target.plan(kernel));
}

namespace {

struct Assembler {
  const KernelTable &kernels;
  const MemoryPlan &memory;
  Executable &executable;
  DenseMap<Value, size_t> transferOf{0};

  Schedule schedule(Block &block) {
    Schedule steps;
    for (Operation &op : block) {
      if (isa<KernelOpInterface>(op))
        for (Value result : op.getResults())
          if (std::optional<step::Copy> copy = copyTableInto(result))
            steps.emplace_back(*copy);
      llvm::TypeSwitch<Operation *>(&op)
          .Case<KernelOpInterface, StartOp, WaitOp, CopyOp, DeviceIdOp, ScanOp, StageLoopOp,
                WhileOp, IfOp>([&](auto each) { steps.emplace_back(stepOf(each)); });
    }
    return steps;
  }

  /// A scatter into a table writes only the new elements. Its result nearly always has the table's
  /// memory, and otherwise begins as a copy.
  std::optional<step::Copy> copyTableInto(Value result) const {
    auto group = result.getDefiningOp<KernelGroupOp>();
    auto scatter = (group ? group.getYielded(result) : result).getDefiningOp<ScatterKernelOp>();
    if (!scatter || !scatter.getInto())
      return std::nullopt;
    step::Copy copy{memory.addressOf(scatter.getInto()), memory.addressOf(result), bytesOf(result)};
    return copy.source == copy.target ? std::nullopt : std::optional(copy);
  }

  step::Launch stepOf(KernelOpInterface op) {
    step::Launch launch{
        kernels.indexOf(op), {}, memory.workspaceOf(op), formatLocation(op.getLoc())};
    for (Value buffer : op.getBuffers())
      launch.buffers.push_back(memory.addressOf(buffer));
    return launch;
  }

  step::Start stepOf(StartOp op) {
    transferOf[op] = executable.transfers.size();
    executable.transfers.push_back({op.getCollective(executable.mesh),
                                    getDType(op.getInput().getType()), formatLocation(op.getLoc()),
                                    op.getCause().str()});
    executable.transfers.back().groupsWithNext = op->hasAttr(kGroupsWithNextAttr);
    return {transferOf[op], memory.addressOf(op.getInput()), memory.addressOf(op)};
  }

  step::Wait stepOf(WaitOp op) { return {transferOf.at(op.getFuture())}; }

  step::Copy stepOf(CopyOp op) {
    return {memory.addressOf(op.getInput()), memory.addressOf(op), bytesOf(op)};
  }

  step::StoreDeviceId stepOf(DeviceIdOp op) { return {memory.addressOf(op)}; }

  step::Loop stepOf(ScanOp op) {
    return {op.getTripCount(), op.getReverse(), schedule(*op.getBody())};
  }

  step::StageLoop stepOf(StageLoopOp op) {
    return {op.getLoop(), executable.mesh.find(kStageAxis).value_or(Axis()),
            schedule(*op.getBody())};
  }

  step::While stepOf(WhileOp op) {
    return {memory.addressOf(op.getPredicate()), schedule(*op.getBody()),
            op.getExpectedRuns() == 0};
  }

  step::Branch stepOf(IfOp op) {
    return {memory.addressOf(op.getCondition()), schedule(op.getThenRegion().front()),
            schedule(op.getElseRegion().front())};
  }
};

Executable::Argument constantArgument(arith::ConstantOp op) {
  auto elements = cast<DenseElementsAttr>(op.getValue());
  HostTensor tensor = HostTensor::allocate(getDType(op.getType()), shapeOf(op).vec());
  if (tensor.dtype == DType::Bool)
    llvm::transform(elements.getValues<bool>(), tensor.data.get(),
                    [](bool truth) { return static_cast<std::byte>(truth); });
  else
    std::memcpy(tensor.data.get(), elements.getRawData().data(), tensor.bytes());
  return {{"the constant at " + formatLocation(op.getLoc()), tensor.dtype, tensor.shape},
          Sharding::replicated(tensor.shape.size()),
          tensor};
}

} // namespace

void assemble(func::FuncOp function, const KernelTable &kernels, const MemoryPlan &memory,
              Executable &executable) {
  for (arith::ConstantOp constant : memory.constants())
    executable.arguments.push_back(constantArgument(constant));
  for (auto [result, value] :
       llvm::zip(executable.results, function.front().getTerminator()->getOperands()))
    result.address = memory.addressOf(value);
  for (const KernelPlan &plan : kernels.plans())
    executable.kernels.push_back(plan.kernel);
  executable.arenaBytes = memory.arenaBytes();
  executable.schedule = Assembler{kernels, memory, executable}.schedule(function.front());
}

} // namespace mw
