// Arranges the operands as mw.attention wants them, and copies scalar code into its regions.
#include "passes/normalise/recognise/Rewrite.h"

#include "ir/Letters.h"
#include "passes/attention/Sinks.h"
#include "passes/normalise/recognise/Inequalities.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

namespace mw::recognise {
namespace {

/// The letters that make up each dimension of a tensor.
using Dimensions = ArrayRef<std::string>;

class Rewriter {
public:
  Rewriter(const Match &match, const ScalarGraph &graph)
      : match(match), graph(graph), builder(match.output.tensor.getDefiningOp()) {}
  Value run(const Masking &masking, bool withStatistics);

private:
  Value makeOperand(const View &view, Dimensions dimensions, Type element);
  Value keepNames(Value operand, Dimensions dimensions);
  Value arrange(const View &view, Dimensions dimensions);
  Value reshape(Value tensor, ArrayRef<int64_t> shape);

  void addScore(Value score);
  void addMask(Value sees);
  void fillRegion(Region &region, ArrayRef<Value> roots, Value scaledProduct = {});
  bool isReadFromTensor(Value scalar) const;
  size_t extraFor(Value scalar);
  Value positionAlong(char letter, TensorBuilder &inside) const;
  Value fixEmptyRows(EmptyRows emptyRows);

  int64_t sizeOf(StringRef letters) const {
    int64_t size = 1;
    for (char letter : letters)
      size *= graph.sizeOf(letter);
    return size;
  }
  Shape sizesOf(StringRef letters) const {
    Shape sizes;
    for (char letter : letters)
      sizes.push_back(graph.sizeOf(letter));
    return sizes;
  }

  const Match &match;
  const ScalarGraph &graph;
  TensorBuilder builder;
  AttentionOp attention;
  /// The scalar of the graph that each extra operand holds.
  SmallVector<Value> extras;
};

} // namespace

//===------------------------------------------------------------------------------------------===//
// Operands
//===------------------------------------------------------------------------------------------===//

/// Makes one reshape of two, where the first has just been built.
Value Rewriter::reshape(Value tensor, ArrayRef<int64_t> shape) {
  if (auto earlier = tensor.getDefiningOp<ReshapeOp>(); earlier && tensor.use_empty())
    tensor = earlier.getInput();
  return builder.reshape(tensor, shape);
}

/// `view` with these dimensions, repeated along the letters that it lacks.
Value Rewriter::arrange(const View &view, Dimensions dimensions) {
  std::string from = view.realLetters(), to = llvm::join(dimensions, "");

  Value tensor = reshape(view.tensor, sizesOf(from));
  tensor = from.size() == to.size() ? builder.transpose(tensor, placesIn(from, to))
                                    : builder.broadcast(tensor, sizesOf(to), placesIn(to, from));
  return reshape(tensor, llvm::map_to_vector(dimensions, [&](StringRef x) { return sizeOf(x); }));
}

/// Gives an operand the names of a constraint that is going away, if that has all its dimensions
/// but the last. Keys without a name are left free, since to replicate them would rule a ring out.
Value Rewriter::keepNames(Value operand, Dimensions dimensions) {
  for (const auto &[view, axes] : graph.getNames()) {
    std::vector<std::string> known = axes.strings(), names;
    for (const std::string &letters : dimensions.drop_back()) {
      if (letters.size() > 1 || (letters.size() == 1 && !view.has(letters[0])))
        break;
      names.push_back(letters.empty() ? "" : known[view.letters.find(letters[0])]);
    }
    names.emplace_back();
    if (names.size() == dimensions.size() &&
        (dimensions[1] != std::string{kKey} || !names[1].empty()))
      return builder.constrain(operand, names);
  }
  return operand;
}

Value Rewriter::makeOperand(const View &view, Dimensions dimensions, Type element) {
  return keepNames(builder.convert(arrange(view, dimensions), element), dimensions);
}

/// The narrowest float type that holds both.
static Type commonType(Type a, Type b) {
  if (a == b)
    return a;
  return a.isF64() ? a : getAccumulatorType(b);
}

//===------------------------------------------------------------------------------------------===//
// Regions
//===------------------------------------------------------------------------------------------===//

/// Leaves are read from tensors, and so is what the program computes from them without pairing
/// queries with keys: that is cheaper than to compute it again for each score.
bool Rewriter::isReadFromTensor(Value scalar) const {
  const View *origin = graph.originOf(scalar);
  SmallVector<Value> leaves = graph.elementsIn(scalar);
  if (!origin || leaves.empty() || llvm::is_contained(leaves, match.product))
    return false;
  return graph.sourceOf(scalar) || !origin->has(kKey) || match.queries.empty() ||
         !origin->has(match.queryLetter());
}

size_t Rewriter::extraFor(Value scalar) {
  if (const Value *found = llvm::find(extras, scalar); found != extras.end())
    return found - extras.begin();
  const View &view = *graph.originOf(scalar);
  // In the tensor's own order, so that it need not be transposed.
  std::array<std::string, 5> roles = match.scoreLetters();
  std::vector<std::string> dimensions;
  std::string names;
  for (char letter : view.realLetters())
    for (auto [role, name] : llvm::zip(roles, AttentionOp::kScoreLetters))
      if (llvm::is_contained(role, letter) && !llvm::is_contained(names, name)) {
        dimensions.push_back(role);
        names += name;
      }
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(attention);
  attention.addExtra(arrange(view, dimensions), names);
  extras.push_back(scalar);
  return extras.size() - 1;
}

Value Rewriter::positionAlong(char letter, TensorBuilder &inside) const {
  std::array<std::string, 5> roles = match.scoreLetters();
  auto *role = llvm::find_if(roles, [&](StringRef letters) { return letters.contains(letter); });
  Value position =
      inside.apply<PositionOp>(inside.getI64Type(), static_cast<ScoreDim>(role - roles.begin()));
  if (letter != role->back())
    position =
        inside.div(position, static_cast<double>(sizeOf(StringRef(*role).split(letter).second)));
  if (letter != role->front())
    position = inside.apply<arith::RemSIOp>(
        position, inside.constantLike(position, static_cast<double>(graph.sizeOf(letter))));
  return position;
}

/// Makes the score or dropout region yield its one root, or the mask region yield whether all roots
/// hold.
void Rewriter::fillRegion(Region &region, ArrayRef<Value> roots, Value scaledProduct) {
  Block &block = region.emplaceBlock();
  TensorBuilder inside = TensorBuilder(builder.getLoc(), builder.getContext());
  inside.setInsertionPointToEnd(&block);
  if (scaledProduct)
    block.addArgument(attention.getScoreType(), builder.getLoc());
  size_t firstExtra = block.getNumArguments();
  for (Value extra : attention.getExtras())
    block.addArgument(elementOf(extra), extra.getLoc());

  IRMapping copies;
  auto copy = [&](auto &self, Value scalar) -> Value {
    if (Value done = copies.lookupOrNull(scalar))
      return done;
    Value made;
    if (scalar == scaledProduct) {
      made = block.getArgument(0);
    } else if (std::optional<char> letter = graph.letterOf(scalar)) {
      made = positionAlong(*letter, inside);
    } else if (isReadFromTensor(scalar)) {
      made = block.getArgument(firstExtra + extraFor(scalar));
    } else {
      for (Value operand : scalar.getDefiningOp()->getOperands())
        self(self, operand);
      made = inside.clone(*scalar.getDefiningOp(), copies)->getResult(0);
    }
    copies.map(scalar, inside.convert(made, scalar.getType()));
    return copies.lookup(scalar);
  };
  Value result;
  for (Value root : roots)
    result = inside.both(result, copy(copy, root));
  YieldOp::create(inside, result.getType().isFloat()
                              ? inside.convert(result, attention.getScoreType())
                              : result);
}

/// Constant factors that are applied before anything else become the scale.
void Rewriter::addScore(Value score) {
  llvm::SetVector<Operation *> slice = sliceOf(score);
  Value scaled = match.product;
  double scale = match.queryScale * match.keyScale;
  while (scaled != score) {
    auto users = llvm::filter_to_vector(scaled.getUsers(),
                                        [&](Operation *user) { return slice.contains(user); });
    auto factor = users.size() == 1 ? splitFactor(users.front()) : std::nullopt;
    if (!factor)
      break;
    scaled = users.front()->getResult(0);
    scale *= factor->second;
  }
  attention.setScaleAttr(builder.getF64FloatAttr(scale));
  if (scaled != score)
    fillRegion(attention.getScore(), score, scaled);
}

void Rewriter::addMask(Value sees) {
  SmallVector<Value> conditions, pending{sees};
  while (!pending.empty()) {
    Value condition = pending.pop_back_val();
    if (auto both = condition.getDefiningOp<arith::AndIOp>(); both && !isReadFromTensor(both))
      pending.append({both.getRhs(), both.getLhs()});
    else if (isCausal(condition, match, graph))
      attention.setCausal(true);
    else if (!matchPattern(condition, m_One()))
      conditions.push_back(condition);
  }
  if (!conditions.empty())
    fillRegion(attention.getMask(), conditions);
}

//===------------------------------------------------------------------------------------------===//
// The result
//===------------------------------------------------------------------------------------------===//

Value Rewriter::fixEmptyRows(EmptyRows emptyRows) {
  Value output = attention.getResult();
  if (emptyRows == EmptyRows::Impossible)
    return output;
  Value instead;
  if (emptyRows == EmptyRows::NotANumber) {
    instead = builder.constantLike(output, NAN);
  } else {
    Value values = builder.convert(attention.getValue(), attention.getScoreType());
    Value mean = builder.div(builder.reduce(Reduction::Sum, values, {1}),
                             static_cast<double>(graph.sizeOf(kKey)));
    instead = builder.expand(builder.convert(mean, elementOf(output)), shapeOf(output), {1, 3});
  }
  Value empty = builder.equal(attention.getStatistics().back(), 0.0);
  return builder.select(builder.expand(empty, shapeOf(output), {4}), instead, output);
}

Value Rewriter::run(const Masking &masking, bool withStatistics) {
  Value old = match.output.tensor;
  Type element = commonType(commonType(elementOf(match.query.tensor), elementOf(match.key.tensor)),
                            elementOf(match.value.tensor));
  const auto [batch, heads, groups, queries, keys] = match.scoreLetters();
  Value query = makeOperand(match.query, {batch, queries, heads, groups, match.d}, element);
  Value key = makeOperand(match.key, {batch, keys, heads, match.d}, element);
  Value value = makeOperand(match.value, {batch, keys, heads, match.e}, element);
  attention = AttentionOp::create(builder, match.softmax->getLoc(), query, key, value,
                                  withStatistics || masking.emptyRows != EmptyRows::Impossible ||
                                      match.sink.tensor);
  addScore(masking.score);
  addMask(masking.sees);
  if (match.dropout)
    fillRegion(attention.getDropout(), match.dropout);

  std::string letters = batch + queries + heads + groups + match.e;
  Value output =
      match.sink.tensor
          ? applySinks(builder, attention, arrange(match.sink, {batch, queries, heads, groups}))
          : fixEmptyRows(masking.emptyRows);
  View result(builder.reshape(output, sizesOf(letters)), letters);
  std::vector<std::string> dimensions;
  for (char letter : match.output.letters)
    dimensions.push_back(letter == kUnit ? "" : std::string{letter});
  return builder.convert(arrange(result, dimensions), elementOf(old));
}

Value buildAttention(const Match &match, const Masking &masking, const ScalarGraph &graph,
                     bool withStatistics) {
  return Rewriter(match, graph).run(masking, withStatistics);
}

} // namespace mw::recognise
