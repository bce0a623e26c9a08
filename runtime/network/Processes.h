// The processes that run one job. Each makes the same calls in the same order.
#pragma once

#include "runtime/network/Network.h"

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace mw {

/// The devices from `first` up to but not including `end`.
struct DeviceRange {
  int64_t first, end;

  int64_t count() const { return end - first; }
};

class Processes {
public:
  static constexpr double kDefaultTimeout = 1800;

  /// Without a network, this process is alone.
  explicit Processes(std::unique_ptr<Network> network = nullptr,
                     double timeoutSeconds = kDefaultTimeout);

  /// This process's job, which holds only this process until `join` is called.
  static Processes &job();
  /// If mpirun or srun started this process among others, makes those the job. Throws a RunError.
  static void join(double timeoutSeconds = kDefaultTimeout);
  /// Waits for the other processes, and returns to a job of one process.
  static void leave();

  /// While an instance lives, this process is a job by itself.
  class Apart;

  int rank() const { return link ? link->rank() : 0; }
  int size() const { return link ? link->size() : 1; }
  bool isFirst() const { return rank() == 0; }
  /// The number of the job's processes on this host.
  int onThisHost() const { return neighbours; }
  int rankOnThisHost() const { return earlierNeighbours; }
  /// The cores for this process: all that it may use, divided among the host's processes if they
  /// compete for them.
  int cores() const;
  bool hasNetwork() const { return link != nullptr; }
  Network &network() const { return *link; }

  /// Each process has a run of neighbouring devices.
  DeviceRange devicesOf(int process, int64_t devices) const;
  int holderOf(int64_t device, int64_t devices) const {
    return static_cast<int>(device * size() / devices);
  }
  /// This process's. Throws an InputError unless all have as many.
  DeviceRange ownDevices(int64_t devices) const;

  /// Only the first process writes files. The others write to /dev/null.
  std::filesystem::path outputPath(const std::filesystem::path &path) const {
    return isFirst() ? path : "/dev/null";
  }

  // These return when their part is done. `what` completes "... in" for the watchdog.
  void send(int to, std::span<const std::byte> bytes, const char *what) const;
  void receive(int from, std::span<std::byte> bytes, const char *what) const;
  void broadcast(std::span<std::byte> bytes, const char *what) const;
  /// Every process's string, by rank.
  std::vector<std::string> allGather(const std::string &own, const char *what) const;
  int64_t maximum(int64_t own, const char *what) const;
  /// Replaces each value by its maximum over the processes.
  void keepMaxima(std::initializer_list<int64_t *> values, const char *what) const;

  /// Polls until `isDone`. After the timeout, it prints `describe()` and aborts the job.
  void await(const std::function<bool()> &isDone,
             const std::function<std::string()> &describe) const;
  double timeout() const { return timeoutSeconds; }
  /// These print an error and end all processes. Any thread may call them.
  [[noreturn]] void abort(const std::string &error) const;
  [[noreturn]] void timeOut(const std::string &description) const;

private:
  void complete(Network::Request request, int peer, const char *what) const;

  std::unique_ptr<Network> link;
  double timeoutSeconds;
  int neighbours = 1, earlierNeighbours = 0;
};

class Processes::Apart {
public:
  Apart() { std::swap(job(), others); }
  Apart(const Apart &) = delete;
  Apart &operator=(const Apart &) = delete;
  ~Apart() { std::swap(job(), others); }

private:
  Processes others;
};

} // namespace mw
