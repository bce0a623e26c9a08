// Recognises the comparators that order by a list of keys, which is all that JAX emits.
#pragma once

#include "ir/Ops.h"

namespace mw::stablehlo {

struct SortKey {
  /// Which operand of the sort.
  size_t operand;
  bool descending;
  /// Floats compare in IEEE's total order, where -0 is below 0 and a NaN has a sign.
  bool isTotalOrder;

  bool operator==(const SortKey &) const = default;
};

/// The keys, major first, of a region of one block that takes two scalars of each operand and says
/// whether the first ones come first. Empty if it is any other function.
SmallVector<SortKey> matchComparator(Region &comparator);

} // namespace mw::stablehlo
