#include "codegen/cuda/kernels/Widening.h"

namespace mw::cuda {

/// The operand's dimensions in the order of its codes. The one that picks a half of each byte has
/// no stride there, and comes just before the bytes of a group.
static SmallVector<size_t> dimsInStoredOrder(MatmulKernelOp op) {
  ArrayRef<int64_t> strides = op.getRhsAccess().getStrides();
  auto dims = llvm::filter_to_vector(llvm::seq(op.getDomain().size()), [&](size_t dim) {
    return op.getDomain()[dim] > 1 && op.rhsMovesAlong(dim);
  });
  llvm::stable_sort(dims, [&](size_t a, size_t b) {
    auto rank = [&](size_t dim) { return strides[dim] == 0 ? 3 : 2 * strides[dim]; };
    return rank(a) > rank(b);
  });
  return dims;
}

DeviceView printWidening(Printer &out, MatmulKernelOp op) {
  SmallVector<size_t> dims = dimsInStoredOrder(op);
  Shape sizes;
  for (size_t dim : dims)
    sizes.push_back(op.getDomain()[dim]);
  DeviceView codes = out.view(op.getRhs(), op.getRhsAccess()),
             wide = out.addArray(elementOf(op.getLhs()), sizes);
  int64_t length = sizes.empty() ? 1 : std::gcd<int64_t>(sizes.back(), 8);
  IndexExprs indices(op.getDomain().size(), "0");
  Shape strides(indices.size());
  for (auto [dim, name, stride] : llvm::zip_equal(dims, Printer::indicesOf(sizes), wide.strides)) {
    indices[dim] = dim == dims.back() ? "(" + name + " + next)" : name;
    strides[dim] = stride;
  }

  out.openThreads("_widen", elementCount(sizes) / length);
  out.line("const {0} point = thread * {1};", out.countType(), length);
  out.declareIndices("point", sizes, 0, sizes.size());
  out.line("Pack<{0}, {1}> widened;", typeName(wide.element), length);
  out.line("#pragma unroll");
  out.open("for (i32 next = 0; next < {0}; ++next)", length);
  out.bind(op.getWidening().getArgument(0), codes.at(indices));
  out.line("widened[next] = {0}({1});", typeName(wide.element),
           out.print(Printer::yieldsOf(op.getWidening()), indices)[0]);
  out.close();
  out.line("storeAligned({0} + point, widened);", wide.pointer);
  out.close();
  out.plan.pointwiseBytes +=
      bytesOf(op.getRhs()) + elementCount(sizes) * byteWidth(getDType(wide.element));
  wide.strides = strides;
  return wide;
}

} // namespace mw::cuda
