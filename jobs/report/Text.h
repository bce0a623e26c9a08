// Reports for people.
#pragma once

#include "compiler/report/MemoryText.h"
#include "compiler/report/Report.h"
#include "jobs/report/Comparison.h"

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
std::string describeBatch(const Report &report);
/// "8 micro-batches, at most 7 in flight; with equal stages the bubble is 27%".
std::string describePipeline(const PipelineSchedule &schedule);

/// One line on a run.
std::string summariseRun(const Report &report);

} // namespace mw
