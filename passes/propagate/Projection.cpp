#include "passes/propagate/Projection.h"

#include <numeric>

namespace mw {

std::optional<Splits> suffixAfter(const Splits &prefix, const Splits &whole) {
  Splits rest = whole;
  for (const Split &split : prefix) {
    if (rest.empty())
      return std::nullopt;
    Split &next = rest.front();
    if (next.axis.size % split.axis.size != 0 ||
        next.over(next.axis.head(split.axis.size)) != split)
      return std::nullopt;
    next.axis = next.axis.tail(split.axis.size);
    if (next.axis.size == 1)
      rest.erase(rest.begin());
  }
  return rest;
}

Splits extend(const Splits &current, const Splits &wanted, llvm::function_ref<bool(Axis)> isFree) {
  Splits extended = current;
  for (const Split &split : suffixAfter(current, wanted).value_or(Splits{})) {
    if (!isFree(split.axis))
      break;
    extended.push_back(split);
  }
  return canonical(extended);
}

/// Moves off the front of `splits` what divides `size` into equal, contiguous parts.
static Splits takeDividing(Splits &splits, int64_t size) {
  Splits taken;
  while (!splits.empty() && splits.front().placement == Placement::Contiguous) {
    Axis &axis = splits.front().axis;
    int64_t common = std::gcd(size, axis.size);
    if (common == 1)
      break;
    taken.push_back({axis.head(common)});
    size /= common;
    axis = axis.tail(common);
    if (axis.size == 1)
      splits.erase(splits.begin());
  }
  return taken;
}

llvm::SmallVector<Splits, 2> project(const Splits &splits, const DimFactors &dim,
                                     const FactorRule &rule) {
  if (dim.size() == 1)
    return {splits};
  llvm::SmallVector<Splits, 2> parts(dim.size());
  Splits left = splits;
  for (auto [part, factor] : llvm::zip(parts, dim)) {
    int64_t size = rule.factors[factor].size;
    part = takeDividing(left, size);
    if (localSize(size, part) != 1)
      break;
  }
  return parts;
}

Splits compose(llvm::ArrayRef<Splits> parts, const DimFactors &dim, const FactorRule &rule) {
  if (dim.size() == 1)
    return parts.front();
  Splits splits;
  for (auto [part, factor] : llvm::zip(parts, dim)) {
    int64_t size = rule.factors[factor].size;
    Splits left = part, taken = takeDividing(left, size);
    llvm::append_range(splits, taken);
    if (localSize(size, taken) != 1)
      break;
  }
  return canonical(splits);
}

static Splits splitsOfDim(const DimFactors &dim, const FactorSplits &splits,
                          const FactorRule &rule) {
  return compose(llvm::map_to_vector(dim, [&](unsigned factor) { return splits[factor]; }), dim,
                 rule);
}

Sharding shardingOf(const TensorFactors &tensor, const FactorSplits &splits,
                    const FactorRule &rule) {
  Sharding sharding;
  for (const DimFactors &dim : tensor)
    sharding.dims.push_back(splitsOfDim(dim, splits, rule));
  return sharding;
}

void keepExpressible(FactorSplits &splits, const FactorRule &rule) {
  for (FactorSplits before; before != splits;) {
    before = splits;
    for (const TensorFactors &tensor : rule.tensors)
      for (const DimFactors &dim : tensor)
        for (auto [factor, part] :
             llvm::zip(dim, project(splitsOfDim(dim, splits, rule), dim, rule)))
          splits[factor] = part;
  }
}

} // namespace mw
