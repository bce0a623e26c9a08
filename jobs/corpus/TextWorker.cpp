#include "jobs/corpus/TextWorker.h"

#include "support/Error.h"

namespace mw::text {

constexpr EmbeddedFile kWorkerSources[] = {
#include "jobs/corpus/Sources.inc"
};

std::unique_ptr<PythonProcess> startTextWorker(const std::string &module,
                                               const std::string &purpose) {
  const char *python = std::getenv("MESHWRIGHT_PYTHON");
  if (!python)
    throw InputError(purpose + " by " + module +
                     ", in Meshwright's Python package; `pip install` that, and run this as "
                     "`python -m meshwright`, or name a Python that has " +
                     module + " in MESHWRIGHT_PYTHON");
  std::unique_ptr<PythonProcess> worker = PythonProcess::start(python, module, kWorkerSources);
  if (!worker)
    throw InputError(purpose + " by " + module + ", which " + python +
                     " cannot import; run `pip install " + module + "`");
  return worker;
}

} // namespace mw::text
