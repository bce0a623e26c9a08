// Finds the stack of layers, and marks the loops over it as divided among the stages.

#include "ir/DeadCode.h"
#include "ir/Program.h"
#include "ir/TensorBuilder.h"
#include "passes/Passes.h"
#include "passes/propagate/FactorGroup.h"
#include "passes/propagate/Seeds.h"
#include "passes/stages/LayerLoops.h"
#include "passes/stages/SplitBatch.h"
#include "passes/stages/Stages.h"
#include "sharding/AxisSets.h"

namespace mw {

#define GEN_PASS_DEF_ASSIGNSTAGES
#include "passes/Passes.h.inc"

/// Has `loop` carry the whole of `stack`, and fill in one slice in each iteration. It then passes
/// from stage to stage with the micro-batch, and no stage needs to ask the others for their slices.
static ScanOp carryStack(ScanOp loop, OpResult stack) {
  TensorBuilder b(loop);
  Shape shape = shapeOf(stack).vec();
  SmallVector<Value> inits = loop.getInits(), sliced = loop.getSliced();
  inits.push_back(b.constantLike(stack, 0));
  sliced.push_back(b.iota(loop.getTripCount(), 0));
  auto wider = ScanOp::create(b, loop.getTripCount(), inits, sliced,
                              ValueRange(loop.getStacks()).getTypes(), loop.getReverse());
  wider->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
  wider.getRegion().takeBody(loop.getRegion());

  size_t place = loop.getNumCarries();
  Value all = wider.getBody()->insertArgument(place, stack.getType(), loop.getLoc());
  Value layer =
      wider.getBody()->addArgument(ScanOp::sliceType(sliced.back().getType()), loop.getLoc());
  b.setInsertionPoint(wider.getYield());
  Value own = b.expand(wider.getYield()->getOperand(stack.getResultNumber()), shape, 0);
  wider.getYield()->insertOperands(
      place, b.select(b.equal(b.iota(shape, 0), b.broadcast(layer, shape, {})), own, all));
  for (OpResult result : loop.getResults()) {
    size_t number = result.getResultNumber();
    result.replaceAllUsesWith(
        wider.getResult(result == stack ? place : number + (number < place ? 0 : 1)));
  }
  loop.erase();
  return wider;
}

namespace {

/// The loops over the program's largest stack of layers, and the dimensions that count those
/// layers.
class LargestStack {
public:
  explicit LargestStack(func::FuncOp function)
      : loops(findLayerLoops(function)), classes(connectDims(function, Products::AsMajorFactor)) {
    if (loops.empty())
      return;
    ScanOp largest = loops.front();
    DenseSet<TensorDim> ofLargest = leadersOf(stacksAround(largest));
    llvm::erase_if(loops, [&](ScanOp loop) {
      return loop.getTripCount() != largest.getTripCount() ||
             llvm::none_of(leadersOf(stacksAround(loop)),
                           [&](const TensorDim &each) { return ofLargest.contains(each); });
    });
    for (ScanOp loop : loops) {
      ofSlices.insert_range(leadersOf(loop.getSliced()));
      ofAll.insert_range(leadersOf(stacksAround(loop)));
    }
  }

  bool countsLayers(Value tensor, size_t dim) {
    return ofAll.contains(classes.getOrInsertLeaderValue({tensor, dim}));
  }
  /// Whether `stack` has nothing to do with what the loops slice, as weights' gradients and state
  /// have.
  bool standsApart(Value stack) {
    return !ofSlices.contains(classes.getOrInsertLeaderValue({stack, 0}));
  }

  /// Whether a layer reads something of the other layers.
  bool isReadAcrossLayers() {
    auto spansLayers = [&](Value value) {
      return isa<RankedTensorType>(value.getType()) &&
             llvm::any_of(llvm::seq(rankOf(value)),
                          [&](size_t dim) { return countsLayers(value, dim); });
    };
    return llvm::any_of(loops, [&](ScanOp loop) {
      return llvm::any_of(*loop.getBody(),
                          [&](Operation &op) { return usesAny(&op, spansLayers); });
    });
  }

  SmallVector<ScanOp> loops;

private:
  DenseSet<TensorDim> leadersOf(ValueRange stacks) {
    DenseSet<TensorDim> leaders;
    for (Value stack : stacks)
      leaders.insert(classes.getOrInsertLeaderValue({stack, 0}));
    return leaders;
  }

  DimClasses classes;
  DenseSet<TensorDim> ofSlices, ofAll;
};

struct AssignStages : impl::AssignStagesBase<AssignStages> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    Mesh mesh = getMesh(function);
    Axis axis = mesh.find(kStageAxis).value_or(Axis());
    if (axis.size == 1)
      return requireNoChoices("the mesh has no axis pp");
    LargestStack stack(function);
    Annotations seeded;
    Rules rules = getRulesOrDefault(function->getParentOfType<ModuleOp>());
    for (const Seed &seed : collectSeeds(function)) {
      FailureOr<Annotation> annotation = resolveSeed(seed, rules, mesh);
      if (failed(annotation))
        return signalPassFailure();
      seeded[seed.value] = *annotation;
      for (auto [dim, splits] : llvm::enumerate(annotation->sharding.dims))
        if (conflicts(axesOf(splits), axis) && !seed.value.use_empty() &&
            !stack.countsLayers(seed.value, dim))
          return requireNoChoices("pp shards " + seed.label + ", and so is no pipeline");
    }
    if (stack.loops.empty() || stack.isReadAcrossLayers()) {
      StringRef reason = stack.loops.empty() ? "the program has no loop over a stack of layers"
                                             : "a layer reads the other layers' tensors";
      emitRemark(function.getLoc()) << reason << ", so the devices along pp all do the same work";
      return requireNoChoices(reason);
    }

    Split split = interleave > 1 ? Split{axis, Placement::Cyclic, interleave} : Split{axis};
    SmallVector<BitVector> apart;
    for (ScanOp loop : stack.loops) {
      loop->setAttr(kStagesAttr, ShardingAttr::get(&getContext(), Sharding{{{split}}, {}}, mesh));
      BitVector &flags = apart.emplace_back();
      for (Value each : loop.getStacks())
        flags.push_back(isa<ScanOp>(loop->getParentOp()) && stack.standsApart(each));
    }
    for (auto [loop, flags] : llvm::zip(stack.loops, apart))
      for (unsigned index : flags.set_bits())
        loop = carryStack(loop, loop.getStacks()[index]);
    splitIntoMicroBatches(stack.loops, seeded, axis.size);
    eraseDeadValues(function);
  }

  /// Loops that are within another have that one's iterations for their micro-batches.
  void splitIntoMicroBatches(ArrayRef<ScanOp> loops, const Annotations &seeded, int64_t stages) {
    std::optional<BatchSplit> batch;
    if (loops.size() == 1 && loops.front()->getParentOp() == getOperation())
      batch = BatchSplit::find(loops.front(), seeded);
    int64_t count = microBatches > 0 ? microBatches.getValue()
                    : batch          ? batch->chooseCount(stages)
                                     : 1;
    if (count == 1)
      return;
    if (batch && batch->localRows() % count == 0)
      return batch->apply(count);
    InFlightDiagnostic error = emitError(getOperation().getLoc()) << "--micro-batches " << count;
    if (batch)
      error << " does not divide the " << batch->localRows() << " rows of each device";
    else
      error << ": the rows of this program's layers cannot be taken apart; in training, use "
               "--accumulate";
    signalPassFailure();
  }

  void requireNoChoices(const Twine &reason) {
    if (interleave == 1 && microBatches <= 1)
      return;
    emitError(getOperation().getLoc()) << (interleave > 1 ? "--interleave" : "--micro-batches")
                                       << " is for a pipeline, but " << reason;
    signalPassFailure();
  }
};

} // namespace
} // namespace mw
