// NCCL's functions. As the real ones do, they block until the peers come when a communicator is
// made and when a connection is first used, and they allocate the GPU's memory then. The sizes are
// those that NCCL logs on hosts of 8 H100s.

#include "Context.h"
#include "Mailbox.h"
#include "RingReduction.h"
#include "Thread.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <thread>
#include <utility>

using namespace simulator;

struct ncclComm { // NOLINT(readability-identifier-naming)
  Mailbox mailbox;
  CUcontext context;
  int mostChannels;

  int64_t allocatedBytes = 0;
  /// What it has connected: "ring", "tree", "network", "to 3" or "from 3".
  std::set<std::string> connections;
  /// How many groups of collectives it has launched.
  std::atomic<int64_t> launched = 0;
  /// Each graph that has captured one of its operations holds a copy.
  std::shared_ptr<bool> graphReferences = std::make_shared<bool>();
  /// Its operations that may not have run, oldest first. `communicatorsMutex` guards them.
  std::deque<std::shared_ptr<StreamWork>> pending;
};

namespace {

constexpr int64_t kMebibyte = 1 << 20;
constexpr int kRanksPerHost = 8, kRingChannels = 24, kSendChannels = 32,
              kSendChannelsAcrossHosts = 2;

// They outlive `main`, since the thread that serves reminders does.
std::mutex &communicatorsMutex = *new std::mutex;
std::set<ncclComm_t> &communicators = *new std::set<ncclComm_t>;
thread_local std::string lastWarning;

ncclResult_t warn(ncclResult_t result, const std::string &why) {
  return refuse(result, lastWarning = why);
}

/// A real GPU goes on whatever its host does, so a rank runs an operation once a peer waits for it.
void serveReminders() {
  while (true) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::scoped_lock lock(communicatorsMutex);
    for (ncclComm_t each : communicators) {
      while (!each->pending.empty() && each->pending.front()->isDone)
        each->pending.pop_front();
      if (!each->pending.empty() && each->mailbox.takeReminder() &&
          each->context->engine.becomesIdle({}))
        each->context->engine.pursue(each->pending.front());
    }
  }
}

/// With --stall, rank 1 stops for good at that stage.
void stallAt(const char *stage, ncclComm_t communicator) {
  while (communicator->mailbox.rank == 1 && textSetting("SIMULATED_STALL") == stage)
    std::this_thread::sleep_for(std::chrono::hours(1));
}

ncclResult_t allocateBuffers(ncclComm_t communicator, int64_t mebibytes) {
  if (!charge(communicator->context, mebibytes * kMebibyte))
    return warn(ncclUnhandledCudaError, "Cuda failure 'out of memory'");
  communicator->allocatedBytes += mebibytes * kMebibyte;
  return ncclSuccess;
}

template <typename T>
std::vector<T> gatherOnHost(ncclComm_t communicator, T own) {
  Mailbox &mailbox = communicator->mailbox;
  std::vector<T> all(mailbox.size);
  mailbox.exchange(Mailbox::Host,
                   mailbox.withAll(0, reinterpret_cast<std::byte *>(&own), 0,
                                   reinterpret_cast<std::byte *>(all.data()), sizeof(T)));
  return all;
}

struct Operation {
  enum Kind : uint8_t { Send, Receive, AllGather, ReduceScatter, AllReduce } kind;
  ncclComm_t communicator;
  CUstream stream;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction = ncclSum;
  int peer = 0;
  std::byte *source = nullptr, *target = nullptr;

  bool isCollective() const { return kind != Send && kind != Receive; }
  size_t bytes() const { return count * widthOf(type); }
  /// All ranks must agree on these, and on whether a graph captures the operation.
  int purpose(bool isCaptured) const {
    return (isCollective() ? kind : Send) << 16 | type << 8 | reduction << 1 | (isCaptured ? 1 : 0);
  }
};

/// A connection's buffers on one channel take 10 MiB at its receiver and 2 MiB at its sender.
ncclResult_t connect(ncclComm_t communicator, const std::vector<Operation> &group) {
  Mailbox &mailbox = communicator->mailbox;
  auto isNew = [&](const std::string &name) {
    return communicator->connections.insert(name).second;
  };
  int64_t mebibytes = 0, ringChannels = std::min(kRingChannels, communicator->mostChannels);
  int64_t sendChannels =
      std::min(mailbox.size > kRanksPerHost ? kSendChannelsAcrossHosts : kSendChannels,
               communicator->mostChannels);
  bool meetsAll = false;
  std::vector<Envelope> greetings;
  for (const Operation &each : group) {
    if (each.isCollective() && isNew("ring")) {
      meetsAll = true;
      mebibytes += 12 * ringChannels;
      if (setting("SIMULATED_CAPABILITY", 80) >= 90 && mailbox.size > 2)
        mebibytes += int64_t{32} * std::min(mailbox.size, kRanksPerHost);
    }
    if (each.kind == Operation::AllReduce && isNew("tree")) {
      meetsAll = true;
      mebibytes += 12 * ringChannels;
    }
    bool isSend = each.kind == Operation::Send;
    if (each.isCollective() || each.peer == mailbox.rank ||
        !isNew((isSend ? "to " : "from ") + std::to_string(each.peer)))
      continue;
    greetings.push_back({isSend, 0, each.peer, nullptr, 0});
    if (each.peer / kRanksPerHost == mailbox.rank / kRanksPerHost)
      mebibytes += (isSend ? 2 : 10) * sendChannels;
    else if (isNew("network"))
      mebibytes += 128;
  }
  if (ncclResult_t result = allocateBuffers(communicator, mebibytes); result != ncclSuccess)
    return result;
  if (meetsAll || !greetings.empty())
    stallAt("connect", communicator);
  if (meetsAll)
    gatherOnHost(communicator, '\0');
  mailbox.exchange(Mailbox::Host, greetings);
  return mailbox.state;
}

void runCollective(const Operation &call, bool isCaptured) {
  Mailbox &mailbox = call.communicator->mailbox;
  size_t bytes = call.bytes(), width = widthOf(call.type);
  std::vector<std::byte> terms(call.kind == Operation::AllGather ? 0 : mailbox.size * bytes);
  mailbox.exchange(Mailbox::Stream,
                   mailbox.withAll(call.purpose(isCaptured), call.source,
                                   call.kind == Operation::ReduceScatter ? bytes : 0,
                                   terms.empty() ? call.target : terms.data(), bytes));
  if (call.kind == Operation::ReduceScatter)
    reduceRoundRing(call.type, call.reduction, terms.data(), bytes, mailbox.size, mailbox.rank,
                    call.count, call.target);
  // Each rank finishes one part, and passes it to the others.
  for (int part = 0; call.kind == Operation::AllReduce && part < mailbox.size; ++part) {
    size_t first = call.count * part / mailbox.size, end = call.count * (part + 1) / mailbox.size;
    reduceRoundRing(call.type, call.reduction, terms.data() + first * width, bytes, mailbox.size,
                    part, end - first, call.target + first * width);
  }
}

void runGroup(const std::vector<Operation> &group, bool isCaptured) {
  stallAt("kernel", group.front().communicator);
  std::vector<Envelope> messages;
  for (const Operation &each : group) {
    bool isSend = each.kind == Operation::Send;
    if (each.isCollective())
      runCollective(each, isCaptured);
    else
      messages.push_back({isSend, each.purpose(isCaptured), each.peer,
                          isSend ? each.source : each.target, each.bytes()});
  }
  group.front().communicator->mailbox.exchange(Mailbox::Stream, messages);
}

ncclResult_t launchGroup(const std::vector<Operation> &group) {
  ncclComm_t communicator = group.front().communicator;
  CUstream stream = group.front().stream;
  if (ncclResult_t result = connect(communicator, group); result != ncclSuccess)
    return result;
  auto count = [communicator, isCollective = group.front().isCollective()] {
    communicator->launched += isCollective ? 1 : 0;
  };
  CUgraph graph = stream->graph;
  std::shared_ptr<StreamWork> work =
      launch(stream, [group, graph] { runGroup(group, graph != nullptr); });
  if (graph) {
    graph->collectives.emplace_back([count, held = communicator->graphReferences] { count(); });
    return ncclSuccess;
  }
  count();
  std::scoped_lock lock(communicatorsMutex);
  communicator->pending.push_back(work);
  return ncclSuccess;
}

thread_local int groupDepth = 0;
thread_local std::vector<Operation> openGroup;

/// `inPlace` is the only offset of the source from the target at which the two may overlap.
ncclResult_t post(Operation call, const void *source, size_t sourceBytes, void *target,
                  size_t targetBytes, int64_t inPlace = 0) {
  call.source = source ? locate(source, sourceBytes) : nullptr;
  call.target = target ? locate(target, targetBytes) : nullptr;
  size_t width = widthOf(call.type);
  if (width == 0 || call.peer < 0 || call.peer >= call.communicator->mailbox.size ||
      call.communicator->context != currentContext() || call.reduction == ncclProd ||
      call.reduction > ncclMin ||
      (reinterpret_cast<uintptr_t>(source) | reinterpret_cast<uintptr_t>(target)) % width != 0)
    return warn(ncclInvalidArgument, "an operation's type, peer, GPU or alignment is wrong");
  if (source && target && call.source < call.target + targetBytes &&
      call.target < call.source + sourceBytes && call.source - call.target != inPlace)
    return warn(ncclInvalidArgument, "a collective's buffers overlap");
  if (!openGroup.empty() && (openGroup.front().stream != call.stream ||
                             openGroup.front().communicator != call.communicator ||
                             openGroup.front().isCollective() != call.isCollective()))
    fault("only groups that NCCL makes one launch of are simulated");
  ncclGroupStart();
  openGroup.push_back(call);
  return ncclGroupEnd();
}

} // namespace

void simulator::requireNoHalfLaunchedCollective(const std::string &call) {
  std::scoped_lock lock(communicatorsMutex);
  std::map<std::filesystem::path, int64_t> launched;
  for (ncclComm_t each : communicators)
    if (int64_t own = each->launched;
        launched.try_emplace(each->mailbox.stem, own).first->second != own)
      fault((call + " may wait for a collective that another thread has yet to launch").c_str());
}

const char *ncclGetErrorString(ncclResult_t result) {
  switch (result) {
  case ncclUnhandledCudaError:
    return "unhandled cuda error";
  case ncclInvalidArgument:
    return "invalid argument";
  case ncclInvalidUsage:
    return "invalid usage";
  default:
    return "remote process exited or there was a network error";
  }
}

const char *ncclGetLastError(ncclComm_t) { return lastWarning.c_str(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  static std::atomic<int> made = 0;
  std::snprintf(id->internal, sizeof(id->internal), "%d-%d", ::getpid(), made++);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *made, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
  constexpr ncclConfig_t kInitial = NCCL_CONFIG_INITIALIZER;
  if (config->magic != kInitial.magic || config->blocking == 0 || rank < 0 || rank >= size)
    return warn(ncclInvalidArgument, "a communicator's rank or configuration is wrong");
  ncclComm_t communicator = *made = new ncclComm{
      {id.internal, rank, size}, currentContext(), config->maxCTAs > 0 ? config->maxCTAs : INT_MAX};
  if (rank == 0)
    note("a communicator of " + std::to_string(size) + " ranks is made");
  stallAt("init", communicator);
  std::array<size_t, 2> own{std::hash<std::string>()(textSetting("NCCL_HOSTID")),
                            static_cast<size_t>(currentContext()->gpu)};
  if (std::ranges::count(gatherOnHost(communicator, own), own) > 1)
    return warn(ncclInvalidUsage, "two ranks are on one GPU");

  static std::once_flag started;
  std::call_once(started, [] { std::thread(serveReminders).detach(); });
  std::scoped_lock lock(communicatorsMutex);
  communicators.insert(communicator);
  return communicator->mailbox.state == ncclSuccess ? allocateBuffers(communicator, 8)
                                                    : communicator->mailbox.state.load();
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t *error) {
  *error = communicator->mailbox.state;
  return ncclSuccess;
}

/// The object stays, since a stream may still hold its operations.
ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  if (communicator->graphReferences.use_count() > 1)
    fault("ending a communicator would wait for a graph that has captured it");
  communicator->mailbox.abort();
  charge(communicator->context, -communicator->allocatedBytes);
  std::scoped_lock lock(communicatorsMutex);
  communicators.erase(communicator);
  communicator->pending.clear();
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++groupDepth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return --groupDepth == 0 && !openGroup.empty() ? launchGroup(std::exchange(openGroup, {}))
                                                 : ncclSuccess;
}

ncclResult_t ncclSend(const void *data, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  Operation call{Operation::Send, communicator, stream, count, type, ncclSum, peer};
  return post(call, data, call.bytes(), nullptr, 0);
}

ncclResult_t ncclRecv(void *data, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  Operation call{Operation::Receive, communicator, stream, count, type, ncclSum, peer};
  return post(call, nullptr, 0, data, call.bytes());
}

ncclResult_t ncclAllGather(const void *source, void *target, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  Operation call{Operation::AllGather, communicator, stream, count, type};
  const Mailbox &own = communicator->mailbox;
  return post(call, source, call.bytes(), target, own.size * call.bytes(),
              static_cast<int64_t>(own.rank * call.bytes()));
}

ncclResult_t ncclReduceScatter(const void *source, void *target, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t communicator,
                               cudaStream_t stream) {
  Operation call{Operation::ReduceScatter, communicator, stream, count, type, reduction};
  const Mailbox &own = communicator->mailbox;
  return post(call, source, own.size * call.bytes(), target, call.bytes(),
              -static_cast<int64_t>(own.rank * call.bytes()));
}

ncclResult_t ncclAllReduce(const void *source, void *target, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t communicator, cudaStream_t stream) {
  Operation call{Operation::AllReduce, communicator, stream, count, type, reduction};
  return post(call, source, call.bytes(), target, call.bytes());
}
