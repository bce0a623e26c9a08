// Attention and RotaryEmbedding.
#include "frontends/onnx/ops/Translations.h"

namespace mw::onnx {

/// Between ONNX's [batch, head, length, d] and the dialect's [batch, length, head, d].
static Value swapHeads(TensorBuilder &b, Value x) {
  constexpr std::array<int64_t, 4> kSwap{0, 2, 1, 3};
  auto earlier = x.getDefiningOp<TransposeOp>();
  return earlier && earlier.getPermutation() == ArrayRef(kSwap) ? earlier.getInput()
                                                                : b.transpose(x, kSwap);
}

/// An input as [batch, length, head, d]. If it has rank 3, the attribute counts its heads.
static Value byHeads(NodeSite &n, size_t index, StringRef attribute) {
  Value x = n.floats(index);
  ArrayRef<int64_t> shape = shapeOf(x);
  n.require(shape.size() == 3 || shape.size() == 4, "its inputs must have rank 3 or 4");
  int64_t heads = n.integer(attribute, shape.size() == 4 ? std::optional(0) : std::nullopt);
  if (shape.size() == 4)
    return swapHeads(n.b, x);
  n.require(heads > 0 && shape[2] % heads == 0,
            "its " + attribute + " must divide " + Twine(shape[2]));
  return reshape(n.b, x, {shape[0], shape[1], heads, shape[2] / heads});
}

/// Undoes `byHeads` for a tensor like the first input.
static Value likeInput(NodeSite &n, Value x) {
  ArrayRef<int64_t> shape = shapeOf(x);
  return rankOf(n.input(0)) == 4 ? swapHeads(n.b, x)
                                 : n.b.reshape(x, {shape[0], shape[1], shape[2] * shape[3]});
}

namespace {

class AttentionNode {
public:
  explicit AttentionNode(NodeSite &n);
  Value attend();
  /// The fourth output: [batch, head, query, key].
  Value scores(int64_t mode);

private:
  enum Inputs : uint8_t { Query, Key, Values, Mask, PastKey, PastValue, Lengths };

  Value withPast(size_t input, size_t past);
  void readMask();
  bool isBiased() const { return mask && elementOf(mask).isFloat(); }
  Value sees(Value query, Value key, Value maskElement, Value length, bool withCausal);

  NodeSite &n;
  TensorBuilder &b;
  Value q, k, v, mask, lengths;
  /// Of the scores, as [batch, head, group, query, key], and which of these the mask has.
  Shape shape, maskDims;
  double scale, softcap;
  bool causal;
  int64_t left, right, offset = 0;
};

} // namespace

AttentionNode::AttentionNode(NodeSite &n)
    : n(n), b(n.b), q(byHeads(n, Query, "q_num_heads")), k(withPast(Key, PastKey)),
      v(withPast(Values, PastValue)),
      scale(n.real("scale", 1 / std::sqrt(double(shapeOf(q).back())))),
      softcap(n.real("softcap", 0)), causal(n.flag("is_causal")),
      left(n.integer("left_window_size", -1)), right(n.integer("right_window_size", -1)) {
  n.require(n.has(PastKey) == n.has(PastValue),
            "it needs both past_key and past_value, or neither");
  n.require(!n.has(PastKey) || !n.has(Lengths), "it cannot have both a past and nonpad_kv_seqlen");
  n.require(left >= -1 && right >= -1, "a window's size must be -1, or from 0 on");
  ArrayRef<int64_t> queries = shapeOf(q), keys = shapeOf(k);
  if (queries[0] != keys[0] || queries[2] % keys[2] != 0 || queries[3] != keys[3] ||
      keys.drop_back() != shapeOf(v).drop_back())
    n.refuse("its queries, keys and values do not fit: by heads, they have the shapes " +
             formatShape(queries) + ", " + formatShape(keys) + " and " + formatShape(shapeOf(v)));
  shape = {keys[0], keys[2], queries[2] / keys[2], queries[1], keys[1]};

  Type element = elementOf(q) == elementOf(v) ? elementOf(q) : getAccumulatorType(elementOf(q));
  if (elementOf(v).isF64() || n.elementType("softmax_precision", 1).isF64())
    element = b.getF64Type();
  for (Value *operand : {&q, &k, &v})
    *operand = b.convert(*operand, element);
  if (n.has(PastKey))
    offset = shapeOf(n.any(PastKey))[2];
  if (n.has(Lengths))
    lengths = n.broadcast(b.convert(n.indices(Lengths), b.getI64Type()), shape[0]);
  if (n.has(Mask))
    readMask();
}

Value AttentionNode::withPast(size_t input, size_t past) {
  Value present = swapHeads(b, byHeads(n, input, "kv_num_heads"));
  if (n.has(past)) {
    n.require(rankOf(n.any(past)) == 4, "its past must have rank 4");
    present = concatenate(n, {n.any(past), present}, 2);
  }
  n.give(input, present);
  return swapHeads(b, present);
}

/// Leaves out the dimensions along which the mask is repeated. Keys beyond its end are masked.
void AttentionNode::readMask() {
  mask = n.input(Mask);
  if (!elementOf(mask).isInteger(1))
    mask = b.convert(mask, getAccumulatorType(elementOf(q)));
  Shape given = shapeOf(mask).vec();
  if (!given.empty() && given.back() < shape[4]) {
    given.back() = shape[4];
    mask = b.pad(mask, Shape(given.size()), given, isBiased() ? -HUGE_VAL : 0);
  }
  n.broadcast(mask, {shape[0], shape[1] * shape[2], shape[3], shape[4]});
  given.insert(given.begin(), 4 - given.size(), 1);
  given.insert(given.begin() + 1, given[1]);
  Shape sizes;
  for (int64_t dim : dimRange(0, shape.size())) {
    if (given[dim] > 1 || dim == 4) {
      maskDims.push_back(dim);
      sizes.push_back(given[dim] > 1 ? shape[dim] : 1);
    }
  }
  mask = b.reshape(mask, sizes);
  sizes.back() = shape[4];
  mask = n.broadcast(mask, sizes);
}

/// On scalars or on tensors. Null if every query sees every key.
Value AttentionNode::sees(Value query, Value key, Value maskElement, Value length,
                          bool withCausal) {
  Value all;
  Value at = length ? b.add(b.add(query, length), double(-shape[3])) : b.add(query, double(offset));
  auto reach = [](int64_t size) { return double(std::min(size, 2 * kMaxDimension)); };
  if (withCausal)
    all = b.lessEqual(key, at);
  if (left >= 0)
    all = b.both(all, b.lessEqual(at, b.add(key, reach(left))));
  if (right >= 0)
    all = b.both(all, b.lessEqual(key, b.add(at, reach(right))));
  if (length)
    all = b.both(all, b.less(key, length));
  if (isBiased())
    maskElement = b.apply<arith::CmpFOp>(arith::CmpFPredicate::UNE, maskElement,
                                         b.constantLike(maskElement, -HUGE_VAL));
  return b.both(all, maskElement);
}

Value AttentionNode::attend() {
  auto op = AttentionOp::create(b, q, k, v);
  op.setScaleAttr(b.getF64FloatAttr(scale));
  if (softcap > 0)
    op.setSoftcapAttr(b.getF64FloatAttr(softcap));
  // The op's own clause aligns the queries with the last keys.
  op.setCausal(causal && !lengths && offset == shape[4] - shape[3]);
  if (isBiased())
    op.getScore().emplaceBlock().addArgument(op.getScoreType(), b.getLoc());
  if (mask || lengths || causal != op.getCausal() || left >= 0 || right >= 0)
    op.getMask().emplaceBlock();
  if (mask) {
    std::string letters;
    for (int64_t dim : maskDims)
      letters += AttentionOp::kScoreLetters[dim];
    op.addExtra(mask, letters);
  }
  if (lengths)
    op.addExtra(lengths, "b");

  for (Block &block : op.getScore()) {
    b.setInsertionPointToEnd(&block);
    YieldOp::create(b, b.add(block.getArgument(0), block.getArgument(1)));
  }
  for (Block &block : op.getMask()) {
    b.setInsertionPointToEnd(&block);
    Value query = PositionOp::create(b, ScoreDim::Query),
          key = PositionOp::create(b, ScoreDim::Key);
    YieldOp::create(b, sees(query, key, mask ? block.getArgument(0) : Value(),
                            lengths ? block.getArguments().back() : Value(),
                            causal != op.getCausal()));
  }
  b.setInsertionPointAfter(op);
  return likeInput(n, b.convert(op.getResult(), elementOf(n.input(Query))));
}

Value AttentionNode::scores(int64_t mode) {
  Value grouped = b.reshape(q, {shape[0], shape[3], shape[1], shape[2], shapeOf(q).back()});
  Value s =
      b.mul(b.einsum("bqhgd,bkhd->bhgqk", grouped, k, getAccumulatorType(elementOf(q))), scale);
  if (mode >= 1 && softcap > 0)
    s = b.mul(b.apply<math::TanhOp>(b.div(s, softcap)), softcap);
  if (mode >= 2) {
    Value spread = mask ? b.broadcast(mask, shape, maskDims) : Value();
    Value seen = sees(b.iota(shape, 3), b.iota(shape, 4), spread,
                      lengths ? b.broadcast(lengths, shape, 0L) : Value(), causal);
    s = isBiased() ? b.add(s, spread) : s;
    s = seen ? b.select(seen, s, -HUGE_VAL) : s;
    s = mode == 3 ? SoftmaxOp::create(b, s, 4) : s;
    if (mode == 3 && seen)
      s = b.select(b.expand(b.reduce(Reduction::Max, seen, 4), shape, 4), s, 0);
  }
  return b.reshape(b.convert(s, elementOf(n.input(Query))),
                   {shape[0], shape[1] * shape[2], shape[3], shape[4]});
}

static Value attention(NodeSite &n) {
  AttentionNode node(n);
  int64_t mode = n.integer("qk_matmul_output_mode", 0);
  n.require(mode >= 0 && mode <= 3, "its qk_matmul_output_mode must be from 0 to 3");
  if (n.wants(3))
    n.give(3, node.scores(mode));
  return node.attend();
}

/// The pair (x, y) becomes (x, y) cos + (-y, x) sin.
static Value rotaryEmbedding(NodeSite &n) {
  TensorBuilder &b = n.b;
  Value x = byHeads(n, 0, "num_heads");
  Shape shape = shapeOf(x).vec();
  int64_t size = shape[3], rotated = n.integer("rotary_embedding_dim", 0);
  rotated = rotated == 0 ? size : rotated;
  n.require(rotated > 0 && rotated <= size && rotated % 2 == 0,
            "it must rotate an even part of a head");
  int64_t side = n.flag("interleaved") ? 4 : 3, pair = 7 - side;
  Shape paired{shape[0], shape[1], shape[2], 2, 2};
  paired[pair] = rotated / 2;

  auto phases = [&](size_t index) {
    Value cache = n.floats(index);
    if (n.has(3)) {
      n.require(rankOf(cache) == 2 && rankOf(n.indices(3)) == 2,
                "its position_ids and its caches must be matrices");
      cache = b.gather("pd,bl->bld", cache, n.input(3));
    }
    return b.broadcast(n.broadcast(cache, {shape[0], shape[1], rotated / 2}), paired, {0, 1, pair});
  };
  Value pairs = b.reshape(b.sliceAlong(x, 3, 0, rotated), paired);
  Value other = ReverseOp::create(b, pairs, side);
  Value orthogonal = b.select(b.equal(b.iota(paired, side), 0), b.negate(other), other);
  Value cosines = b.mul(pairs, phases(1));
  shape[3] = rotated;
  Value y = b.reshape(b.add(cosines, b.mul(orthogonal, phases(2))), shape);
  return likeInput(n, concatenate(n, {y, b.sliceAlong(x, 3, rotated, size - rotated)}, 3));
}

Translations attentionOps() {
  return {{"Attention", attention}, {"RotaryEmbedding", rotaryEmbedding}};
}

} // namespace mw::onnx
