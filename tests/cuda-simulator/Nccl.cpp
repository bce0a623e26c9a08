// NCCL's functions. A message is a file, which its receiver removes; a send ends only then. So
// ranks may be threads or processes, and those that disagree about a collective are found out.

#include "Context.h"
#include "Thread.h"
#include "support/Stopwatch.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <nccl.h>
#include <thread>
#include <unistd.h>
#include <utility>

using namespace simulator;
namespace fs = std::filesystem;

struct ncclComm { // NOLINT(readability-identifier-naming)
  /// Begins the names of its files.
  std::string name;
  int rank, size, splits = 0;
  std::atomic<ncclResult_t> state = ncclSuccess;
  /// How many messages it has sent to each peer, and received from each.
  std::map<std::pair<bool, int>, int64_t> counts;

  fs::path nextFile(bool isSend, int peer) {
    int from = isSend ? rank : peer, to = isSend ? peer : rank;
    const char *folder = std::getenv("SIMULATED_MESSAGES");
    if (!folder)
      fault("NCCL is simulated only under scripts/with-cuda-simulator");
    return fs::path(folder) / (name + "." + std::to_string(from) + "." + std::to_string(to) + "." +
                               std::to_string(counts[{isSend, peer}]++));
  }
};

namespace {

struct NcclMessage {
  ncclComm_t communicator;
  bool isSend;
  /// Both ends must give the same.
  char purpose;
  int peer;
  std::byte *data;
  size_t bytes;
};

void fail(ncclComm_t communicator, const std::string &why) {
  if (communicator->state == ncclSuccess)
    communicator->state =
        refuse(ncclInvalidUsage, "rank " + std::to_string(communicator->rank) +
                                     "'s collectives do not match its peers': " + why);
}

bool await(ncclComm_t communicator, const fs::path &file, bool toExist) {
  for (mw::Stopwatch watch; communicator->state == ncclSuccess && fs::exists(file) != toExist;) {
    std::this_thread::sleep_for(
        std::chrono::duration<double>(std::clamp(watch.seconds() / 4, 5e-5, 5e-3)));
    if (watch.seconds() > setting("SIMULATED_PATIENCE", 120))
      fail(communicator, toExist ? "nothing is sent" : "nothing is received");
  }
  return communicator->state == ncclSuccess;
}

void exchange(const std::vector<NcclMessage> &group) {
  std::vector<std::pair<ncclComm_t, fs::path>> sent;
  for (const auto &[communicator, isSend, purpose, peer, data, bytes] : group) {
    if (!isSend)
      continue;
    fs::path file = sent.emplace_back(communicator, communicator->nextFile(isSend, peer)).second,
             draft = file.string() + ".draft";
    std::ofstream(draft, std::ios::binary)
        .put(purpose)
        .write(reinterpret_cast<const char *>(data), bytes);
    fs::rename(draft, file);
  }
  for (const auto &[communicator, isSend, purpose, peer, data, bytes] : group) {
    if (isSend)
      continue;
    fs::path file = communicator->nextFile(isSend, peer);
    if (!await(communicator, file, true))
      continue;
    std::ifstream stream(file, std::ios::binary);
    if (fs::file_size(file) != bytes + 1 || stream.get() != purpose)
      fail(communicator, "a message is of another size or kind");
    stream.read(reinterpret_cast<char *>(data), bytes);
    fs::remove(file);
  }
  for (const auto &[communicator, file] : sent)
    await(communicator, file, false);
}

std::vector<NcclMessage> gathering(ncclComm_t communicator, char purpose, std::byte *own,
                                   std::byte *all, size_t bytes) {
  std::vector<NcclMessage> group;
  for (int peer = 0; peer < communicator->size; ++peer) {
    group.push_back({communicator, true, purpose, peer, own, bytes});
    group.push_back({communicator, false, purpose, peer, all + peer * bytes, bytes});
  }
  return group;
}

template <typename T>
std::vector<T> gatherOnHost(ncclComm_t communicator, T own) {
  std::vector<T> all(communicator->size);
  exchange(gathering(communicator, 'h', reinterpret_cast<std::byte *>(&own),
                     reinterpret_cast<std::byte *>(all.data()), sizeof(T)));
  return all;
}

thread_local int depth = 0;
thread_local std::vector<NcclMessage> grouped;
thread_local CUstream groupStream = nullptr;

ncclResult_t post(std::vector<NcclMessage> messages, ncclDataType_t type, CUstream stream) {
  for (const NcclMessage &message : messages)
    if (type != ncclUint8 || message.peer < 0 || message.peer >= message.communicator->size ||
        (groupStream && groupStream != stream))
      return refuse(ncclInvalidArgument, "a message's type, peer or stream is wrong");
  ncclGroupStart();
  grouped.insert(grouped.end(), messages.begin(), messages.end());
  groupStream = stream;
  return ncclGroupEnd();
}

} // namespace

const char *ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage ? "invalid usage" : "invalid argument";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  static std::atomic<int> made = 0;
  std::snprintf(id->internal, sizeof(id->internal), "%d-%d", ::getpid(), made++);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *communicator, int size, ncclUniqueId id, int rank) {
  *communicator = new ncclComm{id.internal, rank, size};
  int own = currentContext()->ordinal;
  if (std::ranges::count(gatherOnHost(*communicator, own), own) > 1)
    return refuse(ncclInvalidUsage, "two ranks are on one GPU");
  return (*communicator)->state;
}

ncclResult_t ncclCommSplit(ncclComm_t parent, int colour, int key, ncclComm_t *child,
                           ncclConfig_t *) {
  *child = new ncclComm{
      parent->name + "-" + std::to_string(parent->splits++) + "-" + std::to_string(colour), 0, 0};
  for (int rank = 0; auto [theirColour, theirKey] : gatherOnHost(parent, std::array{colour, key})) {
    (*child)->size += theirColour == colour;
    (*child)->rank +=
        theirColour == colour && std::pair(theirKey, rank) < std::pair(key, parent->rank);
    ++rank;
  }
  return parent->state;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t *error) {
  *error = communicator->state;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (--depth == 0 && !grouped.empty())
    enqueue(std::exchange(groupStream, nullptr),
            [group = std::exchange(grouped, {})] { exchange(group); });
  return ncclSuccess;
}

ncclResult_t ncclSend(const void *data, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return post({{communicator, true, 's', peer, locate(data, count), count}}, type, stream);
}

ncclResult_t ncclRecv(void *data, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return post({{communicator, false, 's', peer, locate(data, count), count}}, type, stream);
}

ncclResult_t ncclAllGather(const void *own, void *all, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return post(gathering(communicator, 'g', locate(own, count),
                        locate(all, count * communicator->size), count),
              type, stream);
}
