#include "runtime/network/NetworkTransfer.h"

#include "runtime/Combine.h"

#include <algorithm>
#include <cstring>

namespace mw {

/// The bytes of all messages in one round, and the minimum for each message.
constexpr int64_t kRoundBytes = 8 << 20, kSmallestChunkBytes = 64 << 10;

static int64_t devicesInProcess(const Processes &processes, const Mesh &mesh) {
  return ceilDiv(mesh.deviceCount(), processes.size());
}

int64_t NetworkTransfer::tagsNeeded(const Processes &processes, const Mesh &mesh) {
  return devicesInProcess(processes, mesh) * devicesInProcess(processes, mesh);
}

int NetworkTransfer::tag(int64_t sender, int64_t receiver) const {
  int64_t count = devicesInProcess(processes, mesh);
  return static_cast<int>(firstTag + sender % count * count + receiver % count);
}

NetworkTransfer::NetworkTransfer(const Processes &processes, const Mesh &mesh,
                                 const Transfer &transfer, int64_t device, int64_t firstTag)
    : processes(processes), mesh(mesh), transfer(transfer), device(device), firstTag(firstTag),
      width(byteWidth(transfer.dtype)) {
  const Collective &collective = transfer.collective;
  int64_t peers = collective.kind == CollectiveKind::Permute ? 1 : groupSize(collective.axes);
  chunkLength = std::max(kRoundBytes / peers, kSmallestChunkBytes) / width;
  phases = planPhases(mesh, collective, device);
}

void NetworkTransfer::start(const std::byte *from, std::byte *to) {
  source = from;
  target = to;
  phase = round = 0;
}

/// The chunk's byte offsets in the sender's tile and the receiver's, if it is contiguous in both.
std::optional<std::pair<int64_t, int64_t>> NetworkTransfer::contiguousAt(const Chunk &chunk) const {
  auto offsets = contiguousOffsets(chunk.message->common, chunk.first, chunk.count);
  return offsets ? std::optional(std::pair(offsets->first * width, offsets->second * width))
                 : offsets;
}

/// A chunk for this device itself is packed, but not sent.
void NetworkTransfer::postSend(Chunk &chunk, const std::byte *from) {
  if (auto offsets = contiguousAt(chunk)) {
    chunk.data = from + offsets->first;
  } else {
    chunk.staged = std::make_unique_for_overwrite<std::byte[]>(chunk.count * width);
    chunk.data = chunk.staged.get();
    std::byte *next = chunk.staged.get();
    chunk.message->common.forEachContiguous(
        chunk.first, chunk.count, [&](int64_t offset, int64_t, int64_t length) {
          next = std::copy_n(from + offset * width, length * width, next);
        });
  }
  if (int64_t peer = chunk.message->peer; peer != device)
    chunk.request = processes.network().send(
        holderOf(peer), tag(device, peer), {chunk.data, static_cast<size_t>(chunk.count * width)});
}

void NetworkTransfer::postReceive(Chunk &chunk) {
  int64_t peer = chunk.message->peer;
  if (peer == device)
    return postSend(chunk, source);
  auto offsets = phases[phase].combines ? std::nullopt : contiguousAt(chunk);
  if (!offsets) {
    chunk.staged = std::make_unique_for_overwrite<std::byte[]>(chunk.count * width);
    chunk.data = chunk.staged.get();
  }
  chunk.request =
      processes.network().receive(holderOf(peer), tag(peer, device),
                                  {offsets ? target + offsets->second : chunk.staged.get(),
                                   static_cast<size_t>(chunk.count * width)});
}

/// False if the phase has nothing left.
bool NetworkTransfer::postRound() {
  auto addChunks = [&](const std::vector<PeerMessage> &messages, std::deque<Chunk> &chunks) {
    for (const PeerMessage &message : messages)
      if (int64_t done = round * chunkLength; done < message.count)
        chunks.push_back(
            {&message, message.first + done, std::min(chunkLength, message.count - done)});
  };
  addChunks(phases[phase].receives, receiving);
  addChunks(phases[phase].sends, sending);
  for (Chunk &chunk : receiving)
    postReceive(chunk);
  for (Chunk &chunk : sending)
    postSend(chunk, phases[phase].forwards ? target : source);
  return !receiving.empty() || !sending.empty();
}

void NetworkTransfer::finishRound() {
  bool combines = phases[phase].combines;
  std::vector<const std::byte *> terms;
  for (const Chunk &chunk : receiving)
    terms.push_back(chunk.data);
  for (const Chunk &chunk : receiving) {
    int64_t done = 0;
    if (chunk.data)
      chunk.message->common.forEachContiguous(
          chunk.first, chunk.count, [&](int64_t, int64_t to, int64_t length) {
            if (combines)
              combine(transfer.dtype, transfer.collective.from.sharding.combiner, terms, done,
                      length, target + to * width);
            else
              std::memcpy(target + to * width, chunk.data + done * width, length * width);
            done += length;
          });
    if (combines)
      break;
  }
  sending.clear();
  receiving.clear();
  ++round;
}

bool NetworkTransfer::advance() {
  while (phase < phases.size()) {
    if (sending.empty() && receiving.empty() && !postRound()) {
      ++phase;
      round = 0;
      continue;
    }
    for (std::deque<Chunk> *chunks : {&receiving, &sending})
      for (Chunk &chunk : *chunks) {
        if (chunk.request && !processes.network().isDone(*chunk.request))
          return false;
        chunk.request.reset();
      }
    finishRound();
  }
  return true;
}

std::string NetworkTransfer::describe() const {
  int64_t peer = device;
  for (const std::deque<Chunk> *chunks : {&sending, &receiving})
    if (auto pending = std::ranges::find_if(
            *chunks, [](const Chunk &chunk) { return chunk.request.has_value(); });
        pending != chunks->end())
      peer = pending->message->peer;
  return "device " + std::to_string(device) + " still waits for device " + std::to_string(peer) +
         " (process " + std::to_string(holderOf(peer)) + ") in " + transfer.describe(mesh);
}

} // namespace mw
