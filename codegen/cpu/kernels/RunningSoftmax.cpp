#include "codegen/cpu/kernels/RunningSoftmax.h"

#include "codegen/cpu/emit/Elements.h"
#include "codegen/cpu/emit/Transcendentals.h"

namespace mw::cpu {
namespace {

/// How far a maximum may lie above its shift. No weight is more than e to this power.
constexpr double kMostLag = 8;

/// One row of a panel, as a variable for each vector.
using VectorRow = SmallVector<Variable>;

VectorRow rowOf(const Panel &panel, Expr row) {
  VectorRow vectors;
  for (int64_t column = 0; column < panel.pitch; column += panel.lanes())
    vectors.emplace_back(panel.at(row, column), panel.lanes());
  return vectors;
}

/// A row like those of `panel`, in registers.
VectorRow rowInRegisters(const Panel &panel, double initial) {
  VectorRow vectors;
  for (int64_t column = 0; column < panel.pitch; column += panel.lanes())
    vectors.push_back(panel.data.address.builder().variable(
        vectorOf(panel.data.element, panel.lanes()), initial));
  return vectors;
}

SmallVector<Expr> loadShifts(const RunningSoftmax &softmax) {
  return llvm::map_to_vector(rowOf(softmax.statistics, RunningSoftmax::kShift),
                             [](const Variable &shift) { return shift.get(); });
}

/// Takes a tile's maxima, which `scale` has yet to multiply, into those of all keys so far.
void raiseMaxima(const RunningSoftmax &softmax, const VectorRow &tileMaxima, double scale) {
  for (auto [maximum, largest] :
       llvm::zip(rowOf(softmax.statistics, RunningSoftmax::kMaximum), tileMaxima))
    maximum.set(max(largest.get() * scale, maximum.get()));
}

void addSums(const RunningSoftmax &softmax, const VectorRow &tileSums) {
  for (auto [sum, added] : llvm::zip(rowOf(softmax.statistics, RunningSoftmax::kSum), tileSums))
    sum.set(sum.get() + added.get());
}

Expr outgrows(Expr maximum, Expr shift) { return maximum > shift + kMostLag; }

/// Whether `test` holds in any lane, given the index of each of so many vectors.
Expr anyQuery(size_t vectors, function_ref<Expr(size_t)> test) {
  Expr any = test(0);
  for (size_t index = 1; index < vectors; ++index)
    any = any | test(index);
  return combineLanes(any, operator|);
}

/// Makes one vector of a row of weights, from the scores of its key or pair of keys.
void weigh(const RunningSoftmax &softmax, Expr row, size_t vector, Expr shift, const Variable &sum,
           const Variable *maximum = nullptr) {
  int lanes = softmax.scores.lanes();
  auto weightOf = [&](Expr key) {
    Expr score = softmax.scores.at(key, vector * lanes).load(lanes);
    score = softmax.scale == 1 ? score : score * softmax.scale;
    if (maximum)
      maximum->set(max(score, maximum->get()));
    Expr weight = quickExp(score - shift);
    sum.set(sum.get() + weight);
    return softmax.takesPairs ? addHalfPlace(weight) : weight;
  };
  Expr first = weightOf(softmax.takesPairs ? row * 2 : row);
  softmax.scores.at(row, vector * lanes)
      .store(softmax.takesPairs ? joinPair(first, weightOf(row * 2 + 1)) : first);
}

/// Moves the shift of each query for which `moves` holds, given its maximum and its shift, up to
/// that maximum.
void rescale(const RunningSoftmax &softmax, function_ref<Expr(Expr, Expr)> moves) {
  Builder &b = softmax.scores.data.address.builder();
  VectorRow maxima = rowOf(softmax.statistics, RunningSoftmax::kMaximum);
  VectorRow sums = rowOf(softmax.statistics, RunningSoftmax::kSum);
  VectorRow shifts = rowOf(softmax.statistics, RunningSoftmax::kShift);
  auto movesAt = [&](size_t index) { return moves(maxima[index].get(), shifts[index].get()); };

  b.when(anyQuery(shifts.size(), movesAt), [&] {
    SmallVector<Expr> factors;
    for (auto [index, maximum, sum, shift] : llvm::enumerate(maxima, sums, shifts)) {
      Expr isMoved = movesAt(index);
      factors.push_back(select(isMoved, quickExp(shift.get() - maximum.get()), 1));
      sum.set(sum.get() * factors.back());
      shift.set(select(isMoved, maximum.get(), shift.get()));
    }
    b.loop(softmax.features, [&](Expr feature) {
      for (auto [output, factor] : llvm::zip(rowOf(softmax.outputs, feature), factors))
        output.set(output.get() * factor);
    });
  });
}

} // namespace

void RunningSoftmax::start() const {
  for (auto [shift, maximum] : llvm::zip(rowOf(statistics, kShift), rowOf(statistics, kMaximum)))
    shift.set(maximum.get());
}

void RunningSoftmax::update(Expr keyCount) const {
  Builder &b = scores.data.address.builder();
  if (takesPairs)
    b.when(keyCount % 2 != 0, [&] { fill(scores.at(keyCount), scores.pitch, -kInfinity); });

  VectorRow tileMaxima = rowInRegisters(scores, -kInfinity);
  b.loop(keyCount, [&](Expr key) {
    for (auto [largest, score] : llvm::zip(tileMaxima, rowOf(scores, key)))
      largest.set(max(score.get(), largest.get()));
  });
  raiseMaxima(*this, tileMaxima, scale);
  rescale(*this, outgrows);

  // A query that has seen no key would otherwise subtract -inf from -inf.
  SmallVector<Expr> shifts = loadShifts(*this);
  for (Expr &shift : shifts)
    shift = select(shift == -kInfinity, 0, shift);
  VectorRow tileSums = rowInRegisters(scores, 0);
  b.loop(takesPairs ? (keyCount + 1) / 2 : keyCount, [&](Expr row) {
    for (auto [index, shift, sum] : llvm::enumerate(shifts, tileSums))
      weigh(*this, row, index, shift, sum);
  });
  addSums(*this, tileSums);
}

void RunningSoftmax::finish() const {
  rescale(*this, [](Expr maximum, Expr shift) { return maximum > shift; });
}

Expr RunningSoftmax::hasShifts() const {
  SmallVector<Expr> shifts = loadShifts(*this);
  return ~anyQuery(shifts.size(), [&](size_t index) { return shifts[index] == -kInfinity; });
}

Expr RunningSoftmax::speculate(Expr keyCount, int64_t keysAtOnce,
                               function_ref<void(Expr)> multiply) const {
  Builder &b = scores.data.address.builder();
  int64_t keysPerRow = takesPairs ? 2 : 1;
  VectorRow tileMaxima = rowInRegisters(scores, -kInfinity), tileSums = rowInRegisters(scores, 0);
  b.loop(0, keyCount, keysAtOnce, [&](Expr first) {
    multiply(first);
    SmallVector<Expr> shifts = loadShifts(*this);
    b.loop(keysAtOnce / keysPerRow, [&](Expr row) {
      for (auto [index, shift, sum, maximum] : llvm::enumerate(shifts, tileSums, tileMaxima))
        weigh(*this, first / keysPerRow + row, index, shift, sum, &maximum);
    });
  });

  SmallVector<Expr> shifts = loadShifts(*this);
  Expr holds = ~anyQuery(shifts.size(), [&](size_t index) {
    return outgrows(tileMaxima[index].get(), shifts[index]);
  });
  b.when(holds, [&] {
    raiseMaxima(*this, tileMaxima, /*scale=*/1);
    addSums(*this, tileSums);
  });
  return holds;
}

} // namespace mw::cpu
