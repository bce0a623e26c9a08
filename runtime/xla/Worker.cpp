#include "runtime/xla/Worker.h"

#include "support/Error.h"
#include "support/Installation.h"
#include "support/Paths.h"
#include "support/Spelling.h"

namespace mw::xla {

constexpr EmbeddedFile kSources[] = {
#include "runtime/xla/Sources.inc"
};

static std::vector<std::string> findPythons() {
  if (const char *chosen = std::getenv("MESHWRIGHT_PYTHON"))
    return {chosen};
  std::error_code ignored;
  std::filesystem::path checkout =
      std::filesystem::canonical(ownFile(), ignored).parent_path().parent_path().parent_path();
  std::vector<std::string> pythons{"python3"};
  if (std::filesystem::path own = checkout / ".venv/bin/python"; isPresent(own))
    pythons.push_back(own);
  return pythons;
}

std::unique_ptr<PythonProcess> startWorker() {
  std::vector<std::string> pythons = findPythons();
  for (const std::string &python : pythons)
    if (std::unique_ptr<PythonProcess> worker = PythonProcess::start(python, "jax", kSources))
      return worker;
  throw InputError(
      "--target xla runs in JAX, which " + join(pythons, " and ") +
      " cannot import; run `pip install jax`, or name another Python in MESHWRIGHT_PYTHON");
}

} // namespace mw::xla
