// Chooses and emits register tiles. Each distinct one is a function that all kernels share.
#include "codegen/cpu/kernels/RegisterTile.h"

namespace mw::cpu {

static constexpr int64_t kUnrolledSteps = 8;
/// Rounding errors grow with the length of one running sum, so a deep product is summed in runs.
static constexpr int64_t kLongestRun = 256;
static constexpr int64_t kFewestFlopsToTune = 1 << 22;

/// Three quarters of the registers hold sums; the rest hold a row of the panel and a broadcast.
static RegisterTile fitTile(const Machine &machine, int64_t mostVectors, Type element, int64_t rows,
                            int64_t columns, int64_t flops) {
  int64_t lanes = machine.lanes(bytesOfScalar(element));
  return {evenPiece(rows, machine.vectorRegisters * 3 / 4 / mostVectors, 1),
          evenPiece(ceilDiv(columns, lanes), mostVectors, 1), lanes, flops >= kFewestFlopsToTune};
}

RegisterTile RegisterTile::choose(const Machine &machine, Type element, int64_t rows,
                                  int64_t columns, int64_t flops) {
  return fitTile(machine, 3, element, rows, columns, flops);
}

RegisterTile RegisterTile::chooseEven(const Machine &machine, Type element, int64_t rows,
                                      int64_t columns, int64_t flops) {
  return fitTile(machine, machine.vectorRegisters / 8, element, rows, columns, flops);
}

/// Adds one outer product to `sums`, which are in row-major order.
static void emitStep(const RegisterTile &tile, const RegisterTile::Scalars &scalars, Pointer panel,
                     ArrayRef<Variable> sums) {
  auto lanes = static_cast<int>(tile.lanes);
  SmallVector<Expr> right;
  for (int64_t index = 0; index < tile.vectors; ++index)
    right.push_back((panel + index * lanes).load(lanes));
  for (int64_t row = 0; row < tile.rows; ++row) {
    Expr left = (scalars.data + row * scalars.rowStride).load();
    left = left.builder().as(right[0].type(), left);
    for (auto [sum, factor] : llvm::zip(sums.drop_front(row * tile.vectors), right))
      sum.set(multiplyAdd(left, factor, sum.get()));
  }
}

/// `ahead` has four values for each lookahead: its address, the bytes between rows, its last line
/// and the bytes between lines.
static void emitTile(const RegisterTile &tile, const RegisterTile::Product &product,
                     ArrayRef<Expr> ahead) {
  Builder &b = product.depth.builder();
  auto lanes = static_cast<int>(tile.lanes);
  SmallVector<Variable> sums;
  for (int64_t index = 0; index < tile.rows * tile.vectors; ++index)
    sums.push_back(b.variable(vectorOf(product.panel.data.element, lanes), 0));

  auto emitSteps = [&](Expr first, int64_t count) {
    RegisterTile::Scalars scalars = product.scalars;
    scalars.data = scalars.data + first * scalars.depthStride;
    Pointer panel = product.panel.at(first);
    for (int64_t step = 0; step < count; ++step) {
      emitStep(tile, scalars, panel, sums);
      scalars.data = scalars.data + scalars.depthStride;
      panel = panel + product.panel.pitch;
    }
  };
  auto placeOf = [&](size_t index) {
    return product.sums.at(index / tile.vectors, index % tile.vectors * lanes);
  };
  auto emitRun = [&](Expr first, Expr end, Expr adds) {
    for (const Variable &sum : sums)
      sum.set(0);
    if (tile.tuned)
      b.loop(first / kUnrolledSteps, end / kUnrolledSteps, 1, [&](Expr turn) {
        for (size_t index = 0; index < ahead.size(); index += 4) {
          Expr line = min(turn / tile.rows, ahead[index + 2]);
          (Pointer{ahead[index], b.i8} +
           (turn % tile.rows * ahead[index + 1] + line * ahead[index + 3]))
              .prefetch();
        }
        emitSteps(turn * kUnrolledSteps, kUnrolledSteps);
      });
    b.loop(tile.tuned ? end & -kUnrolledSteps : first, end, 1,
           [&](Expr step) { emitSteps(step, 1); });

    b.when(adds, [&] {
      SmallVector<Expr> factors;
      for (int64_t index = 0; index < tile.vectors; ++index)
        factors.push_back(product.factors ? (*product.factors + index * lanes).load(lanes) : 1.0);
      for (auto [index, sum] : llvm::enumerate(sums))
        sum.set(multiplyAdd(placeOf(index).load(lanes), factors[index % tile.vectors], sum.get()));
    });
    for (auto [index, sum] : llvm::enumerate(sums))
      placeOf(index).store(sum.get());
  };
  if (product.factors)
    return emitRun(0, product.depth, product.adds);
  b.loop(0, product.depth, kLongestRun, [&](Expr first) {
    emitRun(first, min(first + kLongestRun, product.depth), product.adds | (first != 0));
  });
}

void RegisterTile::multiply(const Product &product) const {
  Builder &b = product.panel.data.address.builder();
  Type element = product.panel.data.element;
  SmallVector<Expr> arguments{product.scalars.data.address,
                              product.panel.data.address,
                              product.depth,
                              product.sums.data.address,
                              b.as(b.i1, product.adds),
                              product.factors.value_or(product.sums.data).address};
  size_t fixed = arguments.size();
  if (tuned)
    for (auto [start, rowStride, lines, lineBytes] : product.lookaheads)
      arguments.append(
          {start.address, rowStride * bytesOfScalar(start.element), lines - 1, lineBytes});

  std::string name =
      llvm::formatv("tile.{0}.{1}x{2}.{3}.{4}.{5}.{6}{7}{8}.{9}", element, rows, columns(),
                    product.scalars.rowStride, product.scalars.depthStride, product.panel.pitch,
                    product.sums.pitch, product.factors ? ".scaled" : "", tuned ? ".tuned" : "",
                    arguments.size());
  b.callShared(name, arguments, [&](ArrayRef<Expr> given) {
    Product inside = product;
    inside.scalars.data.address = given[0];
    inside.panel.data.address = given[1];
    inside.depth = given[2];
    inside.sums.data.address = given[3];
    inside.adds = given[4];
    if (inside.factors)
      inside.factors->address = given[5];
    emitTile(*this, inside, given.drop_front(fixed));
  });
}

} // namespace mw::cpu
