#include "compiler/MaskData.h"

#include "ir/OpProperties.h"
#include "ir/Program.h"
#include "ir/Types.h"
#include "passes/reshard/ShardedType.h"
#include "reference/Evaluator.h"

namespace mw {
namespace {

/// Copies the ops that make a tensor of a sharded function into a plain one, which the reference
/// can evaluate.
class InputSlice {
public:
  InputSlice(func::FuncOp sharded, const TensorFile &inputs)
      : sharded(sharded), inputs(inputs), specs(getArgumentSpecs(sharded)),
        plain(func::FuncOp::create(sharded.getLoc(), "slice",
                                   FunctionType::get(sharded.getContext(), {}, {}))),
        b(OpBuilder::atBlockEnd(plain->addEntryBlock())) {}

  /// It has no data if the tensor depends on more than the inputs.
  HostTensor evaluateTensor(Value tensor) {
    Value result = copy(tensor);
    if (!result)
      return {};
    func::ReturnOp::create(b, tensor.getLoc(), result);
    plain->setFunctionType(b.getFunctionType(plain->front().getArgumentTypes(), result.getType()));
    return evaluate(*plain, arguments).front();
  }

private:
  static Type unsharded(Value tensor) {
    return RankedTensorType::get(shapeOf(tensor), elementOf(tensor));
  }

  Value copy(Value tensor) {
    if (Value known = copies.lookupOrNull(tensor))
      return known;
    Operation *op = tensor.getDefiningOp();
    if (!op)
      return copyArgument(cast<BlockArgument>(tensor));
    if (isa<ReshardOp>(op))
      return copy(op->getOperand(0));
    if (op->getNumRegions() > 0 || isa<Contraction>(op))
      return {};
    for (Value operand : op->getOperands()) {
      Value copied = copy(operand);
      if (!copied)
        return {};
      copies.map(operand, copied);
    }
    Operation *clone = b.clone(*op, copies);
    for (Value result : clone->getResults())
      retype(result, cast<RankedTensorType>(unsharded(result)));
    return copies.lookup(tensor);
  }

  Value copyArgument(BlockArgument argument) {
    if (argument.getOwner() != &sharded.front())
      return {};
    const TensorSpec &spec = specs[argument.getArgNumber()];
    const StoredTensor *stored = inputs.find(spec.name);
    if (!stored || elementCount(stored->shape) < elementCount(spec.shape))
      return {};
    HostTensor first = stored->read();
    first.shape = spec.shape;
    arguments.push_back(first.as(spec.dtype));
    copies.map(argument, plain->front().addArgument(unsharded(argument), argument.getLoc()));
    return copies.lookup(argument);
  }

  func::FuncOp sharded;
  const TensorFile &inputs;
  std::vector<TensorSpec> specs;
  OwningOpRef<func::FuncOp> plain;
  OpBuilder b;
  IRMapping copies;
  std::vector<HostTensor> arguments;
};

/// A segment tree of the least and the greatest of some values.
class RangeBounds {
public:
  explicit RangeBounds(ArrayRef<int64_t> values) : size(std::ssize(values)), nodes(2 * size) {
    for (int64_t node = 2 * size - 1; node > 0; --node)
      nodes[node] = node >= size ? Interval<int64_t>{values[node - size], values[node - size]}
                                 : hull(nodes[2 * node], nodes[2 * node + 1]);
  }

  /// An index beyond either end, as in a halo, stands for that end.
  Interval<int64_t> over(Interval<int64_t> indices) const {
    int64_t begin = size + std::clamp<int64_t>(indices.low, 0, size - 1),
            end = size + std::clamp<int64_t>(indices.high + 1, 0, size);
    Interval<int64_t> bounds = nodes[begin];
    for (; begin < end; begin /= 2, end /= 2) {
      if (begin % 2 != 0)
        bounds = hull(bounds, nodes[begin++]);
      if (end % 2 != 0)
        bounds = hull(bounds, nodes[--end]);
    }
    return bounds;
  }

private:
  static Interval<int64_t> hull(Interval<int64_t> one, Interval<int64_t> other) {
    return {std::min(one.low, other.low), std::max(one.high, other.high)};
  }

  int64_t size;
  std::vector<Interval<int64_t>> nodes;
};

} // namespace

std::shared_ptr<const MaskData> MaskData::find(AnyAttention op, const TensorFile &inputs) {
  auto data = std::make_shared<MaskData>();
  for (BlockArgument argument : op.getMask().getArguments()) {
    Extra &extra = data->extras.emplace_back(op.getDimsOfExtra(argument.getArgNumber()));
    if (argument.use_empty())
      continue;
    SmallVector<ScoreDim> others = extra.dims;
    llvm::erase(others, ScoreDim::Batch);
    if (!argument.getType().isInteger() || others.size() > 1 ||
        (!others.empty() && others[0] < ScoreDim::Query))
      return nullptr;
    extra.values = InputSlice(op->getParentOfType<func::FuncOp>(), inputs)
                       .evaluateTensor(op.getExtras()[argument.getArgNumber()]);
    if (!extra.values.data)
      return nullptr;
  }
  return llvm::any_of(data->extras, [](const Extra &each) { return each.values.data; }) ? data
                                                                                        : nullptr;
}

SmallVector<ExtraBounds> MaskData::boundsIn(int64_t row) const {
  return llvm::map_to_vector(extras, [&](const Extra &extra) -> ExtraBounds {
    if (!extra.values.data)
      return nullptr;
    const auto *first = reinterpret_cast<const int64_t *>(extra.values.data.get());
    int64_t count = 1, step = 0;
    for (auto [dim, size, stride] :
         llvm::zip(extra.dims, extra.values.shape, rowMajorStrides(extra.values.shape))) {
      if (dim == ScoreDim::Batch)
        first += row * stride;
      else
        std::tie(count, step) = std::pair(size, stride);
    }
    auto tree = std::make_shared<RangeBounds>(
        llvm::map_to_vector(llvm::seq(count), [&](int64_t index) { return first[index * step]; }));
    return [tree, ofQueries = llvm::is_contained(extra.dims, ScoreDim::Query)](
               Interval<int64_t> queries, Interval<int64_t> keys) {
      return tree->over(ofQueries ? queries : keys);
    };
  });
}

} // namespace mw
