#include "tests/cuda-simulator/Mailbox.h"

#include "Context.h"
#include "support/Stopwatch.h"

#include <algorithm>
#include <fstream>
#include <thread>

namespace simulator {

namespace fs = std::filesystem;

Mailbox::Mailbox(const std::string &name, int rank, int size)
    : stem(fs::path(sharedFolder()) / name), rank(rank), size(size) {}

fs::path Mailbox::nextFile(Lane lane, const Envelope &envelope) {
  fs::path file = stem;
  for (int64_t number : {int64_t{lane}, int64_t{envelope.isSend ? rank : envelope.peer},
                         int64_t{envelope.isSend ? envelope.peer : rank},
                         counts[lane][{envelope.isSend, envelope.peer}]++})
    file += "." + std::to_string(number);
  return file;
}

fs::path Mailbox::flag(const char *what, int whose) const {
  return stem.string() + "." + what + "." + std::to_string(whose);
}

bool Mailbox::takeReminder() const {
  std::error_code ignored;
  return fs::remove(flag("reminder", rank), ignored);
}

void Mailbox::abort() {
  state = ncclInternalError;
  std::ofstream{flag("aborted", rank)};
}

void Mailbox::fail(ncclResult_t result, const std::string &why) {
  if (state == ncclSuccess)
    state = refuse(result, "rank " + std::to_string(rank) +
                               "'s collectives do not match its peers': " + why);
}

bool Mailbox::await(Lane lane, int peer, const fs::path &file, bool toExist) {
  constexpr double kSecondsBetweenReminders = 0.02;
  for (mw::Stopwatch watch, reminded; state == ncclSuccess && fs::exists(file) != toExist;) {
    std::this_thread::sleep_for(
        std::chrono::duration<double>(std::clamp(watch.seconds() / 4, 5e-5, 5e-3)));
    if (reminded.seconds() < kSecondsBetweenReminders)
      continue;
    reminded.lap();
    if (fs::exists(flag("aborted", peer)) && fs::exists(file) != toExist)
      fail(ncclRemoteError, "a peer has left");
    else if (watch.seconds() > static_cast<double>(setting("SIMULATED_PATIENCE", 240)))
      fail(ncclInvalidUsage, toExist ? "nothing is sent" : "nothing is received");
    else if (lane == Stream)
      std::ofstream{flag("reminder", peer)};
  }
  return state == ncclSuccess;
}

void Mailbox::exchange(Lane lane, std::span<const Envelope> envelopes) {
  std::vector<std::pair<int, fs::path>> sent;
  for (const Envelope &each : envelopes) {
    if (!each.isSend || state != ncclSuccess)
      continue;
    fs::path file = sent.emplace_back(each.peer, nextFile(lane, each)).second,
             draft = file.string() + ".draft";
    std::ofstream(draft, std::ios::binary)
        .write(reinterpret_cast<const char *>(&each.purpose), sizeof(each.purpose))
        .write(reinterpret_cast<const char *>(each.data), each.bytes);
    fs::rename(draft, file);
  }
  for (const Envelope &each : envelopes) {
    if (each.isSend)
      continue;
    fs::path file = nextFile(lane, each);
    if (!await(lane, each.peer, file, true))
      continue;
    std::ifstream stream(file, std::ios::binary);
    int purpose = 0;
    stream.read(reinterpret_cast<char *>(&purpose), sizeof(purpose));
    if (fs::file_size(file) != sizeof(purpose) + each.bytes || purpose != each.purpose)
      fail(ncclInvalidUsage, "a message is of another size or kind");
    stream.read(reinterpret_cast<char *>(each.data), each.bytes);
    fs::remove(file);
  }
  for (const auto &[peer, file] : sent)
    await(lane, peer, file, false);
}

std::vector<Envelope> Mailbox::withAll(int purpose, std::byte *from, size_t stride, std::byte *to,
                                       size_t bytes) const {
  std::vector<Envelope> envelopes;
  for (int peer = 0; peer < size; ++peer) {
    envelopes.push_back({true, purpose, peer, from + peer * stride, bytes});
    envelopes.push_back({false, purpose, peer, to + peer * bytes, bytes});
  }
  return envelopes;
}

} // namespace simulator
