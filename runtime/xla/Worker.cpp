#include "runtime/xla/Worker.h"

#include "support/EmbeddedFile.h"
#include "support/Error.h"
#include "support/Installation.h"
#include "support/Spelling.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace mw::xla {

constexpr EmbeddedFile kSources[] = {
#include "runtime/xla/Sources.inc"
};

/// The worker's sources are its first request, so that it needs no installed package.
constexpr const char *kBootstrap = R"(
import importlib.util, json, pathlib, sys, tempfile
if importlib.util.find_spec("jax"):
    print("{}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        (package := pathlib.Path(folder, "_xla")).mkdir()
        for name, text in json.loads(input()).items():
            (package / name).write_text(text)
        sys.path[0] = folder
        importlib.import_module("_xla.worker").serve()
)";

static std::vector<std::string> findPythons() {
  if (const char *chosen = std::getenv("MESHWRIGHT_PYTHON"))
    return {chosen};
  std::error_code ignored;
  std::filesystem::path checkout =
      std::filesystem::canonical(ownFile(), ignored).parent_path().parent_path().parent_path();
  std::vector<std::string> pythons{"python3"};
  if (std::filesystem::path own = checkout / ".venv/bin/python";
      std::filesystem::exists(own, ignored))
    pythons.push_back(own);
  return pythons;
}

Worker::Worker() {
  std::vector<std::string> pythons = findPythons();
  if (std::ranges::none_of(pythons, [&](const std::string &python) { return start(python); }))
    throw InputError(
        "--target xla runs in JAX, which " + join(pythons, " and ") +
        " cannot import; run `pip install jax`, or name another Python in MESHWRIGHT_PYTHON");
  nlohmann::json sources;
  for (const EmbeddedFile &file : kSources)
    sources[std::string(file.name)] = file.text;
  try {
    ask(sources);
  } catch (...) {
    stop();
    throw;
  }
}

Worker::~Worker() { stop(); }

bool Worker::start(const std::string &python) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw RunError(std::string("cannot connect to Python: ") + std::strerror(errno));
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int stream : {STDIN_FILENO, STDOUT_FILENO})
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  std::array<const char *, 4> words{python.c_str(), "-c", kBootstrap, nullptr};
  if (::posix_spawnp(&process, words[0], &actions, nullptr, const_cast<char *const *>(words.data()),
                     environ) != 0)
    process = 0;
  ::posix_spawn_file_actions_destroy(&actions);
  ::close(ends[1]);
  socket = ends[0];
  if (!readLine().empty())
    return true;
  stop();
  return false;
}

void Worker::stop() {
  ::close(std::exchange(socket, -1));
  if (process != 0)
    ::waitpid(std::exchange(process, 0), nullptr, 0);
}

/// Empty once the worker has ended. Answers are short, so a byte at a time will do.
std::string Worker::readLine() const {
  std::string line;
  for (char next = 0; next != '\n';) {
    ssize_t count = ::read(socket, &next, 1);
    if (count == 0 || (count < 0 && errno != EINTR))
      return "";
    line.append(std::max<ssize_t>(count, 0), next);
  }
  return line;
}

nlohmann::json Worker::ask(const nlohmann::json &request) const {
  std::string line = request.dump(-1, ' ', /*ensure_ascii=*/true) + "\n";
  for (std::string_view rest = line; !rest.empty();) {
    ssize_t sent = ::send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR)
      break;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  auto answer = nlohmann::json::parse(readLine(), nullptr, /*allow_exceptions=*/false);
  if (answer.is_discarded())
    throw RunError("the Python process that ran XLA has ended");
  if (answer.contains("refusal"))
    throw InputError(answer["refusal"].get<std::string>());
  if (answer.contains("failure"))
    throw RunError("XLA failed: " + answer["failure"].get<std::string>());
  return answer;
}

} // namespace mw::xla
