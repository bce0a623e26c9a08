// A Python process that answers lines of JSON. Its sources are sent to it, so it needs no installed
// package of ours.
#pragma once

#include "support/EmbeddedFile.h"

#include <nlohmann/json.hpp>

#include <memory>
#include <span>

namespace mw {

class PythonProcess {
public:
  /// `sources` are a package, whose `worker.serve()` answers first, and then once for each request.
  /// Null if this Python does not start or lacks the module `needed`.
  static std::unique_ptr<PythonProcess> start(const std::string &python, const std::string &needed,
                                              std::span<const EmbeddedFile> sources);
  PythonProcess(const PythonProcess &) = delete;
  PythonProcess &operator=(const PythonProcess &) = delete;
  ~PythonProcess();

  /// An answer with a "refusal" is thrown as an InputError, and one with a "failure" as a RunError.
  nlohmann::json ask(const nlohmann::json &request);

private:
  PythonProcess(const std::string &python, std::string needed);
  /// Empty once the process has ended.
  std::string readLine();

  std::string needed, unread;
  int socket = -1, process = 0;
};

} // namespace mw
