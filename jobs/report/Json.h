// Reports as JSON. The keys are part of the interface: they may be added to, but never changed.
#pragma once

#include "jobs/report/Comparison.h"
#include "jobs/report/Generation.h"

namespace mw {

std::string toJson(const Report &report);
std::string toJson(const Generation &generation);
std::string toJson(const ModelCheck &check);

/// Reads what `toJson` made of a report, but for what only a run has. Nothing if it is malformed.
std::optional<Report> parseReport(std::string_view json);

} // namespace mw
