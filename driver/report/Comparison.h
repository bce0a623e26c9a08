// How a computed tensor differs from the reference's.
#pragma once

#include "runtime/tensors/HostTensor.h"

namespace mw {

struct Comparison {
  /// One element that is wrong.
  struct Element {
    Shape index;
    double got, expected;
  };

  std::string name;
  /// The largest difference over the reference's largest finite magnitude. It is infinite if the
  /// two are not finite in the same places and ways.
  double error = 0;
  /// 0 for integers.
  double tolerance = 0;
  /// The elements of the reference that are NaN or infinite.
  int64_t notFinite = 0;
  /// The first beyond the tolerance.
  std::optional<Element> firstWrong;
};

/// The tensors have as many elements as each other, and `expected` has the shape to report.
Comparison compare(std::string name, const HostTensor &got, const HostTensor &expected,
                   double tolerance);

/// The error that rounding alone may cause in a whole model that computes in `dtype`.
double defaultTolerance(DType dtype);

struct CheckResult {
  /// The first value of the graph that is wrong.
  struct Culprit {
    std::string op, location;
    /// The turn of each loop around it, outermost first.
    Shape turns;
    Comparison comparison;
  };

  std::vector<Comparison> results;
  std::optional<Culprit> culprit;

  bool passed() const;
};

} // namespace mw
