// The jobs' results as JSON. The keys are part of the interface: they may be added to, but never
// changed.
#pragma once

#include "compiler/report/ReportJson.h"
#include "jobs/report/Comparison.h"
#include "jobs/report/Generation.h"

namespace mw {

std::string toJson(const Generation &generation);
std::string toJson(const ModelCheck &check);

} // namespace mw
