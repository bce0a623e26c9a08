// The ops that move elements to positions that are known at compile time.
#include "frontends/lowering/Windows.h"
#include "frontends/stablehlo/lower/Lowerings.h"

namespace mw::stablehlo {

static Values broadcast(OpSite &site) {
  Numbers dims = site.dims("broadcast_dimensions", site.shape().size());
  site.require(dims.size() == rankOf(site[0]),
               "needs a result dimension for each dimension of its operand");
  for (auto [size, dim] : llvm::zip(shapeOf(site[0]), dims))
    site.require(size == 1 || size == site.shape()[dim], "can only repeat dimensions of size 1");
  return {site.b.broadcast(site[0], site.shape(), dims)};
}

static Values reshape(OpSite &site) {
  site.require(typeOf(site[0]).getNumElements() == site.type().getNumElements(),
               "must keep the number of elements");
  return {site.b.reshape(site[0], site.shape())};
}

static Values transpose(OpSite &site) {
  return {site.b.transpose(site[0], site.permutation("permutation", rankOf(site[0])))};
}

static Value reversed(TensorBuilder &b, Value tensor, Numbers dims) {
  llvm::erase_if(dims, [&](int64_t dim) { return shapeOf(tensor)[dim] == 1; });
  return dims.empty() ? tensor : ReverseOp::create(b, tensor, dims);
}

static Values reverse(OpSite &site) {
  return {reversed(site.b, site[0], site.dims("dimensions", rankOf(site[0])))};
}

static Values iota(OpSite &site) {
  return {IotaOp::create(site.b, site.type(), site.dim("iota_dimension", site.shape().size()))};
}

static Values dimensionSize(OpSite &site) {
  int64_t size = shapeOf(site[0])[site.dim("dimension", rankOf(site[0]))];
  return {site.b.constant(site.type(), static_cast<double>(size))};
}

static Values slice(OpSite &site) {
  size_t rank = rankOf(site[0]);
  Numbers starts = site.numbers("start_indices", rank), strides = site.numbers("strides", rank, 1);
  Numbers shape;
  for (auto [start, limit, stride, size] :
       llvm::zip_equal(starts, site.numbers("limit_indices", rank), strides, shapeOf(site[0]))) {
    site.require(start >= 0 && start <= limit && limit <= size && stride > 0,
                 "reaches beyond its operand");
    shape.push_back(ceilDiv(limit - start, stride));
  }
  site.requireShape(shape);
  return {stridedSlice(site.b, site[0], starts, strides, shape)};
}

static Values padOp(OpSite &site) {
  Value fill = site.scalar(1, site.type().getElementType());
  if (!site.operands[0])
    return {site.b.broadcast(fill, site.shape(), {})};
  size_t rank = rankOf(site[0]);
  SmallVector<Padding> padding;
  Numbers shape;
  for (auto [low, high, interior, size] : llvm::zip_equal(
           site.numbers("edge_padding_low", rank), site.numbers("edge_padding_high", rank),
           site.numbers("interior_padding", rank, 0), shapeOf(site[0]))) {
    site.require(interior >= 0 && interior <= (int64_t{1} << 48) / size,
                 "has a negative or vast interior padding");
    shape.push_back(padding.emplace_back(Padding{low, high, interior}).apply(size));
  }
  site.requireShape(shape);
  site.require(elementOf(site[0]) == elementOf(fill), "needs a fill of its operand's type");
  return {pad(site.b, site[0], padding, fill)};
}

static Values concatenate(OpSite &site) {
  Values inputs =
      llvm::filter_to_vector(site.operands, [](Value input) { return input != nullptr; });
  if (inputs.size() == 1)
    return inputs;
  return {
      ConcatOp::create(site.b, site.type(), inputs, site.dim("dimension", site.shape().size()))};
}

void addMovement(Lowerings &lowerings) {
  lowerings["stablehlo.broadcast_in_dim"] = broadcast;
  lowerings["stablehlo.concatenate"] = concatenate;
  lowerings["stablehlo.get_dimension_size"] = dimensionSize;
  lowerings["stablehlo.iota"] = iota;
  lowerings["stablehlo.pad"] = padOp;
  lowerings["stablehlo.reshape"] = reshape;
  lowerings["stablehlo.reverse"] = reverse;
  lowerings["stablehlo.slice"] = slice;
  lowerings["stablehlo.transpose"] = transpose;
}

} // namespace mw::stablehlo
