#include "compiler/Diagnostics.h"

#include "ir/Program.h"
#include "support/Error.h"
#include "support/Spelling.h"

namespace mw {

static std::string format(const Diagnostic &diagnostic) {
  std::string place = formatLocation(diagnostic.getLocation());
  std::string text = (place.empty() ? "" : place + ": ") + diagnostic.str();
  for (const Diagnostic &note : diagnostic.getNotes())
    text += "\n  " + format(note);
  return text;
}

Diagnostics::Diagnostics(MLIRContext *context)
    : handler(context, [this](Diagnostic &diagnostic) {
        bool isError = diagnostic.getSeverity() == DiagnosticSeverity::Error;
        (isError ? errorLines : noteLines).push_back(format(diagnostic));
      }) {
  context->printOpOnDiagnostic(false);
}

void Diagnostics::check(LogicalResult result) const {
  if (failed(result))
    throw InputError(join(errorLines, "\n"));
}

} // namespace mw
