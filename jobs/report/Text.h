// Reports for people.
#pragma once

#include "jobs/report/Comparison.h"
#include "jobs/report/Report.h"

namespace mw {

/// What `explain` prints.
std::string toText(const Report &report);
/// What `check` prints: the program that ran, and how its results compare.
std::string toText(const Report &report, const CheckResult &check);
std::string toText(const ModelCheck &check);
/// The mesh, the costs, the forms of attention and the collectives.
std::string describeProgram(const Report &report);
std::string describeNotes(const Report &report);
std::string describeEstimate(const Report::Estimate &estimate);

/// The peak by kind, and what is in memory then.
std::string describeMemory(const Report &report);
/// One line on a run.
std::string summariseRun(const Report &report);

} // namespace mw
