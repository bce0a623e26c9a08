// Finds splats, counts, triangles and bands.
#include "passes/normalise/recognise/Formulas.h"

namespace mw::recognise {

static Value number(Attribute value, TensorBuilder &builder) {
  if (auto real = dyn_cast<FloatAttr>(value))
    return builder.constant(getAccumulatorType(real.getType()), real.getValueAsDouble());
  return builder.apply<arith::ConstantOp>(cast<TypedAttr>(value));
}

static Value findCount(DenseElementsAttr line, char letter, ScalarGraph &graph) {
  if (!line.getElementType().isInteger() || line.getElementType().isInteger(1))
    return {};
  APInt expected = line.getValues<APInt>()[0];
  for (const APInt &element : line.getValues<APInt>())
    if (element != expected++)
      return {};
  TensorBuilder &builder = graph.getBuilder();
  Value index = builder.convert(graph.position(letter), line.getElementType());
  return builder.createOrFold<arith::AddIOp>(index,
                                             number(line.getValues<Attribute>()[0], builder));
}

/// Whether each element is the same as the one above and to the left of it.
static bool hasConstantDiagonals(DenseElementsAttr matrix, int64_t rows, int64_t columns) {
  ArrayRef<char> bytes = matrix.getRawData();
  std::vector<char> unpacked;
  if (matrix.getElementType().isInteger(1)) {
    unpacked.assign(matrix.value_begin<bool>(), matrix.value_end<bool>());
    bytes = unpacked;
  }
  size_t rowBytes = bytes.size() / rows, width = rowBytes / columns;
  for (int64_t row = 1; row < rows; ++row)
    if (bytes.slice(row * rowBytes + width, rowBytes - width) !=
        bytes.slice((row - 1) * rowBytes, rowBytes - width))
      return false;
  return true;
}

static Value findBand(DenseElementsAttr matrix, char row, char column, ScalarGraph &graph) {
  int64_t rows = graph.sizeOf(row), columns = graph.sizeOf(column);
  if (!hasConstantDiagonals(matrix, rows, columns))
    return {};
  // Diagonal d holds the elements whose column is their row plus d.
  auto diagonal = [&](int64_t d) {
    return matrix.getValues<Attribute>()[d < 0 ? -d * columns : d];
  };
  SmallVector<int64_t> edges;
  for (int64_t d = 1 - rows; d + 1 < columns; ++d)
    if (diagonal(d) != diagonal(d + 1))
      edges.push_back(d);
  if (edges.size() > 2)
    return {};

  TensorBuilder &builder = graph.getBuilder();
  Value result = number(diagonal(columns - 1), builder);
  for (int64_t edge : llvm::reverse(edges)) {
    Value limit = builder.add(graph.position(row), static_cast<double>(edge));
    Value within = builder.lessEqual(graph.position(column), limit);
    result = graph.select(within, number(diagonal(edge), builder), result);
  }
  return result;
}

Value findFormula(TypedAttr constant, const View &view, ScalarGraph &graph) {
  if (isa<IntegerAttr, FloatAttr>(constant))
    return number(constant, graph.getBuilder());
  auto dense = dyn_cast<DenseElementsAttr>(constant);
  if (!dense)
    return {};
  if (dense.isSplat())
    return number(dense.getSplatValue<Attribute>(), graph.getBuilder());
  std::string letters = view.realLetters();
  if (letters.size() == 1)
    return findCount(dense, letters[0], graph);
  if (letters.size() == 2)
    return findBand(dense, letters[0], letters[1], graph);
  return {};
}

} // namespace mw::recognise
