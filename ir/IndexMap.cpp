#include "ir/IndexMap.h"

#include "ir/Ops.h"

namespace mw {

void Affine::addScaled(const Affine &other, int64_t factor) {
  for (auto [stride, step] : llvm::zip(strides, other.strides))
    stride += factor * step;
  offset += factor * other.offset;
}

AccessAttr Affine::toAccess(MLIRContext *context) const {
  return AccessAttr::get(context, strides, offset);
}

IndexMap IndexMap::pick(size_t domainRank, ArrayRef<int64_t> dims) {
  IndexMap map{domainRank, {}};
  for (int64_t dim : dims)
    map.indices.emplace_back(map.zero()).strides[dim] = 1;
  return map;
}

IndexMap IndexMap::identity(size_t rank) {
  return pick(rank, llvm::to_vector(llvm::seq(static_cast<int64_t>(rank))));
}

Affine IndexMap::flatten(ArrayRef<int64_t> shape) const {
  Affine place = zero();
  for (auto [index, stride] : llvm::zip(indices, rowMajorStrides(shape)))
    place.addScaled(index, stride);
  return place;
}

IndexMap indexByFactors(const FactorRule &rule, const IndexMap &result) {
  SmallVector<Affine> ofFactor(rule.factors.size(), result.zero());
  for (auto [dim, index] : llvm::zip(rule.tensors.back(), result.indices))
    if (!dim.empty())
      ofFactor[dim.front()] = index;
  IndexMap operand{result.domainRank, {}};
  for (const DimFactors &dim : rule.tensors.front()) {
    Affine &index = operand.indices.emplace_back(result.zero());
    int64_t stride = 1;
    for (unsigned factor : llvm::reverse(dim)) {
      index.addScaled(ofFactor[factor], stride);
      stride *= rule.factors[factor].size;
    }
  }
  return operand;
}

} // namespace mw
