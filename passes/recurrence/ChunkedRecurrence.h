// A recurrence on one device, as matmuls on chunks of its tokens.
//
// Within a chunk, let G be the running sum of the decays, and S the state that it starts from. Then
//
//     U  = T (beta (V - exp(G) K S))       what each token writes; without the delta rule, V
//     O  = exp(G) Q S + (D * Q K') U       where D[i, j] = exp(G[i] - G[j]) for j <= i
//     S' = exp(G[last]) S + (exp(G[last] - G) K)' U
//
// T is the inverse of 1 + A, and A is the part of beta D * K K' below the diagonal (arXiv
// 2412.06464).
#pragma once

#include "passes/recurrence/Chunks.h"
#include "passes/recurrence/PrefixScan.h"

namespace mw {

/// The tensors with a length, shaped as `mw.recurrence` takes them, or their gradients. `delta` may
/// be null.
struct RecurrenceTokens {
  Value query, key, value, decay, delta;
};

/// States are "zde".
class ChunkedRecurrence {
public:
  ChunkedRecurrence(TensorBuilder &b, RecurrenceTokens tokens, Chunking most);

  /// The last state is A S + B for any first state S. This gives A, and the last state from
  /// `first`. A is "zdd" under the delta rule, and otherwise a factor "z".
  RunSummary summarise(Value first);
  /// The outputs, and the last state.
  std::pair<Value, Value> forward(Value first);

  /// The gradient of the first state alone.
  Value summariseBackward(Value ofOutputs, Value ofLast);
  /// The gradients of all tokens, and that of the first state.
  std::pair<RecurrenceTokens, Value> backward(Value first, Value ofOutputs, Value ofLast);

private:
  /// The loaded tensors of one span, and what follows from its decays.
  struct Span : RecurrenceTokens {
    Value number;
    /// exp(G) and exp(G[last] - G) are "nzi", exp(G[last]) is "nz", and D and T are "nzij".
    Value sinceStart, untilEnd, overChunk, between, inverse;
    /// exp(G[last] - G) K.
    Value fadedKeys;
  };
  /// What one chunk does with the state: exp(G) K S, U and S'.
  struct Step {
    Value recalled, written, next;
  };
  /// The same backwards: the gradient that U gets through S', that of V over beta, and that of S.
  struct StepBack {
    Value throughState, ofNovelty, ofState;
  };
  using SpanBody = function_ref<SmallVector<Value>(const Span &, ValueRange carries, SliceOf)>;

  SmallVector<Value> forEachSpan(ValueRange inits, bool reverse, SpanBody body);
  void addDecays(Span &span);
  Value invert(const Span &span);
  Step step(const Span &span, SliceOf chunk, Value state);
  Value dropNegligible(Value transition);
  SmallVector<Value> prependChunk(const Span &span, SliceOf chunk, ValueRange later);

  /// The gradient of the span's first state, and the stacks of: that of each chunk's last state,
  /// and the first two of `StepBack`.
  SmallVector<Value> sweepBack(const Span &span, Value ofOutputs, Value ofLast);
  /// The same for all but the state, from the stacks of each chunk's first state and of `recalled`.
  RecurrenceTokens gradientsOf(const Span &span, Value ofOutputs, Value states, Value recalled,
                               ValueRange back);

  /// Operands are rounded to the tokens' type, and sums stay wide.
  Value multiply(StringRef spec, Value lhs, Value rhs);
  Value pairProducts(Value lhs, Value rhs) { return multiply("nzix,nzjx->nzij", lhs, rhs); }
  /// `tensor` times `factors`, which have its leading dimensions.
  Value scale(Value tensor, Value factors);
  /// `pairs`, with 0 on and above the diagonal.
  Value belowDiagonal(Value pairs);
  Value narrow(Value tensor) { return b.convert(tensor, element); }

  /// exp of this is 0 in every type, and differences of its multiples are still exact enough.
  static constexpr double kLowestDecay = -1000;
  /// A factor under exp of this counts as 0 in f32. It would lead to subnormal numbers, on which
  /// some processors' matmuls are far slower.
  static constexpr double kNegligible = -60;

  TensorBuilder &b;
  RecurrenceTokens tokens;
  Chunks chunks;
  Type element, wide;
  /// T of every span, under the delta rule.
  Value inverses;
};

} // namespace mw
