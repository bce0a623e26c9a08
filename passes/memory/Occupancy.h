// Which bytes of an arena are taken at which times.
#pragma once

#include "llvm/ADT/AddressRanges.h"

#include <vector>

namespace mw {

/// A segment tree over time, so that placing a buffer does not visit every other one.
class Occupancy {
public:
  explicit Occupancy(int64_t times) : end(times), nodes(4 * times) {}

  /// Takes the lowest `bytes` that are free from time `first` to time `last`, and gives their
  /// offset.
  int64_t allocate(int64_t bytes, int64_t first, int64_t last);

private:
  /// For one span of time: the bytes of the buffers that are filed under it, which they cover
  /// whole, and those together with the bytes of all that are filed under its parts.
  struct Node {
    llvm::AddressRanges own, subtree;
  };

  int64_t end;
  std::vector<Node> nodes;
};

} // namespace mw
