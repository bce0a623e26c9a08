#include "frontends/nn/LanguageModel.h"

#include "frontends/nn/Matrix.h"

#include <cmath>

namespace mw {

/// The rows of a table, spelt as `letter` by "e", at the given indices.
static Value lookUp(ModelBuilder &b, StringRef path, const std::string &letter, Value indices) {
  ModelBuilder::Scope scope = b.enter(path);
  return Matrix(b, {.kind = MatrixKind::Embedding, .input = "e", .output = letter}).lookUp(indices);
}

Value Embedding::operator()(ModelBuilder &b) const {
  Value x = lookUp(b, tokens, "v", b.tokens.ids);
  if (!positions.empty())
    x = b.add(x, b.spread(lookUp(b, positions, "p", b.tokens.positions), shapeOf(x)));
  x = b.onStream(x);
  // As in transformers, the factor is rounded to the model's type.
  if (isScaled)
    x = b.mul(x, std::sqrt(static_cast<double>(b.sizes.width)));
  if (gain != 1)
    x = b.narrow(b.mul(b.widen(x), gain));
  if (!paddingToken)
    return x;
  Value isPadding = b.equal(b.tokens.ids, static_cast<double>(*paddingToken));
  isPadding = b.expand(isPadding, shapeOf(x), {2});
  return b.select(isPadding, b.apply<StopGradientOp>(x), x);
}

static Value projectToVocabulary(ModelBuilder &b, const LanguageModel &model, Value x) {
  const OutputHead &head = model.head;
  ModelBuilder::Scope owner = b.enter(head.isTied ? model.embedding.tokens : head.name);
  Matrix table(b, {.kind = head.isTied ? MatrixKind::Embedding : MatrixKind::Head,
                   .input = "e",
                   .output = "v"});
  b.locate(head.name);
  Value logits = b.tokens.cache ? table.multiply(b.reshape(x, {shapeOf(x).front(), b.sizes.width}),
                                                 "be", "bv", b.wideType())
                                : table.multiply(x, "ble", "blv");
  if (head.temperature != 1)
    logits = b.convert(b.div(b.widen(logits), head.temperature), elementOf(logits));
  if (!head.softCap)
    return logits;
  Value capped = b.mul(b.apply<math::TanhOp>(b.div(b.widen(logits), *head.softCap)), *head.softCap);
  return b.convert(capped, elementOf(logits));
}

Value LanguageModel::operator()(ModelBuilder &b) const {
  Value x = layers(b, b.dropout.apply(b, Dropout::Site::Embedding, embedding(b)));
  return projectToVocabulary(
      b, *this,
      finalNorm(b, b.tokens.cache && shapeOf(x)[1] > 1 ? b.onStream(lastToken(b, x)) : x));
}

} // namespace mw
