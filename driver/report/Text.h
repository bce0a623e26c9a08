// Reports for people.
#pragma once

#include "driver/report/Comparison.h"
#include "driver/report/Report.h"

namespace mw {

/// What `explain` prints.
std::string toText(const Report &report);
/// What `check` prints: the program that ran, and how its results compare.
std::string toText(const Report &report, const CheckResult &check);
/// The peak by kind, and what is in memory then.
std::string describeMemory(const Report &report);
/// One line on a run.
std::string summariseRun(const Report &report);

} // namespace mw
