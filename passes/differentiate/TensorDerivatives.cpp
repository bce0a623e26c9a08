#include "ir/Letters.h"
#include "passes/differentiate/Derivatives.h"

namespace mw {
namespace {

/// The cotangent of an op's first operand. The other operands of these ops are indices.
struct Transposer {
  BackwardPass &backwardPass;
  Value input, dy;
  TensorBuilder &b = backwardPass.b;

  /// `dy` in the type in which sums of it are taken.
  Value wide() const { return b.convert(dy, getAccumulatorType(elementOf(dy))); }

  Value operator()(ConstrainOp op) const {
    return ConstrainOp::create(b, dy.getType(), dy, op.getAxesAttr(), op.getShardingAttr());
  }

  Value operator()(ReshapeOp) const { return b.reshape(dy, shapeOf(input)); }

  Value operator()(ReverseOp op) const {
    return ReverseOp::create(b, dy.getType(), dy, op.getDims());
  }

  Value operator()(TransposeOp op) const {
    SmallVector<int64_t> inverse(rankOf(dy));
    for (auto [dim, source] : llvm::enumerate(op.getPermutation()))
      inverse[source] = static_cast<int64_t>(dim);
    return b.transpose(dy, inverse);
  }

  Value operator()(SliceOp op) const { return b.pad(dy, op.getOffsets(), shapeOf(input), 0); }

  Value operator()(PadOp op) const {
    return b.pad(dy, llvm::map_to_vector(op.getOffsets(), std::negate()), shapeOf(input), 0);
  }

  Value operator()(CumsumOp op) const {
    auto reversed = [&](Value tensor) -> Value {
      return ReverseOp::create(b, tensor.getType(), tensor, ArrayRef(op.getDimAttr().getInt()));
    };
    return reversed(CumsumOp::create(b, reversed(dy), op.getDim()));
  }

  Value operator()(BroadcastOp op) const {
    // The result's dimensions that the input really has, in the input's order.
    SmallVector<int64_t> own;
    for (auto [dim, size] : llvm::zip(op.getDims(), shapeOf(input)))
      if (size > 1)
        own.push_back(dim);
    auto repeated = llvm::filter_to_vector(llvm::seq(typeOf(dy).getRank()), [&](int64_t dim) {
      return !llvm::is_contained(own, dim);
    });
    Value summand = b.convert(dy, backwardPass.activity.cotangentElement(input));
    Value sum = repeated.empty() ? summand : b.reduce(Reduction::Sum, summand, repeated);
    auto order = llvm::map_to_vector(own, [&](int64_t dim) -> int64_t {
      return llvm::count_if(own, [&](int64_t other) { return other < dim; });
    });
    return b.reshape(b.transpose(sum, order), shapeOf(input));
  }

  /// The elements that reach a maximum or a minimum share its cotangent equally.
  Value operator()(ReduceOp op) const {
    auto spread = [&](Value value) { return b.expand(value, shapeOf(input), op.getDims()); };
    if (op.getReduction() == Reduction::Sum)
      return spread(dy);
    auto reaches = [&] {
      return b.equal(backwardPass.primal(input), spread(backwardPass.primal(op)));
    };
    Value total = wide();
    Value count = b.reduce(Reduction::Sum, b.convert(reaches(), elementOf(total)), op.getDims());
    return b.select(reaches(), spread(b.div(total, count)), 0);
  }

  Value operator()(GatherOp op) const {
    auto [table, indices, result] = op.getSubscripts();
    Value places = backwardPass.primal(op.getIndices());
    ArrayRef<int64_t> shape = shapeOf(input);
    if (llvm::any_of(indices, [&](char letter) { return !table.contains(letter); }))
      return scatter(spell(result, indices, table), wide(), places, shape);

    // No two lookups can meet, so this is elementwise, and can fuse.
    size_t dim = op.getIndexedDim();
    places = b.clamp(b.convert(places, b.getI64Type()), 0, static_cast<double>(shape[dim] - 1));
    Value hit = b.equal(b.iota(shape, dim), b.broadcast(places, shape, placesIn(table, indices)));
    return b.select(hit, b.broadcast(dy, shape, placesIn(table, result)), 0);
  }

  Value operator()(ScatterOp op) const {
    auto [updates, indices, result] = op.getSubscripts();
    Value places = backwardPass.primal(op.getIndices());
    auto lookUp = [&](Value table) {
      return b.gather(spell(result, indices, updates), table, places);
    };
    if (op.getReduction() == Reduction::Sum)
      return lookUp(dy);
    Value reaches = b.equal(backwardPass.primal(input), lookUp(backwardPass.primal(op))),
          total = wide();
    Value count = scatter(op.getSpec(), b.convert(reaches, elementOf(total)), places, shapeOf(dy));
    return b.select(reaches, lookUp(b.div(total, count)), 0);
  }

  Value scatter(StringRef spec, Value updates, Value places, ArrayRef<int64_t> shape) const {
    return ScatterOp::create(b, typeOf(updates).clone(shape), Reduction::Sum, spec, updates,
                             places);
  }
};

/// Every letter stands in two of an einsum's tensors at least, so any two give the third.
void differentiateEinsum(BackwardPass &backwardPass, EinsumOp op, Value dy) {
  auto [lhs, rhs, result] = op.getSubscripts();
  TensorBuilder &b = backwardPass.b;
  dy = b.convert(dy, elementOf(op.getLhs()));
  auto by = [&](Value operand, StringRef letters, Value other, StringRef otherLetters) {
    backwardPass.add(operand, [&] {
      return b.einsum(spell(result, otherLetters, letters), dy, backwardPass.primal(other),
                      backwardPass.activity.cotangentElement(operand));
    });
  };
  // The weight's gradient, usually the second, can travel while the other is computed.
  by(op.getRhs(), rhs, op.getLhs(), lhs);
  by(op.getLhs(), lhs, op.getRhs(), rhs);
}

} // namespace

bool differentiateTensorOp(BackwardPass &backwardPass, Operation *op, Value dy) {
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([&](EinsumOp einsum) {
        differentiateEinsum(backwardPass, einsum, dy);
        return true;
      })
      .Case<ConstrainOp, ReshapeOp, ReverseOp, TransposeOp, SliceOp, PadOp, CumsumOp, BroadcastOp,
            ReduceOp, GatherOp, ScatterOp>([&](auto each) {
        Value input = op->getOperand(0);
        backwardPass.add(input, [&] { return Transposer{backwardPass, input, dy}(each); });
        return true;
      })
      .Default(false);
}

} // namespace mw
