// Chooses and emits register tiles. Each distinct one is a function that all kernels share.
#include "codegen/cpu/kernels/RegisterTile.h"

namespace mw::cpu {

RegisterTile RegisterTile::choose(const Machine &machine, Type element, int64_t rows,
                                  int64_t columns) {
  // Three quarters of the registers hold sums; the rest hold a row of the panel and a broadcast.
  constexpr int64_t kMostVectors = 3;
  int64_t lanes = machine.lanes(bytesOfScalar(element));
  return {evenPiece(rows, machine.vectorRegisters / 4, 1),
          evenPiece(ceilDiv(columns, lanes), kMostVectors, 1), lanes};
}

/// The product's vectors, in row-major order.
static SmallVector<Variable> emitProduct(const RegisterTile &tile, RegisterTile::Scalars scalars,
                                         Pointer panel, Expr depth) {
  Builder &b = depth.builder();
  auto lanes = static_cast<int>(tile.lanes);
  Type vector = vectorOf(panel.element, lanes);
  SmallVector<Variable> sums;
  for (int64_t index = 0; index < tile.rows * tile.vectors; ++index)
    sums.push_back(b.variable(vector, 0));

  b.loop(depth, [&](Expr step) {
    Pointer panelRow = panel + step * tile.columns();
    Pointer scalarColumn = scalars.data + step * scalars.depthStride;
    SmallVector<Expr> right;
    for (int64_t index = 0; index < tile.vectors; ++index)
      right.push_back((panelRow + index * lanes).load(lanes));
    for (int64_t row = 0; row < tile.rows; ++row) {
      Expr left = b.as(vector, (scalarColumn + row * scalars.rowStride).load());
      for (int64_t index = 0; index < tile.vectors; ++index) {
        const Variable &sum = sums[row * tile.vectors + index];
        sum.set(multiplyAdd(left, right[index], sum.get()));
      }
    }
  });
  return sums;
}

static void callTile(const RegisterTile &tile, RegisterTile::Scalars scalars, Pointer panel,
                     Expr depth, Pointer sums, std::optional<Pointer> factors) {
  Type element = panel.element;
  auto lanes = static_cast<int>(tile.lanes);
  std::string name =
      llvm::formatv("{0}.{1}.{2}x{3}.{4}.{5}", factors ? "accumulate" : "multiply", element,
                    tile.rows, tile.columns(), scalars.rowStride, scalars.depthStride);
  SmallVector<Expr> arguments{scalars.data.address, panel.address, depth, sums.address};
  if (factors)
    arguments.push_back(factors->address);

  panel.address.builder().callShared(name, arguments, [&](ArrayRef<Expr> given) {
    SmallVector<Variable> product =
        emitProduct(tile, {{given[0], element}, scalars.rowStride, scalars.depthStride},
                    {given[1], element}, given[2]);
    SmallVector<Expr> scales;
    for (int64_t index = 0; factors && index < tile.vectors; ++index)
      scales.push_back((Pointer{given[4], element} + index * lanes).load(lanes));
    for (auto [index, sum] : llvm::enumerate(product)) {
      Pointer place = Pointer{given[3], element} + index * lanes;
      place.store(factors ? multiplyAdd(place.load(lanes), scales[index % tile.vectors], sum.get())
                          : sum.get());
    }
  });
}

void RegisterTile::multiply(Scalars scalars, Pointer panel, Expr depth, Pointer sums) const {
  callTile(*this, scalars, panel, depth, sums, std::nullopt);
}

void RegisterTile::accumulate(Scalars scalars, Pointer panel, Expr depth, Pointer sums,
                              Pointer factors) const {
  callTile(*this, scalars, panel, depth, sums, factors);
}

} // namespace mw::cpu
