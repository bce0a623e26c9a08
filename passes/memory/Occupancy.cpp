#include "passes/memory/Occupancy.h"

#include <algorithm>

namespace mw {

/// The lowest offset, from `offset` on, at which `bytes` fit between the ranges of `taken`.
static uint64_t nextGap(const llvm::AddressRanges &taken, uint64_t offset, uint64_t bytes) {
  const auto *range = std::ranges::upper_bound(taken, offset, {}, &llvm::AddressRange::end);
  for (; range != taken.end() && range->start() < offset + bytes; ++range)
    offset = range->end();
  return offset;
}

int64_t Occupancy::allocate(int64_t bytes, int64_t first, int64_t last) {
  // The largest spans that the lifetime covers, and the spans above those.
  llvm::SmallVector<Node *> covered, crossed;
  auto descend = [&](auto &self, size_t index, int64_t low, int64_t high) -> void {
    if (last < low || high <= first)
      return;
    if (first <= low && high <= last + 1)
      return covered.push_back(&nodes[index]);
    crossed.push_back(&nodes[index]);
    self(self, 2 * index, low, (low + high) / 2);
    self(self, 2 * index + 1, (low + high) / 2, high);
  };
  descend(descend, 1, 0, end);

  uint64_t offset = 0;
  for (std::optional<uint64_t> tried; tried != offset;) {
    tried = offset;
    for (const Node *node : crossed)
      offset = nextGap(node->own, offset, bytes);
    for (const Node *node : covered)
      offset = nextGap(node->subtree, offset, bytes);
  }

  llvm::AddressRange taken(offset, offset + bytes);
  for (Node *node : covered)
    node->own.insert(taken);
  for (Node *node : llvm::concat<Node *>(covered, crossed))
    node->subtree.insert(taken);
  return static_cast<int64_t>(offset);
}

} // namespace mw
