// Makes a model small, and keeps the uneven sizes that make it hard to shard.
#pragma once

#include "frontends/huggingface/Architecture.h"
#include "support/Shape.h"

namespace mw {

struct Shrinking {
  struct ShrunkSize {
    std::string name;
    int64_t real, shrunk;
  };

  /// The most shards that each logical axis may have. One that is absent is not sharded.
  std::map<std::string, int64_t> shards;
  /// Each size before and after shrinking.
  std::vector<ShrunkSize> sizes;
};

/// A block length that gives a shrunk model several blocks.
constexpr int64_t kShrunkBlock = 16;

/// The heads stay as they are, and the batch and the widths keep their remainders over their
/// shards. There is a layer of each kind, the length is ragged, a window is longer than a shard,
/// and the positions are the last that the real model reaches. `shape` is [batch, length].
void shrink(Architecture &model, Shape &shape, Shrinking &shrinking);

} // namespace mw
