#include "runtime/PythonProcess.h"

#include "support/Error.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace mw {

constexpr const char *kBootstrap = R"(
import sys
sys.path = [folder for folder in sys.path if folder]
import importlib.util, json, pathlib, signal, tempfile
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGHUP, signal.SIG_IGN)
if importlib.util.find_spec(sys.argv[1]):
    print("{}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        (package := pathlib.Path(folder, "_served")).mkdir()
        for name, text in json.loads(input()).items():
            (package / name).write_text(text)
        sys.path.insert(0, folder)
        importlib.import_module("_served.worker").serve()
)";

PythonProcess::PythonProcess(const std::string &python, std::string module)
    : needed(std::move(module)) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw RunError(std::string("cannot connect to Python: ") + std::strerror(errno));
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int stream : {STDIN_FILENO, STDOUT_FILENO})
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  std::array<const char *, 5> words{python.c_str(), "-c", kBootstrap, needed.c_str(), nullptr};
  if (::posix_spawnp(&process, words[0], &actions, nullptr, const_cast<char *const *>(words.data()),
                     environ) != 0)
    process = 0;
  ::posix_spawn_file_actions_destroy(&actions);
  ::close(ends[1]);
  socket = ends[0];
}

PythonProcess::~PythonProcess() {
  ::close(socket);
  if (process != 0)
    ::waitpid(process, nullptr, 0);
}

std::unique_ptr<PythonProcess> PythonProcess::start(const std::string &python,
                                                    const std::string &needed,
                                                    std::span<const EmbeddedFile> sources) {
  std::unique_ptr<PythonProcess> started(new PythonProcess(python, needed));
  if (started->readLine().empty())
    return nullptr;
  nlohmann::json files;
  for (const EmbeddedFile &file : sources)
    files[std::string(file.name)] = file.text;
  started->ask(files);
  return started;
}

std::string PythonProcess::readLine() {
  for (size_t searched = 0;;) {
    if (size_t end = unread.find('\n', searched); end != std::string::npos)
      return std::exchange(unread, unread.substr(end + 1)).substr(0, end + 1);
    searched = unread.size();
    std::array<char, 1 << 14> bytes{};
    ssize_t count = ::read(socket, bytes.data(), bytes.size());
    if (count == 0 || (count < 0 && errno != EINTR))
      return "";
    unread.append(bytes.data(), std::max<ssize_t>(count, 0));
  }
}

nlohmann::json PythonProcess::ask(const nlohmann::json &request) {
  std::string line = request.dump(-1, ' ', /*ensure_ascii=*/true) + "\n";
  for (std::string_view rest = line; !rest.empty();) {
    ssize_t sent = ::send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR)
      break;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  auto answer = nlohmann::json::parse(readLine(), nullptr, /*allow_exceptions=*/false);
  if (answer.is_discarded())
    throw RunError("the Python process that ran " + needed + " has ended");
  if (answer.contains("refusal"))
    throw InputError(answer["refusal"].get<std::string>());
  if (answer.contains("failure"))
    throw RunError(needed + " failed: " + answer["failure"].get<std::string>());
  return answer;
}

} // namespace mw
