#include "passes/fuse/IndexMap.h"

namespace mw {

void Affine::addScaled(const Affine &other, int64_t factor) {
  for (auto [stride, step] : llvm::zip(strides, other.strides))
    stride += factor * step;
  offset += factor * other.offset;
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

bool isView(Operation *op) {
  auto reshape = dyn_cast<ReshapeOp>(op);
  if (!reshape)
    return isa<BroadcastOp, TransposeOp, SliceOp, ReverseOp>(op);
  FactorRule rule = reshape.getFactorRule();
  return llvm::all_of(rule.tensors.back(), [&](const DimFactors &dim) {
    return dim.empty() || (dim.size() == 1 && rule.factors[dim[0]].kind != FactorKind::Whole);
  });
}

IndexMap throughView(Operation *view, const IndexMap &map) {
  IndexMap inner = map;
  if (auto slice = dyn_cast<SliceOp>(view)) {
    for (auto [index, offset] : llvm::zip(inner.indices, slice.getOffsets()))
      index.offset += offset;
    return inner;
  }
  if (auto reverse = dyn_cast<ReverseOp>(view)) {
    for (int64_t dim : reverse.getDims()) {
      inner.indices[dim] = {map.zero().strides, shapeOf(reverse)[dim] - 1};
      inner.indices[dim].addScaled(map.indices[dim], -1);
    }
    return inner;
  }

  // In the others, each dimension of the result is one factor at most.
  FactorRule rule = cast<FactorOpInterface>(view).getFactorRule();
  SmallVector<Affine> ofFactor(rule.factors.size(), map.zero());
  for (auto [dim, index] : llvm::zip(rule.tensors.back(), map.indices))
    if (!dim.empty())
      ofFactor[dim.front()] = index;
  inner.indices.clear();
  for (const DimFactors &dim : rule.tensors.front()) {
    Affine &index = inner.indices.emplace_back(map.zero());
    int64_t stride = 1;
    for (unsigned factor : llvm::reverse(dim)) {
      index.addScaled(ofFactor[factor], stride);
      stride *= rule.factors[factor].size;
    }
  }
  return inner;
}

} // namespace mw
