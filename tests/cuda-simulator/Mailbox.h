// Messages between the ranks of a simulated communicator. A message is a file, which its receiver
// removes; a send ends only then. So ranks may be threads or processes, and those that disagree
// about an operation are found out.
#pragma once

#include <nccl.h>

#include <atomic>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace simulator {

struct Envelope {
  bool isSend;
  /// Both ends must give the same.
  int purpose;
  int peer;
  std::byte *data;
  size_t bytes;
};

class Mailbox {
public:
  /// Hosts' threads meet apart from the streams' kernels.
  enum Lane : uint8_t { Host, Stream };

  /// `name` begins the names of its files.
  Mailbox(const std::string &name, int rank, int size);

  /// All at once. A failure is left in `state`.
  void exchange(Lane lane, std::span<const Envelope> envelopes);
  /// The messages that send the `bytes` at `from + peer * stride` to each peer, and concatenate in
  /// `to` what comes back.
  std::vector<Envelope> withAll(int purpose, std::byte *from, size_t stride, std::byte *to,
                                size_t bytes) const;

  /// Whether, since the last call, a peer has been waiting for this rank's stream.
  bool takeReminder() const;
  /// Ends its own waits, and those of its peers for it.
  void abort();

  const std::filesystem::path stem;
  const int rank, size;
  std::atomic<ncclResult_t> state = ncclSuccess;

private:
  std::filesystem::path nextFile(Lane lane, const Envelope &envelope);
  std::filesystem::path flag(const char *what, int whose) const;
  bool await(Lane lane, int peer, const std::filesystem::path &file, bool toExist);
  void fail(ncclResult_t result, const std::string &why);

  /// For each lane, how many messages it has sent to each peer, and received from each.
  std::map<std::pair<bool, int>, int64_t> counts[2];
};

} // namespace simulator
