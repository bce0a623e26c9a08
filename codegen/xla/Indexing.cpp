// Gathers, scatters and sorts.
#include "codegen/xla/Ops.h"
#include "ir/Letters.h"

namespace mw::xla {
namespace {

/// How the letters of a table relate to those of its indices, and of the elements that those pick.
struct IndexedLetters {
  /// The table's that the indices have too, and those that only the elements have.
  std::string batch, window;
  size_t dim = 0;
  /// Where the window's letters stand in the elements, once those are in the order of the indices
  /// and then the window.
  SmallVector<int64_t> windowDims;

  IndexedLetters(StringRef table, StringRef indices, StringRef elements) {
    for (auto [place, letter] : llvm::enumerate(table)) {
      if (!elements.contains(letter))
        dim = place;
      else
        (indices.contains(letter) ? batch : window) += letter;
    }
    windowDims = placesIn(indices.str() + window, window);
  }
};

} // namespace

/// Accelerators take 32-bit indices. One that is out of range stays so.
static Tensor narrowIndices(Writer &w, const Tensor &indices, int64_t size) {
  if (indices.element().getIntOrFloatBitWidth() <= 32)
    return w.convert(indices, w.types.getI32Type());
  return size < INT32_MAX ? w.convert(w.clamp(indices, -1, size), w.types.getI32Type()) : indices;
}

Tensor writeGather(Writer &w, StringRef spec, const Tensor &table, const Tensor &indices) {
  auto [ofTable, ofIndices, ofResult] = Subscripts(spec);
  IndexedLetters letters(ofTable, ofIndices, ofResult);
  Shape sizes(table.rank(), 1), shape = indices.shape().vec();
  for (int64_t dim : placesIn(ofTable, letters.window))
    shape.push_back(sizes[dim] = table.shape()[dim]);
  std::string attributes = llvm::formatv(
      "dimension_numbers = #stablehlo.gather<offset_dims = {0}, collapsed_slice_dims = [{1}], "
      "operand_batching_dims = {2}, "
      "start_indices_batching_dims = {3}, start_index_map = [{1}], index_vector_dim = {4}>, "
      "slice_sizes = {5}",
      listOf(letters.windowDims), letters.dim, listOf(placesIn(ofTable, letters.batch)),
      listOf(placesIn(ofIndices, letters.batch)), indices.rank(), arrayOf(sizes));
  Tensor found = w.op("gather", {table, narrowIndices(w, indices, table.shape()[letters.dim])},
                      table.type.clone(shape), attributes);
  return w.transpose(found, ofIndices.str() + letters.window, ofResult);
}

Tensor writeScatter(Writer &w, StringRef spec, std::optional<Combiner> how, const Tensor &table,
                    const Tensor &updates, const Tensor &indices) {
  auto [ofUpdates, ofIndices, ofTable] = Subscripts(spec);
  IndexedLetters letters(ofTable, ofIndices, ofUpdates);
  std::string attributes = llvm::formatv(
      "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {0}, "
      "inserted_window_dims = [{1}], input_batching_dims = {2}, "
      "scatter_indices_batching_dims = {3}, scatter_dims_to_operand_dims = [{1}], index_vector_dim "
      "= {4}>",
      listOf(letters.windowDims), letters.dim, listOf(placesIn(ofTable, letters.batch)),
      listOf(placesIn(ofIndices, letters.batch)), indices.rank());
  Type scalar = RankedTensorType::get({}, table.element());
  Tensors operands{table, narrowIndices(w, indices, table.shape()[letters.dim]),
                   w.transpose(updates, ofUpdates, ofIndices.str() + letters.window)};
  std::string region =
      how ? w.combiner(*how, table.element())
          : w.region({scalar, scalar}, [](const Tensors &pair) -> Tensors { return {pair[1]}; });
  return w.op("scatter", operands, table.type, attributes, region).front();
}

Tensors writeSort(Writer &w, const Tensor &keys) {
  Tensors operands{keys, w.iota(keys.shape(), keys.rank() - 1)};
  Type key = RankedTensorType::get({}, keys.element()),
       position = RankedTensorType::get({}, operands[1].element());
  std::string less = w.region({key, key, position, position}, [&](const Tensors &x) -> Tensors {
    return {w.compare("LT", x[0], x[1])};
  });
  return w.op("sort", operands, typesOf(operands),
              llvm::formatv("dimension = {0} : i64, is_stable = true", keys.rank() - 1), less);
}

} // namespace mw::xla
