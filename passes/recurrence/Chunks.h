// The loops in which a recurrence runs. Its tokens go in *chunks*, within which all is matmuls. A
// *span* is some chunks that are prepared together, so that only the passing of the state takes one
// chunk at a time.
//
// Letters: n counts a span's chunks; z the sequences, which are all rows, heads and groups; i and j
// a chunk's tokens.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

/// Gives the current iteration's slice of a tensor from outside the loop.
using SliceOf = function_ref<Value(Value)>;
using LoopBody = function_ref<SmallVector<Value>(ValueRange carries, SliceOf sliceOf)>;

/// A counted loop whose body yields its carries, and then what is to be stacked. One iteration
/// needs no loop.
SmallVector<Value> buildLoop(TensorBuilder &b, int64_t count, ValueRange inits, bool reverse,
                             LoopBody body);

/// The most tokens in a chunk, and in a span.
struct Chunking {
  int64_t chunk, span;

  /// A span's tensors should stay in a CPU's caches.
  static Chunking forCaches() { return {32, 32}; }
  /// An accelerator wants few launches.
  static Chunking forAccelerators() { return {64, 8192}; }
};

class Chunks {
public:
  /// `tokens` is [batch, length, head, group].
  Chunks(TensorBuilder &b, ArrayRef<int64_t> tokens, Chunking most);

  /// The letters of what a tensor has after its batch, length and head.
  enum class Kind : uint8_t { Keys, Values, Scalars };

  /// One span of `tensor`, as "nzi" and then its last dimension unless it has scalars. Keys are
  /// repeated for each group, and tokens beyond the length are 0.
  Value load(Value tensor, Kind kind, Value span) const;
  /// Puts such a span in the order in which it is stacked, and sums keys over their groups.
  Value arrange(Value loaded, Kind kind, Type element) const;
  /// The whole tensor, from the stack of its arranged spans.
  Value gatherSpans(Value stack) const;

  const int64_t batch, length, heads, groups;
  /// The tokens of a chunk, the number of spans, and the chunks of a span.
  const int64_t size, spans, inSpan;

private:
  TensorBuilder &b;
};

} // namespace mw
