// A grouped matmul as one einsum for each group, on a copy of that group's rows.
#include "reference/numerics/GroupedMatmul.h"

#include "reference/numerics/Einsum.h"

#include <algorithm>

namespace mw::reference {
namespace {

/// A tensor that begins with some of the rows' dimensions.
class TensorOfRows {
public:
  TensorOfRows(const Lettered &whole, const Lettered &groups) : tensor(whole.tensor) {
    auto dims = std::ranges::mismatch(whole.letters, groups.letters).in1 - whole.letters.begin();
    letters = "#" + std::string(whole.letters.substr(dims));
    rowShape.assign(tensor.shape.begin() + dims, tensor.shape.end());
    sharers = elementCount(std::span(groups.tensor.shape).subspan(dims));
  }

  HostTensor take(const std::vector<int64_t> &rows) const {
    Shape shape = rowShape;
    shape.insert(shape.begin(), std::ssize(rows));
    HostTensor taken = HostTensor::allocate(DType::F64, shape);
    auto next = floats(taken).begin();
    for (int64_t row : rows)
      next = std::ranges::copy(at(row), next).out;
    return taken;
  }

  void add(const std::vector<int64_t> &rows, const HostTensor &terms) const {
    auto next = floats(terms).begin();
    for (int64_t row : rows)
      for (double &sum : at(row))
        sum += *next++;
  }

  /// Of what `take` gives, in which '#' counts the rows.
  std::string letters;

private:
  std::span<double> at(int64_t row) const {
    return floats(tensor).subspan(row / sharers * elementCount(rowShape), elementCount(rowShape));
  }

  HostTensor tensor;
  Shape rowShape;
  /// How many neighbouring rows have the same elements of the tensor.
  int64_t sharers;
};

} // namespace

static HostTensor matrixOfGroup(const HostTensor &all, int64_t group) {
  Shape shape(all.shape.begin() + 1, all.shape.end());
  return {all.dtype,
          shape,
          {all.data, all.data.get() + group * elementCount(shape) * byteWidth(all.dtype)}};
}

HostTensor groupedMatmul(const Lettered &lhs, const Lettered &rhs, const Lettered &groups,
                         const Shape &shape, std::string_view letters) {
  bool sumsRows = letters.front() != groups.letters.front();
  std::vector<std::vector<int64_t>> members((sumsRows ? shape : rhs.tensor.shape).front());
  for (int64_t row = 0; int64_t group : integers(groups.tensor)) {
    if (group >= 0 && group < std::ssize(members))
      members[group].push_back(row);
    ++row;
  }

  HostTensor result = HostTensor::allocate(DType::F64, shape);
  TensorOfRows left(lhs, groups), other(sumsRows ? rhs : Lettered{result, letters}, groups);
  for (int64_t group = 0; group < std::ssize(members); ++group) {
    const std::vector<int64_t> &rows = members[group];
    if (rows.empty())
      continue;
    HostTensor own = left.take(rows);
    if (sumsRows) {
      HostTensor sums =
          einsum({own, left.letters}, {other.take(rows), other.letters}, letters.substr(1));
      std::ranges::copy(floats(sums), floats(matrixOfGroup(result, group)).begin());
    } else {
      other.add(rows,
                einsum({own, left.letters},
                       {matrixOfGroup(rhs.tensor, group), rhs.letters.substr(1)}, other.letters));
    }
  }
  return result;
}

} // namespace mw::reference
