// Chooses and emits register tiles. Each distinct one is a function that all kernels share.
#include "codegen/cpu/kernels/RegisterTile.h"

#include "codegen/cpu/emit/Elements.h"

namespace mw::cpu {

static constexpr int64_t kUnrolledSteps = 8;
/// Rounding errors grow with the length of one running sum, so a deep product is summed in runs.
static constexpr int64_t kLongestProductRun = 256;
static constexpr int64_t kFewestFlopsToTune = 1 << 22;

/// Three quarters of the registers hold sums; the rest hold a row of the panel and a broadcast.
static RegisterTile fitTile(const CpuSubtarget &subtarget, int64_t mostVectors, Type element,
                            int64_t rows, int64_t columns, int64_t flops) {
  int64_t lanes = subtarget.lanes(bytesOfScalar(element));
  return {evenChunk(rows, subtarget.vectorRegisters * 3 / 4 / mostVectors, 1),
          evenChunk(ceilDiv(columns, lanes), mostVectors, 1), lanes, flops >= kFewestFlopsToTune};
}

RegisterTile RegisterTile::choose(const CpuSubtarget &subtarget, Type element, int64_t rows,
                                  int64_t columns, int64_t flops) {
  return fitTile(subtarget, 3, element, rows, columns, flops);
}

RegisterTile RegisterTile::chooseEven(const CpuSubtarget &subtarget, Type element, int64_t rows,
                                      int64_t columns, int64_t flops) {
  return fitTile(subtarget, subtarget.vectorRegisters / 8, element, rows, columns, flops);
}

/// Adds one outer product to `sums`, which are in row-major order.
static void emitStep(const RegisterTile &tile, const RegisterTile::Scalars &scalars, Pointer panel,
                     ArrayRef<Variable> sums) {
  auto lanes = static_cast<int>(tile.lanes);
  SmallVector<Expr> right;
  for (int64_t index = 0; index < tile.vectors; ++index)
    right.push_back((panel + index * lanes).loadInOrder(lanes));
  for (int64_t row = 0; row < tile.rows; ++row) {
    Expr left = (scalars.data + row * scalars.rowStride).load();
    left = left.builder().as(right[0].type(), left);
    for (auto [sum, factor] : llvm::zip(sums.drop_front(row * tile.vectors), right))
      sum.set((tile.takesPairs ? addPairProducts : multiplyAdd)(left, factor, sum.get()));
  }
}

/// Takes the steps from `first` to `product.depth`. `ahead` has four values for each prefetch:
/// its address, the bytes between rows, its last line and the bytes between lines.
static void emitRun(const RegisterTile &tile, const RegisterTile::Product &product, Expr first,
                    ArrayRef<Expr> ahead) {
  Builder &b = product.sums.data.address.builder();
  auto lanes = static_cast<int>(tile.lanes);
  SmallVector<Variable> sums;
  for (int64_t index = 0; index < tile.rows * tile.vectors; ++index)
    sums.push_back(b.variable(vectorOf(product.panel.data.element, lanes), 0));

  auto emitSteps = [&](Expr start, int64_t count) {
    RegisterTile::Scalars scalars = product.scalars;
    scalars.data = scalars.data + start * scalars.depthStride;
    Pointer panel = product.panel.at(start);
    for (int64_t step = 0; step < count; ++step) {
      emitStep(tile, scalars, panel, sums);
      scalars.data = scalars.data + scalars.depthStride;
      panel = panel + product.panel.pitch;
    }
  };
  if (tile.tuned)
    b.loop(first / kUnrolledSteps, product.depth / kUnrolledSteps, 1, [&](Expr iteration) {
      for (size_t index = 0; index < ahead.size(); index += 4) {
        Expr line = min(iteration / tile.rows, ahead[index + 2]);
        (Pointer{ahead[index], b.i8} +
         (iteration % tile.rows * ahead[index + 1] + line * ahead[index + 3]))
            .prefetch();
      }
      emitSteps(iteration * kUnrolledSteps, kUnrolledSteps);
    });
  b.loop(tile.tuned ? product.depth & -kUnrolledSteps : first, product.depth, 1,
         [&](Expr step) { emitSteps(step, 1); });

  auto placeOf = [&](size_t index) {
    return product.sums.at(index / tile.vectors, index % tile.vectors * lanes);
  };
  b.when(product.adds, [&] {
    for (auto [index, sum] : llvm::enumerate(sums))
      sum.set(placeOf(index).load(lanes) + sum.get());
  });
  for (auto [index, sum] : llvm::enumerate(sums))
    placeOf(index).store(sum.get());
}

/// Where one run is all of a product, as in attention, what is known of it is built into the
/// function.
static void callRun(const RegisterTile &tile, const RegisterTile::Product &product, Expr first,
                    Expr end, Expr adds) {
  Builder &b = product.panel.data.address.builder();
  bool isWhole = first.is(0);
  SmallVector<Expr> arguments{product.scalars.data.address,
                              product.panel.data.address,
                              product.sums.data.address,
                              first,
                              end,
                              b.as(b.i1, adds)};
  size_t fixed = arguments.size();
  if (tile.tuned)
    for (auto [start, rowStride, lines, lineBytes] : product.prefetches)
      arguments.append(
          {start.address, rowStride * bytesOfScalar(start.element), lines - 1, lineBytes});

  std::string name =
      llvm::formatv("tile.{0}{1}.{2}x{3}.{4}.{5}.{6}.{7}{8}", product.panel.data.element,
                    tile.takesPairs ? ".pairs" : "", tile.rows, tile.columns(),
                    product.scalars.rowStride, product.scalars.depthStride, product.panel.pitch,
                    product.sums.pitch, tile.tuned ? ".tuned" : "");
  auto isBuiltIn = [&](size_t index) { return isWhole && arguments[index].known(); };
  arguments[fixed - 1] = isWhole && adds.known() ? adds : arguments[fixed - 1];
  for (size_t index = 3; index < arguments.size(); ++index)
    name += isBuiltIn(index) ? "." + std::to_string(*arguments[index].known()) : "._";

  b.callShared(name, arguments, [&](ArrayRef<Expr> parameters) {
    SmallVector<Expr> given(parameters);
    for (size_t index = 0; index < given.size(); ++index)
      given[index] = isBuiltIn(index) ? arguments[index] : given[index];
    RegisterTile::Product inside = product;
    inside.scalars.data.address = given[0];
    inside.panel.data.address = given[1];
    inside.sums.data.address = given[2];
    inside.depth = given[4];
    inside.adds = given[5];
    emitRun(tile, inside, given[3], ArrayRef(given).drop_front(fixed));
  });
}

// With the loop over runs inside the function, LLVM would keep the sums' memory in registers too.
void RegisterTile::multiply(const Product &product) const {
  if (product.isShallow)
    return callRun(*this, product, 0, product.depth, product.adds);
  product.panel.data.address.builder().loop(0, product.depth, kLongestProductRun, [&](Expr first) {
    callRun(*this, product, first, min(first + kLongestProductRun, product.depth),
            product.adds | (first != 0));
  });
}

} // namespace mw::cpu
