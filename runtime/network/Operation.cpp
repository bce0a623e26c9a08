#include "runtime/network/Operation.h"

#include "runtime/Combine.h"

#include <algorithm>
#include <cstring>

namespace mw {

/// What a round takes of all messages together, and at least of each.
constexpr int64_t kRoundBytes = 8 << 20, kSmallestPieceBytes = 64 << 10;

static int64_t devicesInProcess(const Processes &processes, const Mesh &mesh) {
  return ceilDiv(mesh.deviceCount(), processes.size());
}

int64_t Operation::tagsNeeded(const Processes &processes, const Mesh &mesh) {
  return devicesInProcess(processes, mesh) * devicesInProcess(processes, mesh);
}

int Operation::tag(int64_t sender, int64_t receiver) const {
  int64_t count = devicesInProcess(processes, mesh);
  return static_cast<int>(firstTag + sender % count * count + receiver % count);
}

Operation::Operation(const Processes &processes, const Mesh &mesh, const Transfer &transfer,
                     int64_t device, int64_t firstTag)
    : processes(processes), mesh(mesh), transfer(transfer), device(device), firstTag(firstTag),
      width(byteWidth(transfer.dtype)) {
  const Collective &collective = transfer.collective;
  int64_t peers = collective.kind == CollectiveKind::Permute ? 1 : groupSize(collective.axes);
  pieceLength = std::max(kRoundBytes / peers, kSmallestPieceBytes) / width;
  phases = route::planPhases(mesh, collective, device);
}

void Operation::start(const std::byte *from, std::byte *to) {
  source = from;
  target = to;
  phase = round = 0;
}

/// The piece's offsets in the sender's tile and the receiver's, if it is one stretch.
std::optional<std::pair<int64_t, int64_t>> Operation::contiguousAt(const Piece &piece) const {
  auto offsets = route::contiguousAt(piece.message->common, piece.first, piece.count);
  return offsets ? std::optional(std::pair(offsets->first * width, offsets->second * width))
                 : offsets;
}

/// A piece for this device itself is only laid out.
void Operation::postSend(Piece &piece, const std::byte *from) {
  if (auto offsets = contiguousAt(piece)) {
    piece.data = from + offsets->first;
  } else {
    piece.staged = std::make_unique_for_overwrite<std::byte[]>(piece.count * width);
    piece.data = piece.staged.get();
    std::byte *next = piece.staged.get();
    piece.message->common.forEachStretch(
        piece.first, piece.count, [&](int64_t offset, int64_t, int64_t length) {
          next = std::copy_n(from + offset * width, length * width, next);
        });
  }
  if (int64_t peer = piece.message->peer; peer != device)
    piece.request = processes.network().send(
        holderOf(peer), tag(device, peer), {piece.data, static_cast<size_t>(piece.count * width)});
}

void Operation::postReceive(Piece &piece) {
  int64_t peer = piece.message->peer;
  if (peer == device)
    return postSend(piece, source);
  auto offsets = phases[phase].combines ? std::nullopt : contiguousAt(piece);
  if (!offsets) {
    piece.staged = std::make_unique_for_overwrite<std::byte[]>(piece.count * width);
    piece.data = piece.staged.get();
  }
  piece.request =
      processes.network().receive(holderOf(peer), tag(peer, device),
                                  {offsets ? target + offsets->second : piece.staged.get(),
                                   static_cast<size_t>(piece.count * width)});
}

/// False if the phase has nothing left.
bool Operation::postRound() {
  auto cut = [&](const std::vector<Message> &messages, std::deque<Piece> &pieces) {
    for (const Message &message : messages)
      if (int64_t done = round * pieceLength; done < message.count)
        pieces.push_back(
            {&message, message.first + done, std::min(pieceLength, message.count - done)});
  };
  cut(phases[phase].receives, receiving);
  cut(phases[phase].sends, sending);
  for (Piece &piece : receiving)
    postReceive(piece);
  for (Piece &piece : sending)
    postSend(piece, phases[phase].forwards ? target : source);
  return !receiving.empty() || !sending.empty();
}

void Operation::finishRound() {
  bool combines = phases[phase].combines;
  std::vector<const std::byte *> terms;
  for (const Piece &piece : receiving)
    terms.push_back(piece.data);
  for (const Piece &piece : receiving) {
    int64_t done = 0;
    if (piece.data)
      piece.message->common.forEachStretch(
          piece.first, piece.count, [&](int64_t, int64_t to, int64_t length) {
            if (combines)
              combine(transfer.dtype, transfer.collective.from.sharding.combiner, terms, done,
                      length, target + to * width);
            else
              std::memcpy(target + to * width, piece.data + done * width, length * width);
            done += length;
          });
    if (combines)
      break;
  }
  sending.clear();
  receiving.clear();
  ++round;
}

bool Operation::advance() {
  while (phase < phases.size()) {
    if (sending.empty() && receiving.empty() && !postRound()) {
      ++phase;
      round = 0;
      continue;
    }
    for (std::deque<Piece> *pieces : {&receiving, &sending})
      for (Piece &piece : *pieces) {
        if (piece.request && !processes.network().isDone(*piece.request))
          return false;
        piece.request.reset();
      }
    finishRound();
  }
  return true;
}

std::string Operation::describe() const {
  int64_t peer = device;
  for (const std::deque<Piece> *pieces : {&sending, &receiving})
    if (auto pending = std::ranges::find_if(
            *pieces, [](const Piece &piece) { return piece.request.has_value(); });
        pending != pieces->end())
      peer = pending->message->peer;
  return "device " + std::to_string(device) + " still waits for device " + std::to_string(peer) +
         " (process " + std::to_string(holderOf(peer)) + ") in " + transfer.describe(mesh);
}

} // namespace mw
