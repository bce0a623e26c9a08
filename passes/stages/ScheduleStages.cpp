// Replaces each loop over micro-batches that has staged loops by a loop over the ticks of a
// pipeline.

#include "ir/DeadCode.h"
#include "ir/Program.h"
#include "ir/TensorBuilder.h"
#include "passes/Passes.h"
#include "passes/reshard/ShardedType.h"
#include "passes/stages/MicroBatchLoop.h"
#include "passes/stages/Stages.h"

#include "llvm/ADT/MapVector.h"

namespace mw {

#define GEN_PASS_DEF_SCHEDULESTAGES
#include "passes/Passes.h.inc"

namespace {

using Over = StageLoop::Over;

/// The members that are tensors are variables: inside a loop that is given their addresses they
/// hold its arguments, and after it its results.
class TickLoopBuilder {
public:
  TickLoopBuilder(const MicroBatchLoop &source, const Mesh &mesh)
      : source(source), loop(source.loop), passes(source.passes), mesh(mesh), b(passes.front()),
        inputs(loop.getSliced()) {
    Split split = stageSplitsOf(passes.front(), mesh).front();
    stages = split.axis;
    pipeline = {stages.size,
                passes.front()->getAttrOfType<IntegerAttr>(kLayersAttr).getInt(),
                split.rounds,
                loop.getTripCount(),
                !passes.front().getReverse(),
                passes.back().getReverse()};
  }

  void build() {
    b.setInsertionPoint(loop);
    Variables all = allocate();
    buildLoop({pipeline, Over::Ticks, false}, {.carried = all}, [&] { buildTick(); });
    for (const MicroBatchLoop::Output &output :
         llvm::concat<const MicroBatchLoop::Output>(source.terms, source.slices))
      if (!output.result.use_empty())
        OpResult(output.result).replaceAllUsesWith(sumOverStages(output));
    loop.replaceAllUsesWith(results);
    loop.erase();
  }

private:
  using Variables = SmallVector<Value *>;
  struct Bindings {
    Variables carried = {}, updated = {}, sliced = {};
  };

  static Variables addressesOf(MutableArrayRef<Value> values) {
    return llvm::to_vector(llvm::make_pointer_range(values));
  }
  static SmallVector<Value> valuesOf(const Variables &variables) {
    return llvm::to_vector(llvm::make_pointee_range(variables));
  }
  Value &variableOf(OpResult result) { return results[result.getResultNumber()]; }
  StageLoop loopOf(size_t pass, Over over) { return {pipeline, over, passes[pass].getReverse()}; }

  void buildLoop(const StageLoop &kind, const Bindings &bindings, function_ref<void()> buildBody) {
    SmallVector<Value> sliced = valuesOf(bindings.sliced);
    auto op = StageLoopOp::create(b, kind, valuesOf(bindings.carried), valuesOf(bindings.updated),
                                  sliced);
    Variables changing = bindings.carried;
    changing.append(bindings.updated);
    auto bind = [&](ValueRange ofChanging, ValueRange ofSliced) {
      for (auto [variable, value] : llvm::zip(changing, ofChanging))
        *variable = value;
      for (auto [variable, value] : llvm::zip(bindings.sliced, ofSliced))
        *variable = value;
    };
    b.setInsertionPointToEnd(op.getBody());
    bind(op.getBody()->getArguments(), op.getBody()->getArguments().drop_front(changing.size()));
    buildBody();
    YieldOp::create(b, valuesOf(changing));
    b.setInsertionPointAfter(op);
    bind(op.getResults(), sliced);
  }

  /// What a pass takes from stage to stage, given what its loop carries.
  SmallVector<Value> cargoOf(size_t pass, ValueRange carries) {
    SmallVector<Value> cargo(carries.take_front(passes[pass].getNumCarries()));
    if (pass > 0)
      cargo.append(source.riders);
    return cargo;
  }

  /// Gives all that lasts from one tick to the next.
  Variables allocate() {
    results = loop.getInits();
    for (Value stack : loop.getStacks())
      results.push_back(b.constantLike(stack, 0));
    Variables all = addressesOf(results);
    for (auto [number, pass] : llvm::enumerate(passes)) {
      for (Value each : cargoOf(number, pass.getInits()))
        messages[number].push_back(b.constantLike(each, 0));
      all.append(addressesOf(messages[number]));
    }
    for (Value stack : passes.front().getStacks()) {
      if (source.destinationOf(stack))
        continue;
      Shape shape = shapeOf(stack).vec();
      shape.insert(shape.begin(), pipeline.slots());
      saved[stack] = b.constant(typeOf(stack).clone(shape), 0);
    }
    for (auto &[stack, slots] : saved)
      all.push_back(&slots);
    return all;
  }

  /// The forward message is in flight during the backward pass, and the other way round.
  void buildTick() {
    bool hasBoth = passes.size() == 2;
    SmallVector<Value> cotangents = hasBoth ? startSending(1) : SmallVector<Value>();
    buildSegment(0);
    buildPass(0);
    SmallVector<Value> activations = startSending(0);
    if (hasBoth) {
      receive(1, cotangents);
      buildSegment(1);
      buildPass(1);
    }
    buildSegment(passes.size());
    receive(0, activations);
  }

  SmallVector<Value> startSending(size_t pass) {
    b.setOrigin(passes[pass]);
    bool isBackward = passes[pass].getReverse();
    return llvm::map_to_vector(messages[pass], [&](Value tile) -> Value {
      Layout layout = replicatedLayout(shapeOf(tile));
      return StartOp::create(
          b, tile,
          {CollectiveKind::Permute, {stages}, layout, layout, {isBackward ? stages.size - 1 : 1}},
          mesh,
          isBackward ? "each stage passes a micro-batch back to the one before"
                     : "each stage passes a micro-batch on to the next");
    });
  }

  void receive(size_t pass, ValueRange futures) {
    b.setOrigin(passes[pass]);
    for (auto [message, future] : llvm::zip(messages[pass], futures))
      message = WaitOp::create(b, future);
  }

  IRMapping mapInputs() {
    IRMapping known;
    known.map(loop.getSlices(), inputs);
    return known;
  }

  /// A segment runs where the pass before it ends, or the one after it begins.
  void buildSegment(size_t segment) {
    bool isLast = segment == passes.size();
    auto own = [&](ArrayRef<MicroBatchLoop::Output> outputs) {
      return llvm::filter_to_vector(
          outputs, [&](const MicroBatchLoop::Output &each) { return each.segment == segment; });
    };
    SmallVector<Value> cargo = isLast ? SmallVector<Value>()
                                      : cargoOf(segment, passes[segment].getInits()),
                       needed = cargo;
    Bindings bindings{.carried = isLast ? Variables() : addressesOf(messages[segment]),
                      .sliced = addressesOf(inputs)};
    for (auto [outputs, variables] :
         {std::pair(&source.terms, &bindings.carried), {&source.slices, &bindings.updated}}) {
      for (const MicroBatchLoop::Output &output : own(*outputs)) {
        variables->push_back(&variableOf(output.result));
        needed.push_back(output.value);
      }
    }
    buildLoop(isLast ? loopOf(segment - 1, Over::Leaving) : loopOf(segment, Over::Entering),
              bindings, [&] {
                IRMapping known = mapInputs();
                if (segment > 0)
                  known.map(cargoOf(segment - 1, passes[segment - 1].getResults()),
                            messages[segment - 1]);
                compute(needed, known);
                for (auto [index, each] : llvm::enumerate(cargo))
                  messages[segment][index] = known.lookupOrDefault(each);
                for (const MicroBatchLoop::Output &slice : own(source.slices))
                  variableOf(slice.result) = known.lookupOrDefault(slice.value);
                for (const MicroBatchLoop::Output &term : own(source.terms)) {
                  b.setOriginOf(loop.getYield()->getOperand(term.result.getResultNumber()));
                  variableOf(term.result) =
                      b.add(variableOf(term.result), known.lookupOrDefault(term.value));
                }
              });
  }

  /// Clones keep their own phases, which `b` would replace by its own.
  void compute(ValueRange values, IRMapping &known) {
    OpBuilder plain(b.getBlock(), b.getInsertionPoint());
    source.compute(plain, values, known);
  }

  /// Three loops pick the micro-batch, its slot and the layers, so that nothing is copied.
  void buildPass(size_t number) {
    ScanOp pass = passes[number];
    b.setOrigin(pass);
    Variables carries =
        addressesOf(MutableArrayRef(messages[number]).take_front(pass.getNumCarries()));
    Bindings ofMicroBatch{.carried = carries, .sliced = addressesOf(inputs)},
        ofSlot{.carried = carries}, ofLayers{.carried = carries};
    for (OpResult stack : pass.getStacks()) {
      OpResult result = source.destinationOf(stack);
      Value *variable = result ? &variableOf(result) : &saved[stack];
      (result && !findReplacedOperand(stack) ? ofMicroBatch.updated : ofMicroBatch.carried)
          .push_back(variable);
      (result ? ofSlot.carried : ofSlot.updated).push_back(variable);
      ofLayers.updated.push_back(variable);
    }
    if (number > 0)
      for (auto &[stack, slots] : saved)
        ofSlot.sliced.push_back(&slots);

    buildLoop(loopOf(number, Over::MicroBatch), ofMicroBatch, [&] {
      IRMapping known = mapInputs();
      if (number > 0)
        known.map(source.riders, ArrayRef(messages[number]).drop_front(carries.size()));
      SmallVector<Value> needed = getCapturedValues(pass);
      llvm::copy_if(pass.getSliced(), std::back_inserter(needed),
                    [&](Value stack) { return !saved.contains(stack); });
      compute(needed, known);
      buildLoop(loopOf(number, Over::Slot), ofSlot, [&] { buildLayers(number, ofLayers, known); });
    });
  }

  void buildLayers(size_t number, Bindings bindings, IRMapping &known) {
    ScanOp pass = passes[number];
    auto sliced = llvm::map_to_vector(pass.getSliced(), [&](Value stack) {
      return saved.contains(stack) ? saved[stack] : known.lookupOrDefault(stack);
    });
    Variables ofSlices = addressesOf(sliced);
    for (auto [stack, variable] : llvm::zip(pass.getStacks(), bindings.updated))
      if (OpOperand *state = findReplacedOperand(stack))
        ofSlices[state->getOperandNumber() - pass.getNumCarries()] = variable;
    llvm::copy_if(ofSlices, std::back_inserter(bindings.sliced),
                  [&](Value *each) { return !llvm::is_contained(bindings.updated, each); });

    buildLoop(loopOf(number, Over::Layers), bindings, [&] {
      known.map(pass.getCarries(), valuesOf(bindings.carried));
      known.map(pass.getSlices(), valuesOf(ofSlices));
      OpBuilder plain(b.getBlock(), b.getInsertionPoint());
      for (Operation &op : pass.getBody()->without_terminator())
        plain.clone(op, known);
      for (auto [variable, yielded] :
           llvm::zip(llvm::concat<Value *>(bindings.carried, bindings.updated),
                     pass.getYield()->getOperands()))
        *variable = known.lookupOrDefault(yielded);
    });
  }

  /// The stages that have added nothing hold zeros.
  Value sumOverStages(const MicroBatchLoop::Output &output) {
    Value tile = variableOf(output.result);
    b.setOriginOf(loop.getYield()->getOperand(output.result.getResultNumber()));
    Layout whole = replicatedLayout(shapeOf(tile)), terms = whole;
    terms.sharding.setPartial({stages}, Combiner::Sum);
    return WaitOp::create(
        b, StartOp::create(b, tile, {CollectiveKind::AllReduce, {stages}, terms, whole}, mesh,
                           "it is made at the ends of the pipeline, and every stage needs it"));
  }

  const MicroBatchLoop &source;
  ScanOp loop;
  SmallVector<ScanOp, 2> passes;
  const Mesh &mesh;
  TensorBuilder b;
  Axis stages;
  PipelineSchedule pipeline;

  SmallVector<Value> inputs, results;
  std::array<SmallVector<Value>, 2> messages;
  /// For each stack that the backward pass reads, its slots.
  llvm::MapVector<Value, Value> saved;
};

struct ScheduleStages : impl::ScheduleStagesBase<ScheduleStages> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    Mesh mesh = getMesh(function);
    SetVector<Operation *> parents;
    for (ScanOp staged : findStagedLoops(function))
      parents.insert(staged->getParentOp());
    if (parents.empty())
      return;
    for (Operation *parent : parents) {
      auto loop = dyn_cast<ScanOp>(parent);
      if (std::optional<MicroBatchLoop> matched =
              loop ? MicroBatchLoop::match(loop, mesh) : std::nullopt)
        TickLoopBuilder(*matched, mesh).build();
      else if (loop)
        emitRemark(loop.getLoc()) << "each iteration of this loop needs the one before, so only "
                                     "one stage works at a time";
    }
    for (ScanOp staged : findStagedLoops(function))
      TickLoopBuilder(MicroBatchLoop::around(staged), mesh).build();
    eraseDeadValues(function);
  }
};

} // namespace
} // namespace mw
