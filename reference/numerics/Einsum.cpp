// An einsum as transposes around a batch of matrix products.
#include "reference/numerics/Einsum.h"

#include "support/Error.h"
#include "support/Installation.h"
#include "support/SharedLibrary.h"

#include <cblas.h>

#include <limits>

namespace mw::reference {

static blasint blasSize(int64_t size) {
  if (size > std::numeric_limits<blasint>::max())
    throw RunError("the reference cannot multiply matrices with a side of " + std::to_string(size) +
                   "; check a smaller batch or length");
  return static_cast<blasint>(size);
}

void addProduct(Matrix lhs, bool transposeLhs, Matrix rhs, bool transposeRhs, Matrix sum) {
  // Its threads spin for a while once it is loaded, which only a check should pay for.
  static const std::string bundled = findBundled("libopenblas.so.0");
  static const SharedLibrary blas("OpenBLAS", {bundled.empty() ? "libopenblas.so.0" : bundled},
                                  "install libopenblas0");
  static const auto multiply = MW_FUNCTION_OF(blas, cblas_dgemm);
  multiply(CblasRowMajor, transposeLhs ? CblasTrans : CblasNoTrans,
           transposeRhs ? CblasTrans : CblasNoTrans, blasSize(sum.rows), blasSize(sum.columns),
           blasSize(transposeLhs ? lhs.rows : lhs.columns), 1.0, lhs.data, blasSize(lhs.columns),
           rhs.data, blasSize(rhs.columns), 1.0, sum.data, blasSize(sum.columns));
}

/// The letters of `all` that are in `others`, or those that are not.
static std::string filter(std::string_view all, std::string_view others, bool present) {
  std::string kept;
  for (char letter : all)
    if ((others.find(letter) != std::string_view::npos) == present)
      kept += letter;
  return kept;
}

static Shape sizesOf(const Lettered &input, std::string_view letters) {
  Shape sizes;
  for (char letter : letters)
    sizes.push_back(input.tensor.shape[input.letters.find(letter)]);
  return sizes;
}

static HostTensor arrange(const Lettered &input, std::string_view letters) {
  Shape permutation;
  for (char letter : letters)
    permutation.push_back(static_cast<int64_t>(input.letters.find(letter)));
  return transpose(input.tensor, permutation);
}

HostTensor einsum(const Lettered &lhs, const Lettered &rhs, std::string_view letters) {
  std::string shared = filter(lhs.letters, rhs.letters, true);
  std::string batch = filter(shared, letters, true), summed = filter(shared, letters, false);
  std::string rows = filter(lhs.letters, shared, false);
  std::string columns = filter(rhs.letters, shared, false);
  // The product comes out in the order that is asked for, if either order of the operands does it.
  if (letters != batch + rows + columns && letters == batch + columns + rows)
    return einsum(rhs, lhs, letters);
  int64_t m = elementCount(sizesOf(lhs, rows)), n = elementCount(sizesOf(rhs, columns));
  int64_t k = elementCount(sizesOf(lhs, summed));

  // A weight is read in place, whichever way round it is stored.
  bool transposed = rhs.letters == batch + columns + summed;
  HostTensor a = arrange(lhs, batch + rows + summed);
  HostTensor b = transposed ? rhs.tensor : arrange(rhs, batch + summed + columns);

  Shape shape = sizesOf(lhs, batch + rows);
  for (int64_t size : sizesOf(rhs, columns))
    shape.push_back(size);
  HostTensor product = HostTensor::allocate(DType::F64, shape);
  for (int64_t i = 0, count = elementCount(sizesOf(lhs, batch)); i < count; ++i)
    addProduct({&floats(a)[i * m * k], m, k}, false,
               {&floats(b)[i * k * n], transposed ? n : k, transposed ? k : n}, transposed,
               {&floats(product)[i * m * n], m, n});
  return arrange({product, batch + rows + columns}, letters);
}

} // namespace mw::reference
