// The form in which rows reach their experts, and the size of the buffers that carry them.
#pragma once

#include "machine/Machine.h"
#include "passes/experts/ExpertForm.h"
#include "passes/experts/ExpertSharding.h"

namespace mw {

/// Rows go in *rounds*. In each, a device fills one bucket of `capacity` rows for each of its
/// `peers`.
struct DispatchPlan {
  struct Problem {
    ExpertSharding experts;
    /// Of one device.
    int64_t rows;
    /// Of all tensors that travel, in both directions: as a device holds them, and for one row.
    int64_t heldBytes, rowBytes;
  };

  /// With up to `fewRows` in all buckets, one round has room for any routing.
  DispatchPlan(ExpertForm form, const Problem &problem, const Machine &machine, int64_t fewRows);

  /// Of the transfers that nothing hides, and of adding the results up.
  double seconds(const Problem &problem, const Machine &machine, const Mesh &mesh) const;

  ExpertForm form;
  /// The axes over which the tokens are gathered, and those over which buckets are exchanged. One
  /// of the two is empty. Results are summed over the axes that shard the experts but do not
  /// exchange.
  std::vector<Axis> gathered, exchanged, summed;
  /// The rows that a device chooses from, which include the gathered ones.
  int64_t rows;
  int64_t peers, capacity;
  /// The rounds that always run, and hold a balanced routing with some room to spare. With two, the
  /// transfers of each overlap the arithmetic of the other.
  int64_t usualRounds = 1;
  /// The fraction of those rounds' buckets that a balanced routing fills.
  double occupancy;

  /// If it has room for every row, a bucket leaves each in its place, and needs no sort.
  bool sorts() const { return capacity < rows; }
  bool mayOverflow() const { return usualRounds * capacity < rows; }
};

} // namespace mw
