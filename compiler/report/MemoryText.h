// Describes a program's memory in text, for reports and for the error that it does not fit.
#pragma once

#include "compiler/report/Report.h"

#include <iosfwd>

namespace mw {

/// The peak by kind, and the largest buffers that are live then.
std::string describeMemory(const Report &report);

/// Starts a row with a right-aligned size.
std::ostream &bytesColumn(std::ostream &out, int64_t bytes);

} // namespace mw
