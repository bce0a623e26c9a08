// A Python process in which JAX runs a module. python/meshwright/_xla/worker.py is the other end.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

namespace mw::xla {

class Worker {
public:
  /// Starts the first Python that has JAX, of: MESHWRIGHT_PYTHON, or else `python3` and that of a
  /// checkout's `.venv`. Throws an InputError if there is none.
  Worker();
  Worker(const Worker &) = delete;
  Worker &operator=(const Worker &) = delete;
  ~Worker();

  /// Sends a line of JSON, and gives the line that answers it. Throws an InputError or a RunError
  /// with what went wrong there.
  nlohmann::json ask(const nlohmann::json &request) const;

private:
  /// Whether it greets, which it does once it has imported JAX.
  bool start(const std::string &python);
  void stop();
  std::string readLine() const;

  int socket = -1, process = 0;
};

} // namespace mw::xla
