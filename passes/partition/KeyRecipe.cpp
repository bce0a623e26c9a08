#include "passes/partition/KeyRecipe.h"

#include "passes/block/TokenSplit.h"

namespace mw {

constexpr int kLongestRecipe = 16, kLeastSaving = 4;

/// The operands from which `tensor` is made token by token, if it is made so that any device can.
static std::optional<SmallVector<std::pair<Value, size_t>>> ingredientsOf(Value tensor,
                                                                          size_t dim) {
  Operation *op = tensor.getDefiningOp();
  std::optional<TokenSplit> split =
      op && (isCheap(op) || isa<EinsumOp>(op)) ? splitAlong(op, tensor, dim) : std::nullopt;
  if (!split)
    return std::nullopt;
  SmallVector<std::pair<Value, size_t>> all;
  for (auto [operand, along] : llvm::zip(op->getOperands(), *split)) {
    if (along)
      all.emplace_back(operand, *along);
    else if (!elementOf(operand).isFloat()) // It may hold the device's number.
      return std::nullopt;
  }
  return all;
}

int64_t KeyRecipe::leastBytes(TokenTensor tensor, int depth) {
  if (auto known = least.find(tensor); known != least.end())
    return known->second;
  int64_t bytes = bytesOf(tensor.first);
  if (auto ingredients =
          depth < kLongestRecipe ? ingredientsOf(tensor.first, tensor.second) : std::nullopt) {
    int64_t total = 0;
    for (TokenTensor each : *ingredients)
      total += leastBytes(each, depth + 1);
    bytes = std::min(bytes, total);
  }
  return least[tensor] = bytes;
}

void KeyRecipe::collect(TokenTensor tensor) {
  auto [value, dim] = tensor;
  if (least.at(tensor) == bytesOf(value)) {
    sources.insert(value);
  } else if (!ops.contains(value.getDefiningOp())) {
    llvm::for_each(*ingredientsOf(value, dim), [&](TokenTensor each) { collect(each); });
    ops.insert(value.getDefiningOp());
  }
}

std::optional<KeyRecipe> KeyRecipe::find(Value key, Value value) {
  KeyRecipe recipe;
  recipe.results = {key, value};
  for (Value result : recipe.results) {
    recipe.leastBytes({result, 1}, 0);
    recipe.collect({result, 1});
  }
  if (kLeastSaving * recipe.sourceBytes() > bytesOf(key) + bytesOf(value))
    return std::nullopt;
  return recipe;
}

int64_t KeyRecipe::sourceBytes() const {
  return llvm::sum_of(llvm::map_range(sources, bytesOf), int64_t{0});
}

double KeyRecipe::flops() const {
  double total = 0;
  for (Operation *op : llvm::make_filter_range(ops, llvm::IsaPred<EinsumOp>)) {
    double points = 1;
    for (Factor factor : cast<EinsumOp>(op).getFactorRule().factors)
      points *= static_cast<double>(factor.size);
    total += 2 * points;
  }
  return total;
}

std::array<Value, 2> KeyRecipe::apply(TensorBuilder &b, ValueRange others) const {
  IRMapping copies;
  copies.map(sources, others);
  for (Operation *op : ops)
    b.clone(*op, copies);
  return {copies.lookup(results[0]), copies.lookup(results[1])};
}

} // namespace mw
