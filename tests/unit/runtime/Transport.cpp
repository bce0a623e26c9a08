#include "tests/unit/runtime/Transport.h"

#include "runtime/Instance.h"
#include "runtime/cpu/InProcessCommunicator.h"
#include "runtime/format/ExecutableFile.h"
#include "runtime/network/Processes.h"

#include <gtest/gtest.h>

#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <set>

namespace mw {

namespace {

class Loopback final : public Network {
public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  int64_t largestTag() const override { return INT32_MAX; }
  [[noreturn]] void abort(int status) override { std::_Exit(status); }

  Request send(int, int tag, std::span<const std::byte> bytes) override {
    return post(sends, tag, bytes);
  }
  Request receive(int, int tag, std::span<std::byte> bytes) override {
    return post(receives, tag, bytes);
  }
  bool isDone(Request request) override {
    std::scoped_lock lock(mutex);
    return done.erase(request) > 0;
  }

private:
  template <typename Byte>
  using Queues = std::map<int, std::deque<std::pair<Request, std::span<Byte>>>>;

  template <typename Byte>
  Request post(Queues<Byte> &queues, int tag, std::span<Byte> bytes) {
    std::scoped_lock lock(mutex);
    queues[tag].emplace_back(next, bytes);
    if (!sends[tag].empty() && !receives[tag].empty()) {
      auto [sent, from] = sends[tag].front();
      auto [received, to] = receives[tag].front();
      EXPECT_EQ(from.size(), to.size());
      std::ranges::copy(from.first(std::min(from.size(), to.size())), to.begin());
      done.insert({sent, received});
      sends[tag].pop_front();
      receives[tag].pop_front();
    }
    return next++;
  }

  std::mutex mutex;
  Queues<const std::byte> sends;
  Queues<std::byte> receives;
  std::set<Request> done;
  Request next = 0;
};

std::string transport() {
  const char *name = std::getenv("MESHWRIGHT_TEST_TRANSPORT");
  return name ? name : "";
}

class Job : public testing::Environment {
  void SetUp() override {
    constexpr double kTimeout = 120;
    Processes::join(kTimeout);
    if (transport() == "loopback")
      Processes::job() = Processes(std::make_unique<Loopback>(), kTimeout);
  }
  void TearDown() override { Processes::leave(); }
};

[[maybe_unused]] const testing::Environment *const job = testing::AddGlobalTestEnvironment(new Job);

bool isOnGpus() {
  return transport() == "native" || transport() == "ordered" || transport() == "messages";
}

bool isInProcess() { return transport().empty() && !Processes::job().hasNetwork(); }

/// Since `start` never blocks, one thread can play all devices, which is far quicker.
Tiles playAllDevices(const Mesh &mesh, const Transfer &transfer, const Tiles &sources) {
  auto communicator = makeInProcessCommunicator(mesh, {&transfer, 1}, 0, Waiting::Sleep);
  Tiles targets;
  for (int64_t device = 0; device < mesh.deviceCount(); ++device) {
    HostTensor &target = targets.emplace_back(
        HostTensor::allocate(transfer.dtype, transfer.collective.to.localShape()));
    std::fill_n(target.data.get(), target.bytes(), std::byte{0xFF});
    communicator->start(device, 0, sources[device].data.get(), target.data.get());
  }
  for (int64_t device = 0; device < mesh.deviceCount(); ++device)
    communicator->wait(device, 0);
  return targets;
}

} // namespace

bool isSampled() {
  static int64_t cases = 0;
  return isInProcess() || cases++ % (isOnGpus() ? 1999 : 211) == 0;
}

bool sumsInOrder() { return transport() != "native"; }

Tiles communicate(const Mesh &mesh, const Collective &collective, const Tiles &sources) {
  if (isInProcess())
    return playAllDevices(mesh, {collective, sources.front().dtype}, sources);

  // The tiles are the rows of a matrix, and a spare axis makes the devices divide among processes.
  std::vector<Mesh::Dimension> axes = mesh.dimensions();
  Splits rows;
  for (const Mesh::Dimension &axis : axes)
    rows.push_back({*mesh.find(axis.name)});
  if (int processes = Processes::job().size(); mesh.deviceCount() % processes != 0)
    axes.push_back({"spare", processes});
  Sharding byRow{{canonical(rows), {}}};
  DType dtype = sources.front().dtype;
  Shape tile = collective.to.localShape();
  TensorSpec from{"from", dtype, {mesh.deviceCount(), sources.front().size()}};
  TensorSpec to{"to", dtype, {mesh.deviceCount(), elementCount(tile)}};

  Executable executable{.mesh = Mesh(axes),
                        .arguments = {{from, byRow}},
                        .results = {{to, byRow, {}}},
                        .arenaBytes = elementCount(tile) * byteWidth(dtype),
                        .transfers = {{collective, dtype}},
                        .schedule = {step::Start{0, {0}, {}}, step::Wait{0}}};
  if (isOnGpus()) {
    // Any executable for a GPU has the kernels that transfers need.
    static const Executable any =
        ExecutableFile::read(std::getenv("MESHWRIGHT_TEST_EXECUTABLE")).executable;
    executable.library = any.library;
    executable.platform = any.platform;
    if (transport() != "messages")
      executable.transfers[0].algorithm = chooseAlgorithm(
          collective, dtype, sumsInOrder() ? CollectiveMode::Ordered : CollectiveMode::Native);
  }
  Instance instance(executable, {.threads = 1, .poison = true});
  HostTensor all = HostTensor::allocate(dtype, from.shape);
  for (std::byte *next = all.data.get(); const HostTensor &source : sources)
    next = std::copy_n(source.data.get(), source.bytes(), next);
  instance.load(0, all);
  instance.run();

  all = instance.read(0);
  Tiles targets;
  for (int64_t device = 0; device < mesh.deviceCount(); ++device)
    targets.push_back({dtype, tile, {all.data, all.data.get() + device * executable.arenaBytes}});
  return targets;
}

} // namespace mw
