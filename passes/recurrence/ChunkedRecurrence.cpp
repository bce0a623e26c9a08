// The forward pass, and what the backward pass shares with it.
#include "passes/recurrence/ChunkedRecurrence.h"

namespace mw {

ChunkedRecurrence::ChunkedRecurrence(TensorBuilder &b, RecurrenceTokens given, Chunking most)
    : b(b), tokens(given), chunks(b, shapeOf(given.decay), most), element(elementOf(given.value)),
      wide(getAccumulatorType(element)) {
  if (tokens.delta && chunks.size > 1)
    inverses = forEachSpan({}, /*reverse=*/false, [&](const Span &span, ValueRange, SliceOf) {
                 return SmallVector<Value>{narrow(invert(span))};
               }).front();
}

Value ChunkedRecurrence::multiply(StringRef spec, Value lhs, Value rhs) {
  lhs = narrow(lhs);
  return b.einsum(spec, lhs, narrow(rhs), wide);
}

Value ChunkedRecurrence::scale(Value tensor, Value factors) {
  Value spread = b.broadcast(factors, shapeOf(tensor), allDimsOf(factors));
  return b.mul(b.widen(tensor), spread);
}

Value ChunkedRecurrence::belowDiagonal(Value pairs) {
  Value row = b.iota(shapeOf(pairs), 2);
  return b.select(b.less(b.iota(shapeOf(pairs), 3), row), pairs, 0);
}

/// What a loop does not use of its span is erased later.
SmallVector<Value> ChunkedRecurrence::forEachSpan(ValueRange inits, bool reverse, SpanBody body) {
  using enum Chunks::Kind;
  Value numbers = b.iota(chunks.spans, 0);
  return buildLoop(b, chunks.spans, inits, reverse, [&](ValueRange carries, SliceOf sliceOf) {
    Value number = sliceOf(numbers);
    Span span{{chunks.load(tokens.query, Keys, number), chunks.load(tokens.key, Keys, number),
               chunks.load(tokens.value, Values, number),
               chunks.load(tokens.decay, Scalars, number)},
              number};
    if (tokens.delta)
      span.delta = b.convert(chunks.load(tokens.delta, Scalars, number), wide);
    if (inverses)
      span.inverse = sliceOf(inverses);
    addDecays(span);
    return body(span, carries, sliceOf);
  });
}

/// G is summed in f64, since small differences of it must survive a document's start.
void ChunkedRecurrence::addDecays(Span &span) {
  auto fade = [&](Value exponent) {
    exponent = b.convert(exponent, wide);
    Value factor = b.apply<math::ExpOp>(exponent);
    return wide.isF64()
               ? factor
               : b.select(b.less(exponent, kNegligible), b.constantLike(factor, 0), factor);
  };
  Value terms = b.convert(span.decay, b.getF64Type());
  terms = b.max(terms, b.constantLike(terms, kLowestDecay));
  Value sums = chunks.size > 1 ? CumsumOp::create(b, terms, 2) : terms;
  Shape shape = shapeOf(sums).vec();
  Value last = b.reshape(b.slice(sums, {0, 0, chunks.size - 1}, {shape[0], shape[1], 1}),
                         {shape[0], shape[1]});
  span.sinceStart = fade(sums);
  span.untilEnd = fade(b.sub(b.expand(last, shape, 2), sums));
  span.overChunk = fade(last);
  span.fadedKeys = narrow(scale(span.key, span.untilEnd));

  shape.push_back(chunks.size);
  Value later = b.expand(sums, shape, 3), row = b.iota(shape, 2);
  Value between = fade(b.sub(later, b.expand(sums, shape, 2)));
  span.between = b.select(b.lessEqual(b.iota(shape, 3), row), between, 0);
}

/// Inverts the diagonal blocks of 2, then of 4, and so on. With T the inverse of the smaller
/// blocks, and C what joins each pair of them, that of the larger is T - T C T. Powers of A would
/// be fewer matmuls, but they grow without bound when keys are alike.
Value ChunkedRecurrence::invert(const Span &span) {
  Value lower =
      belowDiagonal(scale(b.mul(pairProducts(span.key, span.key), span.between), span.delta));
  Value row = b.convert(b.iota(shapeOf(lower), 2), b.getI32Type());
  Value apart = b.apply<arith::XOrIOp>(row, b.convert(b.iota(shapeOf(lower), 3), b.getI32Type()));
  auto joining = [&](int64_t block) {
    Value level = b.apply<arith::AndIOp>(apart, b.constantLike(apart, static_cast<double>(-block)));
    return b.select(b.equal(level, static_cast<double>(block)), lower, 0);
  };
  auto times = [&](Value lhs, Value rhs) { return b.einsum("nzik,nzkj->nzij", lhs, rhs); };
  Value identity = b.convert(b.equal(apart, 0), wide), inverse = b.sub(identity, joining(1));
  for (int64_t block = 2; block < chunks.size; block *= 2)
    inverse = b.sub(inverse, times(inverse, times(joining(block), inverse)));
  return inverse;
}

ChunkedRecurrence::Step ChunkedRecurrence::step(const Span &span, SliceOf chunk, Value state) {
  Step done{.written = chunk(span.value)};
  if (span.delta) {
    done.recalled = scale(multiply("zid,zde->zie", chunk(span.key), state), chunk(span.sinceStart));
    done.written = scale(b.sub(b.widen(done.written), done.recalled), chunk(span.delta));
    if (span.inverse)
      done.written = multiply("zij,zje->zie", chunk(span.inverse), done.written);
    done.written = narrow(done.written);
  }
  Value kept = scale(state, chunk(span.overChunk));
  done.next = b.add(multiply("zid,zie->zde", chunk(span.fadedKeys), done.written), kept);
  return done;
}

/// A starts as the identity and fades from chunk to chunk, so it would pass through the subnormals.
Value ChunkedRecurrence::dropNegligible(Value transition) {
  if (wide.isF64())
    return transition;
  Value isNegligible = b.less(b.apply<math::AbsFOp>(transition), std::exp(kNegligible));
  return b.select(isNegligible, b.constantLike(transition, 0), transition);
}

/// Takes the transposed A and the B of all later chunks to those of this chunk and the later ones.
/// Going backwards, both follow from one product with A: how each token's write reaches the last
/// state. Going forwards would take a product with A and another with B.
SmallVector<Value> ChunkedRecurrence::prependChunk(const Span &span, SliceOf chunk,
                                                   ValueRange later) {
  Value keys = chunk(span.fadedKeys), transition = scale(later[0], chunk(span.overChunk));
  Value reach = span.delta ? multiply("zix,zxd->zid", keys, later[0]) : scale(keys, later[0]);
  if (span.inverse)
    reach = multiply("zij,zid->zjd", chunk(span.inverse), reach);
  if (span.delta) {
    reach = narrow(scale(reach, chunk(span.delta)));
    Value reading = scale(chunk(span.key), chunk(span.sinceStart));
    transition = b.sub(transition, multiply("zix,zid->zxd", reading, reach));
  }
  return {dropNegligible(transition),
          b.add(multiply("zid,zie->zde", reach, chunk(span.value)), later[1])};
}

RunSummary ChunkedRecurrence::summarise(Value first) {
  Shape square{shapeOf(first)[0], shapeOf(first)[1], shapeOf(first)[1]};
  Value row = b.iota(square, 1);
  Value identity = tokens.delta ? b.convert(b.equal(row, b.iota(square, 2)), wide)
                                : b.constant(typeOf(first).clone(square[0]), 1);
  auto prependSpan = [&](const Span &span, ValueRange after, SliceOf) {
    return buildLoop(
        b, chunks.inSpan, after, /*reverse=*/true,
        [&](ValueRange later, SliceOf chunk) { return prependChunk(span, chunk, later); });
  };
  SmallVector<Value> map =
      forEachSpan({identity, b.constantLike(first, 0)}, /*reverse=*/true, prependSpan);
  Value transition = tokens.delta ? b.swapDims(map[0], 1, 2) : map[0];
  Value kept =
      tokens.delta ? b.einsum("zdx,zxe->zde", transition, first) : scale(first, transition);
  return {transition, b.add(kept, map[1])};
}

std::pair<Value, Value> ChunkedRecurrence::forward(Value first) {
  SmallVector<Value> all =
      forEachSpan(first, /*reverse=*/false, [&](const Span &span, ValueRange before, SliceOf) {
        SmallVector<Value> swept = buildLoop(
            b, chunks.inSpan, before, /*reverse=*/false, [&](ValueRange state, SliceOf chunk) {
              // The old state is read first, so that the new one can take its place.
              Value read = scale(multiply("zid,zde->zie", chunk(span.query), state[0]),
                                 chunk(span.sinceStart));
              Step done = step(span, chunk, state[0]);
              return SmallVector<Value>{done.next, read, done.written};
            });
        Value weights = b.mul(pairProducts(span.query, span.key), span.between);
        Value outputs = b.add(
            multiply("nzij,nzje->nzie", weights, span.delta ? swept[2] : span.value), swept[1]);
        return SmallVector<Value>{swept[0], chunks.arrange(outputs, Chunks::Kind::Values, element)};
      });
  return {chunks.gatherSpans(all[1]), all[0]};
}

} // namespace mw
