#include "passes/partition/Ring.h"

#include "passes/partition/AttentionKernels.h"
#include "passes/reshard/ShardedType.h"

namespace mw {

Ring::Ring(DeviceBuilder &b, AnyAttention op, const AttentionChoice &choice,
           const AttentionInputs &own, Stripes *stripes, const Machine &machine)
    : b(b), op(op), choice(choice), own(own), stripes(stripes),
      axes(axesOf(choice[ScoreDim::Key])) {
  for (size_t extra = 0; extra < own.extras.size(); ++extra)
    if (dimOfExtra(op, extra, ScoreDim::Key) && !dimOfExtra(op, extra, ScoreDim::Query))
      rotatingExtras.push_back(extra);
  if (std::optional<KeyRecipe> found = KeyRecipe::find(own.key, own.value);
      found && isFaster(*found, machine))
    recipe = found;
}

/// Compares one step and its hop. Half of a step's pairs are taken to be masked.
bool Ring::isFaster(const KeyRecipe &other, const Machine &machine) const {
  auto seconds = [&](int64_t bytes, double extraFlops) {
    Layout tile = replicatedLayout(bytes);
    double hop = machine.seconds(b.mesh, {CollectiveKind::Permute, axes, tile, tile}, DType::I8);
    ArrayRef<int64_t> queries = shapeOf(own.query), values = shapeOf(own.value);
    double flops = static_cast<double>(elementCount(queries.drop_back())) *
                   static_cast<double>(values[1] * (queries.back() + values.back()));
    double step =
        machine
            .duration({Work::Kind::Attention, getDType(own.key.getType()), flops + extraFlops, 0},
                      b.mesh.deviceCount())
            .seconds;
    return machine.hasOwnLinks() ? std::max(step, hop) : step + hop;
  };
  return seconds(other.sourceBytes(), other.flops()) <
         seconds(bytesOf(own.key) + bytesOf(own.value), 0);
}

/// Of the n steps, the first reads this device's own keys and the last sends none on. Those between
/// are a loop, so that the program's size does not depend on n.
SmallVector<Value> Ring::run(Step step) {
  SmallVector<Value> first{own.key, own.value};
  if (recipe)
    first = llvm::to_vector(recipe->getSources());
  for (size_t extra : rotatingExtras)
    first.push_back(own.extras[extra]);
  size_t rotating = first.size();
  int64_t steps = groupSize(axes);

  SmallVector<Value> carries = stepAndPassOn(step, first, {}, Value());
  if (steps > 2) {
    Value hops = b.add(b.iota(steps - 2, 0), 1);
    auto loop = ScanOp::create(b, steps - 2, carries, hops, TypeRange());
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBody());
    ValueRange held = loop.getCarries();
    YieldOp::create(b, stepAndPassOn(step, held.take_front(rotating), held.drop_front(rotating),
                                     loop.getSlices()[0]));
    carries = loop.getResults();
  }
  Value hops = b.constant(b.deviceId().getType(), static_cast<double>(steps - 1));
  ValueRange held = carries;
  return step(inputsAfter(hops, held.take_front(rotating)), held.drop_front(rotating),
              /*last=*/true);
}

Value Ring::passOn(Value tile, Value like, const Twine &what) {
  Layout layout = stripes ? replicatedLayout(shapeOf(tile)) : layoutOf(like, b.mesh);
  return b.start(tile, {CollectiveKind::Permute, axes, layout, layout},
                 choice.because("passes its " + what + " round the ring"));
}

/// Gives the next rotating tensors, and then the new state. They are sent while the step runs, even
/// if it skips all its tiles.
SmallVector<Value> Ring::stepAndPassOn(Step step, ValueRange rotating, ValueRange state,
                                       Value hops) {
  SmallVector<Value> futures;
  if (!recipe)
    futures = {passOn(rotating[0], op.getKey(), "keys"),
               passOn(rotating[1], op.getValue(), "values")};
  for (Value source : rotating.take_front(recipe ? countKeyTensors() : 0)) {
    Layout tile = replicatedLayout(shapeOf(source));
    futures.push_back(
        b.start(source, {CollectiveKind::Permute, axes, tile, tile},
                choice.because("passes the latent of its keys and values round the ring")));
  }
  for (auto [extra, tile] : llvm::zip(rotatingExtras, rotating.drop_front(countKeyTensors())))
    futures.push_back(passOn(tile, op.getExtras()[extra], "keys' side operand"));
  SmallVector<Value> merged = step(inputsAfter(hops, rotating), state, /*last=*/false);
  SmallVector<Value> next = llvm::map_to_vector(futures, [&](Value each) { return b.wait(each); });
  next.append(merged);
  return next;
}

/// What this device holds after `hops`, or at first if that is null. Positions are computed, not
/// sent, and pick the columns of the operands that stay with the queries.
AttentionInputs Ring::inputsAfter(Value hops, ValueRange rotating) {
  AttentionInputs inputs = own;
  Value positions = own.positions[static_cast<size_t>(ScoreDim::Key)];
  if (Value holder = hops ? b.ringPredecessor(axes, hops) : Value())
    positions = stripes ? stripes->positions(holder, /*hidesCopies=*/true)
                        : b.positions(op.getSize(ScoreDim::Key), choice[ScoreDim::Key], holder);
  if (hops)
    std::tie(inputs.key, inputs.value) =
        std::tuple_cat(recipe ? recipe->apply(b, rotating.take_front(countKeyTensors()))
                              : std::array{rotating[0], rotating[1]});
  for (auto [extra, tile] : llvm::zip(rotatingExtras, rotating.drop_front(countKeyTensors())))
    inputs.extras[extra] = tile;
  setKeyPositions(b, op, inputs, positions);
  return inputs;
}

} // namespace mw
