#include "sharding/AxisSets.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace mw {

/// The `major` of the part that follows `axis`.
static int64_t endOf(Axis axis) { return axis.major * axis.size; }

std::vector<Axis> unite(std::vector<Axis> axes) {
  std::ranges::sort(axes);
  std::vector<Axis> united;
  for (Axis axis : axes) {
    while (!united.empty()) {
      Axis last = united.back();
      bool adjoins = last.index == axis.index && endOf(last) == axis.major;
      if (!adjoins && !last.conflictsWith(axis))
        break;
      int64_t major = std::gcd(last.major, axis.major);
      axis = {axis.index, major, std::lcm(endOf(last), endOf(axis)) / major};
      united.pop_back();
    }
    united.push_back(axis);
  }
  return united;
}

std::vector<Axis> subtract(std::vector<Axis> axes, std::span<const Axis> removed) {
  for (Axis hole : removed) {
    std::vector<Axis> left;
    for (Axis axis : axes) {
      if (!axis.conflictsWith(hole)) {
        left.push_back(axis);
        continue;
      }
      if (hole.major > axis.major)
        left.push_back(axis.head(hole.major / axis.major));
      if (endOf(hole) < endOf(axis))
        left.push_back(axis.tail(endOf(hole) / axis.major));
    }
    axes = std::move(left);
  }
  return axes;
}

bool covers(std::span<const Axis> axes, Axis part) {
  return std::ranges::any_of(axes, [&](Axis axis) {
    return axis.index == part.index && part.major % axis.major == 0 &&
           endOf(axis) % endOf(part) == 0;
  });
}

bool conflicts(std::span<const Axis> axes, Axis axis) {
  return std::ranges::any_of(axes, [&](Axis other) { return other.conflictsWith(axis); });
}

bool factoriseAlike(Axis one, Axis other) {
  std::array bounds{one.major, endOf(one), other.major, endOf(other)};
  std::ranges::sort(bounds);
  return one.index != other.index ||
         std::ranges::adjacent_find(
             bounds, [](int64_t low, int64_t high) { return high % low != 0; }) == bounds.end();
}

} // namespace mw
