// Programs that tests write as text and hand to the reference.
#pragma once

#include "ir/Program.h"
#include "ir/Types.h"
#include "reference/Evaluator.h"

#include "mlir/Parser/Parser.h"

#include <gmock/gmock.h>

#include <random>

namespace mw {

class TextProgram {
public:
  explicit TextProgram(StringRef text)
      : parsed(parseSourceString<ModuleOp>(text, &sharedContext(), "test.mlir")) {
    if (!parsed)
      throw std::invalid_argument("cannot parse:\n" + text.str());
  }

  ModuleOp module() const { return *parsed; }
  func::FuncOp entry() const { return getEntry(*parsed); }

  /// Floats are normally distributed, and integers are within their `mw.range`, or else 0 or 1.
  std::vector<HostTensor> randomArguments(unsigned seed) const {
    std::mt19937 random(seed);
    std::vector<HostTensor> arguments;
    for (const TensorSpec &spec : getArgumentSpecs(entry())) {
      TensorSpec::Range range = spec.range.value_or(TensorSpec::Range{0, 2});
      std::vector<double> values(elementCount(spec.shape));
      for (double &value : values)
        value = isFloat(spec.dtype) ? std::normal_distribution()(random)
                                    : static_cast<double>(std::uniform_int_distribution(
                                          range.low, range.high - 1)(random));
      arguments.push_back(HostTensor::of(spec.dtype, spec.shape, values));
    }
    return arguments;
  }

  /// The elements of each result.
  std::vector<std::vector<double>> run(const std::vector<HostTensor> &arguments = {}) const {
    std::vector<std::vector<double>> results;
    for (const HostTensor &result : evaluate(entry(), arguments))
      results.push_back(result.toDoubles());
    return results;
  }

private:
  static MLIRContext &sharedContext() {
    static std::unique_ptr<MLIRContext> context = createContext();
    return *context;
  }

  OwningOpRef<ModuleOp> parsed;
};

/// Matches elements that differ from these by rounding in f64 alone, with NaN in the same places.
inline auto areNear(const std::vector<double> &expected) {
  return testing::Pointwise(testing::NanSensitiveDoubleNear(1e-12), expected);
}

} // namespace mw
