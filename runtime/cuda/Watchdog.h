// Ends the job if a GPU's host thread is stuck. It has a thread of its own, since any call of the
// driver or of NCCL may block: a launch when the queue is full, or NCCL when it connects to a peer.
#pragma once

#include "runtime/Threads.h"
#include "runtime/cuda/LocalDevices.h"
#include "runtime/network/Processes.h"

namespace mw::cuda {

class Watchdog {
public:
  /// Watches for as long as it lives. The job's timeout starts again whenever `progress` changes.
  /// `describe` says what is awaited. Neither may call the driver, which could block too.
  Watchdog(const Processes &processes, const LocalDevices &local, std::function<int64_t()> progress,
           std::function<std::string()> describe);

private:
  void watch();
  void stop();

  const Processes &processes;
  const LocalDevices &local;
  std::function<int64_t()> progress;
  std::function<std::string()> describe;
  bool isStopped = false;
  std::mutex mutex;
  std::condition_variable stopped;
  Threads thread;
};

} // namespace mw::cuda
