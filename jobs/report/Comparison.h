// How a computed tensor differs from the reference's.
#pragma once

#include "compiler/report/Report.h"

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
  /// The error of the unsharded program with standard attention, if that was run.
  std::optional<double> baselineError;
  /// The name of the result of which this is one layer, or else its own.
  std::string whole;
};

/// The tensors have as many elements as each other, and `expected` has the shape to report.
///
/// A gradient that is zero by symmetry, such as that of the keys' bias, holds only rounding even in
/// f64. So if `expected` vanishes beside `fallbackScale`, the error is taken over that instead. It
/// is never taken over less than `leastScale`.
Comparison compare(std::string name, const HostTensor &got, const HostTensor &expected,
                   double tolerance, double fallbackScale = 0, double leastScale = 0);

/// The largest finite magnitude in those of the tensors that hold floats.
double largestFloat(std::span<const HostTensor> tensors);

/// The error that rounding alone may cause in a whole model that computes in `dtype`.
double defaultTolerance(DType dtype);

/// The error to allow where the baseline's shows what rounding does to this very result. It stays
/// near `tolerance`, since a fault may be in both programs.
double fitTolerance(double tolerance, double baselineError);

struct CheckResult {
  /// The first value of the graph that is wrong.
  struct Culprit {
    std::string op, location;
    /// The iteration of each loop around it, outermost first.
    Shape iterations;
    Comparison comparison;
    /// If the op's result is right, and it is the gradient of this operand that is wrong.
    std::optional<unsigned> gradientOfOperand;
  };

  /// The rows in which a top_k, such as a router's, chose otherwise than the reference's.
  struct OtherChoices {
    int64_t rows = 0;
    /// Of the row whose two candidates are furthest apart: where it is, and their distance over the
    /// row's largest magnitude.
    std::string location;
    Shape index;
    double gap = 0;
    /// The most that rounding explains.
    double tolerance = 0;

    /// If so, the results are compared with a reference that makes the program's choices.
    bool areNearTies() const { return gap <= tolerance; }
  };

  std::vector<Comparison> results;
  std::optional<Culprit> culprit;
  std::optional<OtherChoices> otherChoices;

  bool passed() const;
};

struct Checked {
  /// What really ran.
  Report report;
  CheckResult result;
};

/// All that the `check` command found.
struct ModelCheck {
  struct Form {
    /// As `--attention` spells it.
    std::string name;
    /// Why it was not checked, if it was not.
    std::string obstacle;
    std::optional<Checked> checked;
  };
  struct Size {
    std::string name;
    int64_t real, checked;
  };

  /// The one that was asked for, or all. Those that were checked have the same results.
  std::vector<Form> forms;
  /// Empty unless the model was shrunk.
  std::vector<Size> shrunk;

  /// Null if all forms were asked for.
  const Checked *only() const;
  bool passed() const;
};

} // namespace mw
