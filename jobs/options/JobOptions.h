// Which options each job takes, and the checks across them. The command line and Python share
// these. All of the readers throw an InputError.
#pragma once

#include "jobs/check/CheckModel.h"
#include "jobs/generate/Generate.h"
#include "jobs/plan/Plan.h"
#include "jobs/train/Train.h"

namespace mw {

/// Those of the process, and `--no-cache`.
Flags hostFlags();
/// Those of every job that compiles a model.
Flags compileFlags();
Flags importFlags();
Flags checkFlags();
Flags explainFlags();
Flags planFlags();
Flags trainFlags();
Flags evalFlags();
Flags mergeFlags();

/// Whether the model is an executable file. The request may then have only the `allowed` flags.
bool isExecutable(const Request &request, const Flags &allowed);

std::optional<CacheOptions> cacheOptions(const Request &request);
CompileOptions compileOptions(const Request &request);
ModelOptions modelOptions(const Request &request);
ProgramOptions programOptions(const Request &request);
ModelCheckOptions checkOptions(const Request &request);
PlanOptions planOptions(const Request &request);
GenerateOptions generateOptions(const Request &request);
TrainOptions trainOptions(const Request &request);

} // namespace mw
