// Packs by plain vector copies, or through transposed squares where the source is contiguous along
// the rows' axis.
#include "codegen/cpu/kernels/Packing.h"

#include "codegen/cpu/emit/Elements.h"

namespace mw::cpu {

/// For smaller operands, gathering costs less than compiling a transposition.
static constexpr int64_t kFewestToTranspose = 2048;

static int lanesOf(Pointer data) {
  return data.address.builder().subtarget.lanes(bytesOfScalar(data.element));
}

int Panel::lanes() const { return lanesOf(data); }

/// Each round swaps the off-diagonal blocks of every square of twice their size.
static void transposeVectors(MutableArrayRef<Expr> rows) {
  auto lanes = static_cast<int32_t>(rows.size());
  for (int32_t block = 1; block < lanes; block *= 2) {
    SmallVector<int32_t> upper, lower;
    for (int32_t lane = 0; lane < lanes; ++lane) {
      upper.push_back(lane & block ? lanes + lane - block : lane);
      lower.push_back(lane & block ? lanes + lane : lane + block);
    }
    for (int32_t row = 0; row < lanes; ++row) {
      if (row & block)
        continue;
      Expr top = rows[row], bottom = rows[row + block];
      rows[row] = pickLanes(top, bottom, upper);
      rows[row + block] = pickLanes(top, bottom, lower);
    }
  }
}

/// Writes the transpose of a dense square, one vector wide, to rows that are `pitch` apart.
static void transposeSquare(Pointer square, Pointer target, int64_t pitch) {
  Type element = square.element;
  int lanes = lanesOf(square);
  std::string name = llvm::formatv("transpose.{0}", element);
  square.address.builder().callShared(
      name, {square.address, target.address, pitch}, [&](ArrayRef<Expr> arguments) {
        SmallVector<Expr> rows;
        for (int row = 0; row < lanes; ++row)
          rows.push_back((Pointer{arguments[0], element} + row * lanes).load(lanes));
        transposeVectors(rows);
        for (int row = 0; row < lanes; ++row)
          (Pointer{arguments[1], element} + arguments[2] * row).store(rows[row]);
      });
}

static void packStraight(const TensorView &source, const Point &base, const Span &rows,
                         const Span &columns, const Panel &panel, Expr factor) {
  Builder &b = panel.data.address.builder();
  Type vector = vectorOf(panel.data.element, panel.lanes());
  // Where the next rows lie is not known if they are reordered, but the same rows' next columns
  // are.
  int64_t ahead = rows.axis.isReordered()
                      ? 2 * kCacheLine / bytesOfScalar(source.origin.element)
                      : kRowsFetchedAhead * rows.axis.runs(source.strides)[0].stride;
  forEachRowVector(b, base, rows, columns, panel.lanes(),
                   [&](const Point &point, Expr row, Expr column) {
                     panel.at(row, column).store(b.as(vector, source.load(point) * factor));
                     if (ahead != 0)
                       (source.at(point) + ahead).prefetch();
                     if (source.partner > 1)
                       (source.at(point) + (ahead + *source.partner)).prefetch();
                   });
}

static void packTransposed(const TensorView &source, const Point &base, const Span &rows,
                           const Span &columns, const Panel &panel, Expr factor) {
  Builder &b = panel.data.address.builder();
  int64_t lanes = panel.lanes();
  int64_t nextSquares = lanes * columns.axis.runs(source.strides)[0].stride;
  Panel square{b.stack(panel.data.element, lanes * lanes), lanes};
  if (columns.granule % lanes != 0)
    fill(square.data, lanes * lanes, 0);
  b.loop(0, columns.count, lanes, [&](Expr column) {
    Span some = columns.chunkAt(column, lanes);
    forEachVector(b, rows, panel.lanes(), [&](Lanes indices, Expr row) {
      b.loop(some.count, [&](Expr line) {
        Point point = base.with(columns.axis, some.first + line).with(rows.axis, indices);
        square.at(line).store(source.load(point) * factor);
        (source.at(point) + nextSquares).prefetch();
      });
      transposeSquare(square.data, panel.at(row, column), panel.pitch);
    });
  });
}

void pack(const TensorView &source, const Point &base, const Span &rows, const Span &columns,
          const Panel &panel, Expr factor) {
  bool transposes = !source.isContiguousAlong(columns.axis, panel.lanes()) &&
                    source.isContiguousAlong(rows.axis, panel.lanes()) &&
                    rows.axis.size() * columns.axis.size() >= kFewestToTranspose;
  (transposes ? packTransposed : packStraight)(source, base, rows, columns, panel, factor);
}

void packPairsOfRows(const TensorView &source, const Point &base, const Span &rows,
                     const Span &columns, const Panel &panel) {
  Builder &b = panel.data.address.builder();
  b.loop((rows.count + 1) / 2, [&](Expr row) {
    forEachVector(b, columns, panel.lanes(), [&](Lanes indices, Expr column) {
      auto load = [&](Expr index) {
        return source.load(base.with(rows.axis, rows.first + index).with(columns.axis, indices));
      };
      Expr first = load(row * 2), second = load(min(row * 2 + 1, rows.count - 1));
      panel.at(row, column).store(b.as(vectorOf(b.f32, panel.lanes()), joinPair(first, second)));
    });
  });
}

void fill(Pointer target, Expr count, Expr value) {
  Builder &b = target.address.builder();
  Expr vector = b.as(vectorOf(target.element, lanesOf(target)), value);
  b.loop(0, count, vector.lanes(), [&](Expr start) { (target + start).store(vector); });
}

} // namespace mw::cpu
