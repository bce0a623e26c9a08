#include "passes/recurrence/Chunks.h"

#include "ir/Letters.h"

namespace mw {

static SmallVector<Value> buildOneIteration(TensorBuilder &b, ValueRange inits, LoopBody body) {
  SmallVector<Value> results =
      body(inits, [&](Value stack) { return b.reshape(stack, shapeOf(stack).drop_front()); });
  for (Value &stacked : llvm::drop_begin(results, inits.size())) {
    Shape shape{1};
    llvm::append_range(shape, shapeOf(stacked));
    stacked = b.reshape(stacked, shape);
  }
  return results;
}

SmallVector<Value> buildLoop(TensorBuilder &b, int64_t count, ValueRange inits, bool reverse,
                             LoopBody body) {
  if (count == 1)
    return buildOneIteration(b, inits, body);
  auto loop = ScanOp::create(b, count, inits, ValueRange(), TypeRange(), reverse);
  DenseMap<Value, Value> slices;
  auto sliceOf = [&](Value stack) {
    Value &slice = slices[stack];
    if (!slice) {
      loop.getSlicedMutable().append(stack);
      slice = loop.getBody()->addArgument(ScanOp::sliceType(stack.getType()), stack.getLoc());
    }
    return slice;
  };
  b.setInsertionPointToEnd(loop.getBody());
  SmallVector<Value> carries(loop.getCarries()), yielded = body(carries, sliceOf);
  YieldOp::create(b, ArrayRef(yielded).take_front(inits.size()));
  loop = loop.withStacked(ArrayRef(yielded).drop_front(inits.size()));
  b.setInsertionPointAfter(loop);
  return loop.getResults();
}

Chunks::Chunks(TensorBuilder &b, ArrayRef<int64_t> tokens, Chunking most)
    : batch(tokens[0]), length(tokens[1]), heads(tokens[2]), groups(tokens[3]),
      size(std::min(length, most.chunk)),
      spans(ceilDiv(ceilDiv(length, size), std::max<int64_t>(most.span / (size * batch), 1))),
      inSpan(ceilDiv(length, size * spans)), b(b) {}

Value Chunks::load(Value tensor, Kind kind, Value span) const {
  Shape tokens{inSpan, size};
  Value chunk =
      b.add(b.mul(b.broadcast(span, tokens, {}), static_cast<double>(inSpan)), b.iota(tokens, 0));
  Value indices = b.add(b.mul(chunk, static_cast<double>(size)), b.iota(tokens, 1));
  std::string group = kind == Kind::Keys ? "" : "g", last = kind == Kind::Scalars ? "" : "x";
  Value loaded =
      b.gather(spell("blh" + group + last, "ni", "nbh" + group + "i" + last), tensor, indices);

  Shape shape{inSpan, batch, heads, groups, size}, merged{inSpan, batch * heads * groups, size};
  if (kind != Kind::Scalars)
    merged.push_back(shape.emplace_back(shapeOf(tensor).back()));
  if (kind == Kind::Keys)
    loaded = b.expand(loaded, shape, 3);
  if (spans * inSpan * size > length)
    loaded = b.select(b.less(b.broadcast(indices, shape, {0, 4}), static_cast<double>(length)),
                      loaded, 0);
  return b.reshape(loaded, merged);
}

Value Chunks::arrange(Value loaded, Kind kind, Type element) const {
  Shape shape{inSpan, batch, heads, groups, size}, order{0, 4, 1, 2, 3};
  if (kind != Kind::Scalars) {
    shape.push_back(shapeOf(loaded).back());
    order.push_back(5);
  }
  Value arranged = b.transpose(b.reshape(loaded, shape), order);
  return b.convert(kind == Kind::Keys ? b.reduce(Reduction::Sum, arranged, 4) : arranged, element);
}

Value Chunks::gatherSpans(Value stack) const {
  Shape shape = shapeOf(stack).drop_front(2).vec();
  shape[0] = spans * inSpan * size;
  Value all = b.swapDims(b.reshape(stack, shape), 0, 1);
  shape = shapeOf(all).vec();
  shape[1] = length;
  return b.slice(all, Shape(shape.size()), shape);
}

} // namespace mw
