#include "jobs/run/Run.h"

namespace mw {

Executed run(const Model &model, const CompileOptions &compileOptions, const RunOptions &options) {
  Execution execution(options);
  Arguments arguments = model.bindArguments();
  return execution.run(model.completed(compile(model.module(), compileOptions)), arguments);
}

} // namespace mw
