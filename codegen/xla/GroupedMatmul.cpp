// A loop over the rows in the order of their groups. Each iteration takes a tile of one group's
// rows, so the arithmetic follows the rows, and an empty group costs nothing.
#include "codegen/xla/Ops.h"
#include "ir/Letters.h"

namespace mw::xla {
namespace {

/// A tensor that begins with letters of the rows, with those dimensions merged under the first.
struct ByRow {
  std::string letters;
  Shape shape;
  /// How many consecutive rows share one of its own, since it lacks their last letters.
  int64_t sharing;

  ByRow(GroupedMatmulOp op, Value tensor, StringRef word) {
    size_t count = op.countRowDims(word);
    letters = (word.take_front(1) + word.drop_front(count)).str();
    shape = withSize(shapeOf(tensor).drop_front(count - 1), 0,
                     elementCount(shapeOf(tensor).take_front(count)));
    sharing = elementCount(shapeOf(op.getGroups())) / shape.front();
  }

  /// The letters of a tile of its rows, in which "#" counts them.
  std::string tileLetters() const { return "#" + letters.substr(1); }
  Tensor ownRows(Writer &w, const Tensor &rows) const { return w.div(rows, w.index(sharing)); }
  Tensor take(Writer &w, const Tensor &whole, const Tensor &rows) const {
    return writeGather(w, spell(letters, "#", tileLetters()), w.reshape(whole, shape),
                       ownRows(w, rows));
  }
};

} // namespace

/// Half of a group's last tile is wasted, on average, so a tile is about half an even share.
static int64_t rowsInTile(int64_t rows, int64_t groups) {
  constexpr int64_t kFewest = 8, kMost = 512;
  return std::min(rows,
                  std::clamp(static_cast<int64_t>(llvm::PowerOf2Ceil(ceilDiv(rows, 2 * groups))),
                             kFewest, kMost));
}

Tensor writeGroupedMatmul(Writer &w, GroupedMatmulOp op, Lookup lookUp) {
  Subscripts letters = op.getSubscripts();
  bool sumsRows = op.sumsRows();
  ByRow first(op, op.getLhs(), letters.lhs);
  ByRow second =
      sumsRows ? ByRow(op, op.getRhs(), letters.rhs) : ByRow(op, op.getResult(), letters.result);
  StringRef matrixLetters = (sumsRows ? letters.result : letters.rhs).drop_front();
  ArrayRef<int64_t> matrices = shapeOf(op.getGrouped());
  int64_t rows = elementCount(shapeOf(op.getGroups())), groups = matrices.front(),
          tile = rowsInTile(rows, groups);

  // Rows without a group come last, and then a tile of padding.
  Tensor given = w.reshape(w.convert(lookUp(op.getGroups()), w.types.getI64Type()), rows);
  Tensor keys = w.convert(w.clamp(given, -1, groups), w.types.getI32Type()), none = w.index(groups);
  Tensors sorted = writeSort(w, w.select(w.compare("LT", keys, w.index(0)), none, keys));
  Tensor groupOf = w.pad(sorted[0], 0, rows + tile, none), order = w.resize(sorted[1], rows + tile);
  auto groupAt = [&](const Tensor &start) {
    return w.reshape(w.dynamicSlice(groupOf, 0, start, 1), {});
  };

  auto addTile = [&](const Tensors &carries) -> Tensors {
    const Tensor &start = carries[0];
    Tensor sums = carries[1], group = groupAt(start),
           picked = w.dynamicSlice(order, 0, start, tile);
    Tensor belongs = w.compare("EQ", w.dynamicSlice(groupOf, 0, start, tile), group);
    auto take = [&](const ByRow &layout, Value whole) {
      Tensor taken = layout.take(w, lookUp(whole), picked);
      return w.select(w.broadcast(belongs, taken.shape(), 0), taken, w.like(taken, 0));
    };
    Tensor lhs = take(first, op.getLhs());
    if (sumsRows) {
      Tensor term = w.einsum(spell(first.tileLetters(), second.tileLetters(), matrixLetters), lhs,
                             take(second, op.getRhs()));
      Tensor old = w.dynamicSlice(sums, 0, group, 1);
      sums = w.dynamicUpdate(sums, w.add(old, w.reshape(term, old.shape())), 0, group);
    } else {
      Tensor matrix =
          w.reshape(w.dynamicSlice(lookUp(op.getRhs()), 0, group, 1), matrices.drop_front());
      Tensor products =
          w.einsum(spell(first.tileLetters(), matrixLetters, second.tileLetters()), lhs, matrix);
      sums = writeScatter(w, spell(second.tileLetters(), "#", second.letters), Combiner::Sum, sums,
                          products, w.select(belongs, second.ownRows(w, picked), w.index(-1)));
    }
    return {w.add(start, w.reduce(Combiner::Sum, w.convert(belongs, start.element()), 0)), sums};
  };

  Tensor zeros = w.constant(sumsRows ? matrices : ArrayRef(second.shape),
                            getAccumulatorType(elementOf(op.getLhs())), 0);
  Tensors done = w.loop(
      {w.index(0), zeros},
      [&](const Tensors &carries) { return w.compare("LT", groupAt(carries[0]), none); }, addTile);
  return w.convert(w.reshape(done[1], shapeOf(op)), elementOf(op));
}

} // namespace mw::xla
