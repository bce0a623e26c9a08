#include "runtime/network/Processes.h"

#include "runtime/SystemCores.h"
#include "runtime/network/SlowLink.h"
#include "support/Error.h"
#include "support/Installation.h"
#include "support/Quantity.h"
#include "support/Shape.h"
#include "support/Stopwatch.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <numeric>
#include <sstream>
#include <thread>
#include <utility>

namespace mw {

/// The communicator's tags come after it.
constexpr int kOwnTag = 0;
constexpr size_t kLongestMessage = size_t{1} << 30;

Processes::Processes(std::unique_ptr<Network> network, double timeoutSeconds)
    : link(std::move(network)), timeoutSeconds(timeoutSeconds) {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  std::vector<std::string> hosts = allGather(host.data(), "starting");
  neighbours = static_cast<int>(std::ranges::count(hosts, host.data()));
  earlierNeighbours =
      static_cast<int>(std::count(hosts.begin(), hosts.begin() + rank(), host.data()));
}

/// Never destroyed, since a process that exits early must not wait for the others.
Processes &Processes::job() {
  static auto *const own = new Processes;
  return *own;
}

/// How many processes the launcher says that it has started.
static int64_t launchedProcesses() {
  for (const char *name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"})
    if (const char *value = std::getenv(name))
      return parseCount(value, name);
  return 1;
}

/// The plugin is beside this code's own file, or in the `lib` beside that folder.
static ConnectFunction loadPlugin() {
  std::filesystem::path folder = std::filesystem::canonical(ownFile()).parent_path();
  for (const char *place : {".", "../lib"}) {
    std::filesystem::path plugin = folder / place / "libmeshwright-mpi.so";
    if (!std::filesystem::exists(plugin))
      continue;
    if (void *library = ::dlopen(plugin.c_str(), RTLD_NOW | RTLD_GLOBAL))
      return reinterpret_cast<ConnectFunction>(::dlsym(library, kConnectSymbol));
    throw RunError(std::string("cannot load MPI: ") + ::dlerror() + "; install openmpi-bin");
  }
  throw RunError("this is one of several processes, but it was built without MPI; install "
                 "libopenmpi-dev and build again");
}

void Processes::join(double timeoutSeconds) {
  int64_t launched = launchedProcesses();
  job().timeoutSeconds = timeoutSeconds;
  if (launched == 1)
    return;
  std::unique_ptr<Network> network(
      loadPlugin()(std::getenv("MESHWRIGHT_SYNCHRONOUS_SENDS") != nullptr));
  if (!network)
    throw RunError("this MPI cannot be used by several threads");
  if (network->size() != launched)
    throw RunError(std::to_string(launched) + " processes were started, but MPI joins only " +
                   std::to_string(network->size()) + "; under Slurm, use srun --mpi=pmix");
  if (const char *rate = std::getenv("MESHWRIGHT_SIMULATED_LINK"))
    network = slowDown(std::move(network),
                       static_cast<double>(parseBytes(rate, "MESHWRIGHT_SIMULATED_LINK")));
  job() = Processes(std::move(network), timeoutSeconds);
}

void Processes::leave() {
  job().allGather("", "finishing");
  job() = Processes();
}

/// A launcher that binds processes to cores has already divided them.
int Processes::cores() const {
  return std::max(1, std::min(usableCores(),
                              static_cast<int>(std::thread::hardware_concurrency()) / neighbours));
}

DeviceRange Processes::devicesOf(int process, int64_t devices) const {
  return {ceilDiv(process * devices, size()), ceilDiv((process + 1) * devices, size())};
}

DeviceRange Processes::ownDevices(int64_t devices) const {
  if (devices % size() != 0)
    throw InputError("the mesh has " + std::to_string(devices) +
                     (devices == 1 ? " device" : " devices") + ", which " + std::to_string(size()) +
                     " processes cannot share equally; start a number that divides it");
  return devicesOf(rank(), devices);
}

void Processes::await(const std::function<bool()> &isDone,
                      const std::function<std::string()> &describe) const {
  constexpr double kSecondsOfSpinning = 0.002;
  for (Stopwatch watch; !isDone();) {
    if (watch.seconds() < kSecondsOfSpinning) {
      std::this_thread::yield();
    } else if (watch.seconds() < timeoutSeconds) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    } else {
      timeOut(describe());
    }
  }
}

void Processes::abort(const std::string &error) const {
  std::cerr << "meshwright: error: " + error + "\n";
  if (link)
    link->abort(1);
  std::_Exit(1);
}

void Processes::timeOut(const std::string &description) const {
  std::ostringstream message;
  message << "after " << timeoutSeconds << " s (--timeout), " << description;
  abort(message.str());
}

void Processes::complete(Network::Request request, int peer, const char *what) const {
  await([&] { return link->isDone(request); },
        [&] {
          return "process " + std::to_string(rank()) + " still waits for process " +
                 std::to_string(peer) + " in " + what;
        });
}

void Processes::send(int to, std::span<const std::byte> bytes, const char *what) const {
  for (size_t done = 0; done < bytes.size(); done += kLongestMessage)
    complete(link->send(to, kOwnTag,
                        bytes.subspan(done, std::min(bytes.size() - done, kLongestMessage))),
             to, what);
}

void Processes::receive(int from, std::span<std::byte> bytes, const char *what) const {
  for (size_t done = 0; done < bytes.size(); done += kLongestMessage)
    complete(link->receive(from, kOwnTag,
                           bytes.subspan(done, std::min(bytes.size() - done, kLongestMessage))),
             from, what);
}

/// Down a binary tree.
void Processes::broadcast(std::span<std::byte> bytes, const char *what) const {
  if (!isFirst())
    receive((rank() - 1) / 2, bytes, what);
  for (int child : {2 * rank() + 1, 2 * rank() + 2})
    if (child < size())
      send(child, bytes, what);
}

std::vector<std::string> Processes::allGather(const std::string &own, const char *what) const {
  std::vector<size_t> lengths(size(), own.size());
  std::string all = own;
  if (!isFirst()) {
    send(0, std::as_bytes(std::span(lengths).first(1)), what);
    send(0, std::as_bytes(std::span(own)), what);
  }
  for (int other = 1; isFirst() && other < size(); ++other) {
    receive(other, std::as_writable_bytes(std::span(lengths).subspan(other, 1)), what);
    all.append(lengths[other], ' ');
    receive(other, std::as_writable_bytes(std::span(all).last(lengths[other])), what);
  }
  broadcast(std::as_writable_bytes(std::span(lengths)), what);
  all.resize(std::reduce(lengths.begin(), lengths.end()));
  broadcast(std::as_writable_bytes(std::span(all)), what);

  std::vector<std::string> parts;
  for (size_t done = 0; size_t length : lengths)
    parts.push_back(all.substr(std::exchange(done, done + length), length));
  return parts;
}

int64_t Processes::maximum(int64_t own, const char *what) const {
  keepMaxima({&own}, what);
  return own;
}

void Processes::keepMaxima(std::initializer_list<int64_t *> values, const char *what) const {
  std::string own;
  for (const int64_t *value : values)
    own += std::to_string(*value) + " ";
  for (const std::string &each : allGather(own, what)) {
    std::istringstream numbers(each);
    for (int64_t theirs = 0; int64_t *value : values) {
      numbers >> theirs;
      *value = std::max(*value, theirs);
    }
  }
}

} // namespace mw
