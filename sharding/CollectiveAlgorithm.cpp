#include "sharding/CollectiveAlgorithm.h"

#include "sharding/Arrangement.h"
#include "sharding/AxisSets.h"

#include <algorithm>

namespace mw {

/// NCCL has no 16-bit integers, and its maximum and minimum of floats drop a NaN.
static bool libraryReduces(DType dtype, Combiner combiner) {
  return isFloat(dtype) ? combiner == Combiner::Sum : byteWidth(dtype) != 2;
}

bool canRun(CollectiveAlgorithm algorithm, const Collective &collective, DType dtype) {
  if (algorithm == CollectiveAlgorithm::PointToPoint)
    return true;
  if (groupSize(collective.axes) == 1)
    return false;
  if (algorithm == CollectiveAlgorithm::GatherAndReduce)
    return collective.kind == CollectiveKind::AllReduce;
  bool reduces = libraryReduces(dtype, collective.from.sharding.combiner);
  switch (collective.kind) {
  case CollectiveKind::AllReduce:
    return reduces;
  case CollectiveKind::ReduceScatter:
    return reduces && sourceArrangement(collective);
  case CollectiveKind::AllGather:
    return targetArrangement(collective).has_value();
  case CollectiveKind::AllToAll:
    return sourceArrangement(collective) && targetArrangement(collective);
  default:
    return false;
  }
}

CollectiveAlgorithm chooseAlgorithm(const Collective &collective, DType dtype,
                                    CollectiveMode mode) {
  using enum CollectiveAlgorithm;
  bool reduces = collective.kind == CollectiveKind::AllReduce ||
                 collective.kind == CollectiveKind::ReduceScatter;
  if (reduces && mode == CollectiveMode::Ordered)
    return PointToPoint;
  if (canRun(Library, collective, dtype))
    return Library;
  // Such as the row maxima of a softmax. Messages would need a connection to every peer.
  if (canRun(GatherAndReduce, collective, dtype) &&
      largerTileBytes(collective, dtype) <= kMostBytesInRound / groupSize(collective.axes))
    return GatherAndReduce;
  return PointToPoint;
}

bool canGroup(CollectiveAlgorithm firstAlgorithm, const Collective &first,
              CollectiveAlgorithm secondAlgorithm, const Collective &second) {
  // NCCL makes an all-to-all from sends, and launches those apart from its collectives.
  auto isOneCall = [](CollectiveAlgorithm algorithm, const Collective &collective) {
    return algorithm != CollectiveAlgorithm::PointToPoint &&
           collective.kind != CollectiveKind::AllToAll;
  };
  return isOneCall(firstAlgorithm, first) && isOneCall(secondAlgorithm, second) &&
         unite(first.axes) == unite(second.axes);
}

FlatBuffers FlatBuffers::of(CollectiveAlgorithm algorithm, const Collective &collective,
                            DType dtype) {
  int64_t members = groupSize(collective.axes);
  if (algorithm == CollectiveAlgorithm::PointToPoint)
    return {};
  if (algorithm == CollectiveAlgorithm::GatherAndReduce)
    return {.target = members * largerTileBytes(collective, dtype)};
  auto bytesOf = [&](const std::optional<Arrangement> &arrangement) {
    return arrangement && !arrangement->isIdentity()
               ? members * arrangement->blockSize() * byteWidth(dtype)
               : 0;
  };
  return {bytesOf(sourceArrangement(collective)), bytesOf(targetArrangement(collective))};
}

} // namespace mw
