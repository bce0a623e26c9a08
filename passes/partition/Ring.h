// Takes an attention's keys round the devices across which its length is sharded.
#pragma once

#include "machine/Machine.h"
#include "passes/attention/AttentionChoice.h"
#include "passes/attention/ScoreCode.h"
#include "passes/partition/DeviceBuilder.h"
#include "passes/partition/KeyRecipe.h"
#include "passes/partition/Stripes.h"

namespace mw {

class Ring {
public:
  /// Gives the new state from the old, which is empty at first, and the keys at hand.
  using Step =
      function_ref<SmallVector<Value>(const AttentionInputs &inputs, ValueRange state, bool last)>;

  /// `own` is what the device holds before any hop. `stripes` is null unless that was dealt out.
  Ring(DeviceBuilder &b, AnyAttention op, const AttentionChoice &choice, const AttentionInputs &own,
       Stripes *stripes, const Machine &machine);

  /// Runs `step` on each device's keys in turn, and gives the last state.
  SmallVector<Value> run(Step step);

  /// Begins to send `tile`, which is sharded as `like` is, to the next device.
  Value passOn(Value tile, Value like, const Twine &what);

private:
  SmallVector<Value> stepAndPassOn(Step step, ValueRange rotating, ValueRange state, Value hops);
  AttentionInputs inputsAfter(Value hops, ValueRange rotating);
  bool isFaster(const KeyRecipe &other, const Machine &machine) const;
  size_t countKeyTensors() const { return recipe ? recipe->getSources().size() : 2; }

  DeviceBuilder &b;
  AnyAttention op;
  const AttentionChoice &choice;
  const AttentionInputs &own;
  Stripes *stripes;
  std::vector<Axis> axes;
  /// The extra operands that have a key dimension but no query dimension.
  SmallVector<size_t> rotatingExtras;
  /// If there is one, its sources go round in place of the keys and values.
  std::optional<KeyRecipe> recipe;
};

} // namespace mw
