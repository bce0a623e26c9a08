// Reads the flags' values into the jobs' options. All of these throw an InputError.
#pragma once

#include "driver/jobs/CheckModel.h"
#include "driver/jobs/Run.h"
#include "tools/meshwright/CommandLine.h"

namespace mw {

ModelOptions modelOptions(const CommandLine &line);
CompileOptions compileOptions(const CommandLine &line);
RunOptions runOptions(const CommandLine &line);
CheckOptions checkOptions(const CommandLine &line);

} // namespace mw
