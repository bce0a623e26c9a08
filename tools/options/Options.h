// Reads the flags' values into the jobs' options. All of these throw an InputError.
#pragma once

#include "jobs/check/CheckModel.h"
#include "jobs/generate/Generate.h"
#include "jobs/plan/Plan.h"
#include "jobs/run/Run.h"
#include "jobs/train/Train.h"
#include "tools/cli/CommandLine.h"

namespace mw {

/// Whether the model is an executable. Of the flags, that then takes only those in `allowed`.
bool isExecutable(const CommandLine &line, const std::vector<Flags> &allowed);

/// As `--mode` spells it.
std::string modeOf(const CommandLine &line);

ModelOptions modelOptions(const CommandLine &line);
ProgramOptions programOptions(const CommandLine &line);
Machine machineNamed(const std::string &name, const CommandLine &line);
PlanOptions planOptions(const CommandLine &line);
CompileOptions compileOptions(const CommandLine &line);
CheckOptions checkOptions(const CommandLine &line);
StepOptions stepOptions(const CommandLine &line);
GenerateOptions generateOptions(const CommandLine &line);
TrainOptions trainOptions(const CommandLine &line);

} // namespace mw
