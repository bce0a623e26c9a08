// The backward pass. One loop recomputes the state before each chunk, and another goes back through
// the chunks.
#include "passes/recurrence/ChunkedRecurrence.h"

namespace mw {

SmallVector<Value> ChunkedRecurrence::sweepBack(const Span &span, Value ofOutputs, Value ofLast) {
  Value weights = b.mul(pairProducts(span.query, span.key), span.between);
  Value throughOutputs = multiply("nzij,nzie->nzje", weights, ofOutputs);
  Value fadedQueries = narrow(scale(span.query, span.sinceStart)), readingKeys;
  if (span.delta)
    readingKeys = narrow(scale(span.key, b.mul(span.sinceStart, span.delta)));

  return buildLoop(
      b, chunks.inSpan, ofLast, /*reverse=*/true, [&](ValueRange ofNext, SliceOf chunk) {
        StepBack back{.throughState = multiply("zid,zde->zie", chunk(span.fadedKeys), ofNext[0])};
        back.ofNovelty = b.add(back.throughState, chunk(throughOutputs));
        if (span.inverse)
          back.ofNovelty = multiply("zij,zie->zje", chunk(span.inverse), back.ofNovelty);
        Value kept = scale(ofNext[0], chunk(span.overChunk));
        back.ofState = b.add(multiply("zid,zie->zde", chunk(fadedQueries), chunk(ofOutputs)), kept);
        if (span.delta)
          back.ofState =
              b.sub(back.ofState, multiply("zid,zie->zde", chunk(readingKeys), back.ofNovelty));
        return SmallVector<Value>{back.ofState, narrow(ofNext[0]), back.throughState,
                                  back.ofNovelty};
      });
}

Value ChunkedRecurrence::summariseBackward(Value ofOutputs, Value ofLast) {
  return forEachSpan(ofLast, /*reverse=*/true,
                     [&](const Span &span, ValueRange ofNext, SliceOf) {
                       Value loaded = chunks.load(ofOutputs, Chunks::Kind::Values, span.number);
                       return SmallVector<Value>{sweepBack(span, loaded, ofNext[0]).front()};
                     })
      .front();
}

RecurrenceTokens ChunkedRecurrence::gradientsOf(const Span &span, Value ofOutputs, Value states,
                                                Value recalled, ValueRange back) {
  auto dot = [&](Value lhs, Value rhs, ArrayRef<int64_t> dims = 3) {
    lhs = b.widen(lhs);
    return b.reduce(Reduction::Sum, b.mul(lhs, b.widen(rhs)), dims);
  };
  auto timesState = [&](Value rows, Value state) {
    return multiply("nzie,nzde->nzid", rows, state);
  };
  Value ofNext = back[0], throughState = back[1], ofNovelty = back[2];
  Value novelty = span.delta ? b.sub(b.widen(span.value), recalled) : Value(), written = span.value;
  if (span.delta)
    written = scale(novelty, span.delta);
  if (span.inverse)
    written = multiply("nzij,nzje->nzie", span.inverse, written);

  // Through the outputs, and through the next state.
  RecurrenceTokens of{.value = ofNovelty};
  Value ofScores = b.mul(pairProducts(ofOutputs, written), span.between);
  Value ofRead = scale(timesState(ofOutputs, states), span.sinceStart);
  of.query = b.add(multiply("nzij,nzjd->nzid", ofScores, span.key), ofRead);
  of.key = scale(timesState(written, ofNext), span.untilEnd);
  of.key = b.add(multiply("nzij,nzid->nzjd", ofScores, span.query), of.key);
  // The gradients of the exponents of D and of exp(G).
  Value ofBetween = belowDiagonal(b.mul(pairProducts(span.query, span.key), ofScores));
  Value ofSinceStart = dot(ofRead, span.query);

  if (span.delta) {
    of.value = scale(ofNovelty, span.delta);
    Value ofLower = belowDiagonal(b.mul(pairProducts(ofNovelty, written), span.between));
    Value terms = b.mul(pairProducts(span.key, span.key), ofLower),
          ofPairs = scale(ofLower, span.delta);
    of.delta = b.sub(dot(ofNovelty, novelty), b.reduce(Reduction::Sum, terms, 3));
    ofBetween = b.sub(ofBetween, scale(terms, span.delta));
    ofSinceStart = b.sub(ofSinceStart, b.mul(dot(ofNovelty, recalled), span.delta));
    of.key =
        b.sub(of.key, scale(timesState(ofNovelty, states), b.mul(span.sinceStart, span.delta)));
    of.key = b.sub(
        of.key, multiply("nzij,nzjd->nzid", b.add(ofPairs, b.swapDims(ofPairs, 2, 3)), span.key));
  }

  // A token's decay is in exp(G) from that token on, in exp(G[last] - G) before it, and in
  // exp(G[last]).
  Value fromRows = b.add(ofSinceStart, b.reduce(Reduction::Sum, ofBetween, 3));
  Value ofSums = b.sub(fromRows, b.reduce(Reduction::Sum, ofBetween, 2));
  Value later = b.reverse(CumsumOp::create(b, b.reverse(ofSums, 2), 2), 2);
  Value earlier =
      CumsumOp::create(b, b.pad(dot(throughState, written), {0, 0, 1}, shapeOf(later), 0), 2);
  Value whole = b.expand(b.mul(dot(states, ofNext, {2, 3}), span.overChunk), shapeOf(later), 2);
  Value restarts = b.less(b.convert(span.decay, wide), kLowestDecay);
  of.decay = b.select(restarts, b.constantLike(later, 0), b.add(b.add(later, earlier), whole));
  return of;
}

std::pair<RecurrenceTokens, Value> ChunkedRecurrence::backward(Value first, Value ofOutputs,
                                                               Value ofLast) {
  using enum Chunks::Kind;
  SmallVector<Value> recomputed =
      forEachSpan(first, /*reverse=*/false, [&](const Span &span, ValueRange before, SliceOf) {
        return buildLoop(b, chunks.inSpan, before, /*reverse=*/false,
                         [&](ValueRange state, SliceOf chunk) {
                           Value kept = narrow(state[0]);
                           Step done = step(span, chunk, state[0]);
                           return span.delta ? SmallVector<Value>{done.next, kept, done.recalled}
                                             : SmallVector<Value>{done.next, kept};
                         });
      });

  SmallVector<Value> all = forEachSpan(
      ofLast, /*reverse=*/true, [&](const Span &span, ValueRange ofNext, SliceOf sliceOf) {
        Value loaded = chunks.load(ofOutputs, Values, span.number);
        SmallVector<Value> back = sweepBack(span, loaded, ofNext[0]);
        Value states = sliceOf(recomputed[1]),
              recalled = span.delta ? sliceOf(recomputed[2]) : Value();
        RecurrenceTokens of =
            gradientsOf(span, loaded, states, recalled, ArrayRef(back).drop_front());
        SmallVector<Value> results{back[0], chunks.arrange(of.query, Keys, element),
                                   chunks.arrange(of.key, Keys, element),
                                   chunks.arrange(of.value, Values, element),
                                   chunks.arrange(of.decay, Scalars, elementOf(tokens.decay))};
        if (of.delta)
          results.push_back(chunks.arrange(of.delta, Scalars, elementOf(tokens.delta)));
        return results;
      });
  for (Value &stack : llvm::drop_begin(all))
    stack = chunks.gatherSpans(stack);
  return {{all[1], all[2], all[3], all[4], tokens.delta ? all[5] : Value()}, all[0]};
}

} // namespace mw
