// Collects MLIR's diagnostics, so that they can become exceptions once its frames are left.
#pragma once

#include "ir/Ops.h"

namespace mw {

class Diagnostics {
public:
  explicit Diagnostics(MLIRContext *context);

  /// Throws an InputError with the errors so far if `result` is a failure.
  void check(LogicalResult result) const;

  /// The warnings and remarks, each after its location.
  const std::vector<std::string> &notes() const { return noteLines; }

private:
  std::vector<std::string> errorLines, noteLines;
  ScopedDiagnosticHandler handler;
};

} // namespace mw
