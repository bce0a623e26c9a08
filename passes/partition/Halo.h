// Fetches the keys that a device's queries can see of other devices', and returns their gradients.
#pragma once

#include "passes/attention/KeySchedule.h"
#include "passes/attention/ScoreCode.h"
#include "passes/partition/ShardRuns.h"

namespace mw {

class Halo {
public:
  /// Starts all transfers, so that they overlap the kernel on the device's `own` keys.
  Halo(DeviceBuilder &b, AnyAttention op, const AttentionChoice &choice,
       const AttentionInputs &own);

  size_t countParts() const { return parts.size(); }
  /// Waits for one part, and gives the inputs with its keys in place of the device's own.
  AttentionInputs inputsWith(size_t part);

  /// Starts to send the gradient of a part's keys or values to their device.
  Value sendBack(size_t part, Value gradient);
  /// Waits for that, and adds it to the gradient of the device's own.
  Value addReturned(size_t part, Value future, Value own);

private:
  /// The tensors of `inputs` that have keys but no queries, each with the dimension of its keys.
  SmallVector<std::pair<Value *, size_t>> keySide(AttentionInputs &inputs);
  Value positionsOf(const HaloPart &part);

  DeviceBuilder &b;
  AnyAttention op;
  const AttentionChoice &choice;
  AttentionInputs own;
  ShardRuns runs;
  SmallVector<HaloPart> parts;
  /// For each part, one for each tensor of `keySide`.
  SmallVector<SmallVector<Value>> futures;
};

} // namespace mw
