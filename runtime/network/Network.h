// Messages between the processes of a job.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace mw {

/// Any thread may call. Messages between two processes with one tag arrive in order. A send need
/// not finish before its receive has been posted.
class Network {
public:
  using Request = uintptr_t;

  virtual ~Network() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual int64_t largestTag() const = 0;

  /// These return at once. A message has less than 2 GiB, and the same size at both ends.
  virtual Request send(int to, int tag, std::span<const std::byte> bytes) = 0;
  virtual Request receive(int from, int tag, std::span<std::byte> bytes) = 0;
  /// Makes progress. After it returns true, the request is no longer valid.
  virtual bool isDone(Request request) = 0;

  /// Ends all processes.
  [[noreturn]] virtual void abort(int status) = 0;
};

/// What the plugin for MPI defines, under this name. With `synchronous`, each send does wait for
/// its receive. Null if MPI cannot be used by several threads.
using ConnectFunction = Network *(*)(bool synchronous);
constexpr const char *kConnectSymbol = "meshwrightConnect";

} // namespace mw
