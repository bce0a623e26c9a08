#include "jobs/train/NonFinite.h"

#include "ir/DataFlow.h"
#include "ir/DeadCode.h"
#include "ir/OpProperties.h"
#include "ir/Program.h"
#include "jobs/check/Intermediates.h"
#include "runtime/tensors/StoredParts.h"
#include "runtime/tensors/WeightName.h"

namespace mw {
namespace {

/// An i1 that says whether `value` holds anything but finite numbers.
struct FiniteCheck {
  Value value, isRaised;
};

/// The first time that a flag was raised.
struct Occurrence {
  /// For each loop around it, outermost first, the loop's position in its block and the number of
  /// earlier iterations; and last the op's own position. An earlier occurrence compares less.
  Shape time;
  std::string what;
};

/// Whether `op` can be the source of a NaN, unlike one that only moves or copies elements. A
/// `mw.while` or a `mw.if` stands for the ops within it, whose values cannot be returned.
bool computes(Operation *op) {
  if (!getFactorRule(op))
    return isControlFlow(op) && !isa<ScanOp>(op);
  return !isGenerated(op) && !isView(op) && !isRearrangement(op) &&
         !op->hasTrait<trait::ForwardsOperands>();
}

/// Keeps the first `kept` dimensions.
FiniteCheck addFlag(Value value, int64_t kept = 0) {
  TensorBuilder b(value.getLoc(), value.getContext());
  b.setInsertionPointAfterValue(value);
  Value finite = b.apply<math::IsFiniteOp>(value);
  Value wrong = b.apply<arith::XOrIOp>(finite, b.constantLike(finite, 1));
  auto dims = llvm::to_vector(llvm::seq(kept, typeOf(value).getRank()));
  return {value, dims.empty() ? wrong : b.reduce(Reduction::Max, wrong, dims)};
}

/// Erases all that the loss and the gradient norm do not need, and flags each result that remains.
std::vector<FiniteCheck> flagOps(const TrainingStep &step, func::FuncOp function) {
  BitVector state(function.getNumResults());
  state.set(0, step.stateCount());
  function.front().getTerminator()->eraseOperands(state);
  (void)function.eraseResults(state);
  eraseDeadValues(function);

  SmallVector<Value> values;
  function.walk([&](Operation *op) {
    // The largest score of a row that sees no key is rightly minus infinity.
    if (isReachable(op) && computes(op))
      llvm::append_range(
          values, op->getResults().take_front(isa<AttentionOp>(op) ? 1 : op->getNumResults()));
  });
  std::vector<FiniteCheck> flags;
  for (Value value : values)
    if (elementOf(value).isFloat())
      flags.push_back(addFlag(value));
  return flags;
}

int64_t placeInBlock(Operation *op) {
  return std::distance(op->getBlock()->begin(), op->getIterator());
}

/// A location spells the layer as a weight's name does, but with "*" for "{}".
WeightName pathOf(Operation *op) {
  std::string place = formatLocation(op->getLoc());
  if (size_t star = place.find('*'); star != std::string::npos)
    place.replace(star, 1, "{}");
  return WeightName(place);
}

/// `index` is that of a raised element of the flag of `op`, stacked over the loops around it.
Occurrence locate(Operation *op, int64_t index) {
  Shape time{placeInBlock(op)};
  Shape layer;
  for (auto loop = op->getParentOfType<ScanOp>(); loop; loop = loop->getParentOfType<ScanOp>()) {
    auto tripCount = static_cast<int64_t>(loop.getTurns());
    int64_t iteration = index % tripCount;
    index /= tripCount;
    time.insert(time.begin(),
                {placeInBlock(loop), loop.getReverse() ? tripCount - 1 - iteration : iteration});
    if (pathOf(loop).stackRank() > 0)
      layer.insert(layer.begin(), iteration);
  }
  WeightName path = pathOf(op);
  std::string place =
      path.stackRank() == layer.size() ? path.tensorAt(layer) : formatLocation(op->getLoc());
  return {time, op->getName().getStringRef().str() + " at " + place};
}

} // namespace

std::string findNonFinite(const TrainingStep &step, CompileOptions options,
                          function_ref<void(Instance &)> load) {
  OwningOpRef<ModuleOp> program = differentiate(step.module());
  func::FuncOp function = getEntry(*program);
  std::vector<FiniteCheck> flags = flagOps(step, function);
  std::vector<TensorSpec> arguments = getArgumentSpecs(function);
  for (auto [spec, argument] : llvm::zip(arguments, function.getArguments()))
    if (spec.isWeight() && isFloat(spec.dtype))
      flags.push_back(addFlag(argument, WeightName(spec.name).stackRank()));

  options.memory.reset();
  auto raised = llvm::map_to_vector(flags, [](const FiniteCheck &flag) { return flag.isRaised; });
  Executable executable = compile(*withResults(*program, raised), options).executable;
  Instance instance(executable, {.threads = options.threads});
  load(instance);
  instance.run();

  std::optional<Occurrence> first;
  std::string badWeight;
  for (auto [number, flag] : llvm::enumerate(flags)) {
    std::vector<double> truths = instance.read(function.getNumResults() + number).toDoubles();
    for (auto [index, truth] : llvm::enumerate(truths)) {
      if (truth == 0)
        continue;
      if (Operation *op = flag.value.getDefiningOp()) {
        if (Occurrence each = locate(op, index); !first || each.time < first->time)
          first = each;
      } else if (badWeight.empty()) {
        const TensorSpec &weight = arguments[cast<BlockArgument>(flag.value).getArgNumber()];
        badWeight = storedParts(weight)[index].tensor;
      }
    }
  }
  if (!first)
    return "no op gave NaN or infinity when the step ran again unfused";
  return "the first op to give NaN or infinity is " + first->what +
         (badWeight.empty() ? "" : "; the weight '" + badWeight + "' held one before the step");
}

} // namespace mw
