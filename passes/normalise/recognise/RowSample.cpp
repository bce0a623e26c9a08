#include "passes/normalise/recognise/RowSample.h"

#include "mlir/IR/Matchers.h"

namespace mw::recognise {

bool RowSample::isDrawn(Value scalar) const {
  return llvm::none_of(graph.elementsIn(scalar), [&](Value leaf) {
    return leaf == given || region.values.contains(graph.sourceOf(leaf)->tensor);
  });
}

double RowSample::draw(Value scalar, int key) {
  const View *origin = graph.originOf(scalar);
  double number = static_cast<double>(random() % 4096) / 2048 + 0.25;
  return leaves
      .try_emplace({scalar, origin && !origin->has(kKey) ? 0 : key},
                   scalar.getType().isInteger(1) ? double(number > 0.75) : number)
      .first->second;
}

double RowSample::reduce(ReduceOp op, const View &result, int key) {
  std::string letters = result.letters;
  int keys = 0;
  for (auto [dim, size] : llvm::enumerate(shapeOf(op.getInput()))) {
    if (!llvm::is_contained(op.getDims(), dim))
      continue;
    letters.insert(dim, 1, kKey);
    if (size > 1 && (++keys > 1 || size != graph.sizeOf(kKey) || result.has(kKey)))
      return NAN;
  }
  Value term = graph.trace({op.getInput(), letters});
  double total = at(term, keys > 0 ? 0 : key);
  for (int other = 1; keys > 0 && other < kKeys; ++other)
    total = op.getReduction() == Reduction::Sum   ? total + at(term, other)
            : op.getReduction() == Reduction::Max ? std::max(total, at(term, other))
                                                  : NAN;
  return total;
}

double RowSample::compute(Value scalar, int key) {
  if (std::optional<double> number = floatValue(scalar))
    return *number;
  if (APInt number; matchPattern(scalar, m_ConstantInt(&number)))
    return static_cast<double>(number.getLimitedValue());
  const View *source = graph.sourceOf(scalar);
  if (auto sum = source && !isDrawn(scalar) ? source->tensor.getDefiningOp<ReduceOp>() : nullptr)
    return leaves[{scalar, key}] = reduce(sum, *source, key);
  if (isDrawn(scalar) || scalar == given || (source && source->tensor == region.product.tensor))
    return draw(scalar, key);
  Operation *op = scalar.getDefiningOp();
  if (!op)
    return NAN;
  auto x = llvm::map_to_vector(op->getOperands(), [&](Value operand) { return at(operand, key); });
  return llvm::TypeSwitch<Operation *, double>(op)
      .Case([&](arith::AddFOp) { return x[0] + x[1]; })
      .Case([&](arith::SubFOp) { return x[0] - x[1]; })
      .Case([&](arith::MulFOp) { return x[0] * x[1]; })
      .Case([&](arith::DivFOp) { return x[0] / x[1]; })
      .Case([&](arith::NegFOp) { return -x[0]; })
      .Case<arith::MaximumFOp, arith::MaxNumFOp>([&](auto) { return std::max(x[0], x[1]); })
      .Case<arith::MinimumFOp, arith::MinNumFOp>([&](auto) { return std::min(x[0], x[1]); })
      .Case<arith::ExtFOp, arith::TruncFOp>([&](auto) { return x[0]; })
      .Case([&](arith::SelectOp) { return x[0] != 0 ? x[1] : x[2]; })
      .Case([&](arith::CmpFOp compare) {
        return double(
            arith::applyCmpPredicate(compare.getPredicate(), APFloat(x[0]), APFloat(x[1])));
      })
      .Case([&](math::ExpOp) { return std::exp(x[0]); })
      .Case([&](math::TanhOp) { return std::tanh(x[0]); })
      .Default(std::numeric_limits<double>::quiet_NaN());
}

double RowSample::at(Value scalar, int key) {
  for (const auto *values : {&leaves, &known})
    if (auto found = values->find({scalar, key}); found != values->end())
      return found->second;
  double value = compute(scalar, key);
  return known[{scalar, key}] = value;
}

double RowSample::slope(Value scalar, Value by, int key) {
  constexpr double kStep = 1e-5;
  at(scalar, key);
  double centre = at(by, key);
  auto valueAt = [&](double moved) {
    leaves[{by, key}] = moved;
    known.clear();
    return at(scalar, key);
  };
  double rise = valueAt(centre + kStep) - valueAt(centre - kStep);
  valueAt(centre);
  return rise / (2 * kStep);
}

} // namespace mw::recognise
