// Makes a model small, and keeps the uneven sizes that make it hard to shard.
#pragma once

#include "frontends/nn/LanguageModel.h"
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
/// shards. Each loop over layers stays, the length is ragged, and a window is longer than a shard.
/// `shape` is [batch, length]. Returns the position of a row's first token, which is such that the
/// last is the last that the real model reaches.
int64_t shrink(LanguageModel &model, Shape &shape, Shrinking &shrinking);

} // namespace mw
