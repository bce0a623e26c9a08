// A report as JSON. The keys are part of the interface: they may be added to, but never changed.
#pragma once

#include "compiler/report/Report.h"

namespace mw {

std::string toJson(const Report &report);

/// Reads what `toJson` wrote, except for the figures that only a run has. Nothing if it is
/// malformed. Throws an InputError, which names `source`, if it is nested too deep.
std::optional<Report> parseReport(std::string_view json, const std::string &source);

} // namespace mw
