// One group's part in a transfer, as tasks over memory that all its members share.
#pragma once

#include "runtime/Executable.h"
#include "sharding/Exchange.h"

namespace mw {

/// Tasks go straight from the members' sources to their targets, with no buffer between. No two
/// write the same element, so they may run in any order and at once.
class GroupTransfer {
public:
  /// `members` are a `Mesh::group` over the collective's axes.
  GroupTransfer(const Mesh &mesh, const Transfer &transfer, std::span<const int64_t> members);

  /// Says where the tiles of the member at `place` in the group are.
  void attach(size_t place, const std::byte *source, std::byte *target) {
    sources[place] = source;
    targets[place] = target;
  }

  size_t memberCount() const { return sources.size(); }
  int64_t taskCount() const { return std::ssize(tasks); }
  /// What all tasks together read.
  int64_t bytes() const { return totalBytes; }

  void run(int64_t task) const;

private:
  void addTasks(Message message);

  CollectiveKind kind;
  Combiner combiner;
  DType dtype;
  /// For each member.
  std::vector<Tile> sourceTiles, targetTiles;
  std::vector<const std::byte *> sources;
  std::vector<std::byte *> targets;
  /// Their senders and receivers are places in the group.
  std::vector<Message> tasks;
  int64_t totalBytes = 0;
};

} // namespace mw
