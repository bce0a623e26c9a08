// Attention kernels: one pass over the keys, with a running softmax.
//
// Vectors run along the queries, so scores are [key, query] and outputs [e, query]. The softmax
// then never combines lanes, and keys and values are only ever broadcast, so they need no
// transposing. A unit of work is several tiles of queries, of any groups of one head, which share
// each tile of keys and values while it is packed.
//
// Where the machine multiplies pairs of bf16, queries and keys are paired along d, and weights and
// values along the keys. The weights are then rounded to bf16, as they are on a tensor core.
#include "codegen/cpu/emit/Elements.h"
#include "codegen/cpu/emit/Transcendentals.h"
#include "codegen/cpu/kernels/AttentionDomain.h"
#include "codegen/cpu/kernels/Families.h"
#include "codegen/cpu/kernels/RunningSoftmax.h"
#include "codegen/cpu/kernels/TileClassifier.h"

namespace mw::cpu {
namespace {

/// The scores of a longer tile would not stay in the first-level cache. This is also a whole number
/// of tiles of queries on every machine, so that little is wasted along a causal diagonal.
constexpr int64_t kMostKeys = 96;
/// A unit's queries and outputs should stay in the second-level cache. Each unit packs all keys
/// anew, so units are made smaller only to make enough of them.
constexpr int64_t kUnitBytes = 384 << 10, kFewestTiles = 4, kWantedUnits = 32;

class AttentionEmitter : public KernelEmitter, AttentionDomain {
public:
  AttentionEmitter(AttentionKernelOp op, const std::string &name, const CpuSubtarget &subtarget);

  KernelPlan plan() const override;
  void emit(Builder &b) const override;

private:
  /// A tile of queries of one group, with its running softmax.
  struct QueryTile {
    const Task &task;
    Expr slot; ///< Its place in the unit.
    Point group;
    Span span;
    Panel queries; ///< [d, query], scaled.
    RunningSoftmax softmax;
  };

  int64_t flopsPerPair() const { return 2 * (depth.size() + features.size()); }
  int64_t flops() const { return flopsPerPair() * pairs(); }

  void emitUnit(const Task &task, Expr unit) const;
  QueryTile queryTileAt(const Task &task, const Point &head, Expr index, Expr slot) const;
  void start(const QueryTile &tile) const;
  void finish(const QueryTile &tile) const;

  void packKeys(const Task &task, const Point &head, const Span &keySpan) const;
  SmallVector<Prefetch> prefetchKeys(const QueryTile &tile, Expr key) const;
  void attend(const QueryTile &tile, const Span &keySpan, Expr seesAll) const;
  void multiplyScores(const QueryTile &tile, const Span &keySpan, Expr key) const;
  bool canSpeculate() const;
  void weigh(const QueryTile &tile, const Span &keySpan, Expr seesAll) const;
  void rewriteScores(const QueryTile &tile, const Span &keySpan, Region &region,
                     function_ref<Expr(RegionEvaluator &, Expr)> rewrite) const;
  Expr valuesAreFinite(const Task &task, Expr keyCount) const;
  void addSeenValues(const QueryTile &tile, Expr keyCount) const;

  double scale() const { return op.getScale().convertToDouble(); }
  /// Pairs cannot be scaled exactly, so their products are: by the score code, or else by this.
  double lateScale() const { return takesPairs && op.getScore().empty() ? scale() : 1; }
  int64_t stateSize() const {
    return (paddedDepth + paddedFeatures + RunningSoftmax::kStatistics) * width;
  }
  SmallVector<Expr, 2> partsOf(Expr packed) const {
    return takesPairs ? llvm::to_vector<2>(splitPair(packed)) : SmallVector<Expr, 2>{packed};
  }
  TensorView keyView(const Task &task) const {
    return view(task, op.getKey(), op.getKeyAccess(), kKeyDims);
  }
  TensorView valueView(const Task &task) const {
    return view(task, op.getValue(), op.getValueAccess(), kValueDims);
  }
  Panel scoresOf(const Task &task) const { return {scores.in(task.local), width}; }
  Panel keysOf(const Task &task) const { return {packedKeys.in(task.local), keyPitch}; }
  Panel valuesOf(const Task &task) const { return {packedValues.in(task.local), valuePitch}; }

  mutable AttentionKernelOp op;

  int64_t queryTile, keyTile;
  RegisterTile scoreTile, outputTile;
  int lanes;
  /// Padded sizes: the queries of a tile, d and e.
  int64_t width, paddedDepth, paddedFeatures;
  int64_t keyPitch, valuePitch;
  /// Tiles of queries for each head, with the groups innermost, and how many a unit takes.
  int64_t tiles, tilesPerUnit;

  Workspace local;
  Workspace::Array tileStates, packedKeys, packedValues, scores;
  ParallelStage stage;
};

AttentionEmitter::AttentionEmitter(AttentionKernelOp op, const std::string &name,
                                   const CpuSubtarget &subtarget)
    : AttentionDomain(op.getSizes(), op.getQuery()), op(op) {
  auto block = static_cast<int64_t>(op.getBlock());
  keyTile = std::min({block, keys.size(), kMostKeys});
  scoreTile =
      RegisterTile::choose(subtarget, element, keyTile, std::min(block, queries.size()), flops());
  outputTile =
      RegisterTile::choose(subtarget, element, features.size(), scoreTile.columns(), flops());
  takesPairs = suitsPairs(op, subtarget);
  scoreTile.takesPairs = outputTile.takesPairs = takesPairs;
  lanes = static_cast<int>(scoreTile.lanes);
  width = scoreTile.columns();
  queryTile = std::min({block, queries.size(), width});

  paddedDepth = roundUp(stepsAlong(D).size(), lanes);
  paddedFeatures = roundUp(roundUp(features.size(), outputTile.rows), lanes);
  keyPitch = spreadingPitch(paddedDepth, lanes);
  valuePitch = spreadingPitch(paddedFeatures, lanes);

  tiles = ceilDiv(queries.size(), queryTile) * groups.size();
  int64_t fitting = ceilDiv(kUnitBytes, stateSize() * bytesOfScalar(element));
  int64_t sharing = std::max(kFewestTiles, tiles * heads.size() / kWantedUnits);
  tilesPerUnit = evenChunk(tiles, std::min(fitting, sharing), 1);

  int64_t paddedKeys = roundUp(roundUp(keyTile, scoreTile.rows), lanes);
  tileStates = local.add(element, tilesPerUnit * stateSize());
  packedKeys = local.add(element, paddedKeys * keyPitch);
  packedValues = local.add(element, paddedKeys * valuePitch);
  scores = local.add(element, std::max(paddedKeys, paddedFeatures) * width);
  stage = ParallelStage(name, heads.size() * ceilDiv(tiles, tilesPerUnit),
                        tilesPerUnit * stateSize() * keys.size() / lanes);
}

KernelPlan AttentionEmitter::plan() const {
  return {.kernel = {.stages = {stage.describe()}, .localBytes = local.bytes()},
          .flops = flops(),
          .queryTile = queryTile,
          .keyTile = keyTile};
}

void AttentionEmitter::emit(Builder &b) const {
  stage.emit(b, op, [&](const Task &task, Expr unit) { emitUnit(task, unit); });
}

void AttentionEmitter::emitUnit(const Task &task, Expr unit) const {
  Builder &b = task.b;
  Digits digits(unit);
  Point head = Point().with(heads, digits.take(heads.size()));
  // Under a causal mask the last queries have the most to do, so they go first.
  Span mine = Span::chunk(LoopAxis::range(tiles, 0, 1), tilesPerUnit,
                          ceilDiv(tiles, tilesPerUnit) - 1 - digits.rest());
  auto forEachTile = [&](function_ref<void(const QueryTile &)> body) {
    b.loop(mine.count, [&](Expr slot) { body(queryTileAt(task, head, mine.first + slot, slot)); });
  };

  forEachTile([&](const QueryTile &tile) { start(tile); });
  b.loop(ceilDiv(keys.size(), keyTile), [&](Expr index) {
    Span keySpan = Span::chunk(keys, keyTile, index);
    TileClassifier classifier(task, op.getMask(), head, queryRows, queries, keySpan);
    Variable packed = b.variable(b.i1, false);
    forEachTile([&](const QueryTile &tile) {
      auto verdict = classifier.classify(tile.group, tile.span);
      b.when(verdict.seesAny, [&] {
        b.when(~packed.get(), [&] { packKeys(task, head, keySpan); });
        packed.set(true);
        attend(tile, keySpan, verdict.seesAll);
      });
    });
  });
  forEachTile([&](const QueryTile &tile) { finish(tile); });
}

AttentionEmitter::QueryTile AttentionEmitter::queryTileAt(const Task &task, const Point &head,
                                                          Expr index, Expr slot) const {
  Panel state{tileStates.in(task.local) + slot * stateSize(), width};
  return {.task = task,
          .slot = slot,
          .group = head.with(groups, index % groups.size()),
          .span = Span::chunk(queries, queryTile, index / groups.size()),
          .queries = state,
          .softmax = {.statistics = state.from(paddedDepth + paddedFeatures),
                      .outputs = state.from(paddedDepth),
                      .features = features.size(),
                      .scores = scoresOf(task),
                      .scale = lateScale(),
                      .takesPairs = takesPairs}};
}

void AttentionEmitter::start(const QueryTile &tile) const {
  const Task &task = tile.task;
  const Panel &statistics = tile.softmax.statistics;
  fill(tile.queries.data, stateSize(), 0);
  fill(statistics.at(RunningSoftmax::kMaximum), width, -kInfinity);
  pack(along(D, view(task, op.getQuery(), op.getQueryAccess(), kQueryDims)), tile.group,
       Span::all(stepsAlong(D)), tile.span, tile.queries, takesPairs ? Expr(1) : scale());

  if (OperandRange state = op.getState(); !state.empty()) {
    pack(denseView(task, state[0], kOutputDims), tile.group, Span::all(features), tile.span,
         tile.softmax.outputs);
    for (auto [tensor, row] :
         {std::pair(state[1], RunningSoftmax::kMaximum), std::pair(state[2], RunningSoftmax::kSum)})
      pack(denseView(task, tensor, kStatisticDims), tile.group, Span::all(LoopAxis()), tile.span,
           statistics.from(row));
  }
  tile.softmax.start();
}

void AttentionEmitter::finish(const QueryTile &tile) const {
  const Task &task = tile.task;
  const Panel &statistics = tile.softmax.statistics;
  tile.softmax.finish();
  // The scores' room is free now, and takes the outputs as [query, e].
  Panel rows{scores.in(task.local), paddedFeatures};
  Span slots{queries, 0, tile.span.count, tile.span.granule};
  pack(TensorView(tile.softmax.outputs.data.address, element, spread({1, width}, {Query, E})), {},
       slots, Span::all(features), rows);

  TensorView output = denseView(task, op.getOutput(), kOutputDims);
  task.b.loop(tile.span.count, [&](Expr slot) {
    Point query = tile.group.with(queries, tile.span.first + slot);
    Expr sum = statistics.at(RunningSoftmax::kSum, slot).load();
    denseView(task, op.getMax(), kStatisticDims)
        .store(query, statistics.at(RunningSoftmax::kMaximum, slot).load());
    denseView(task, op.getSum(), kStatisticDims).store(query, sum);
    forEachVector(task.b, Span::all(features), lanes, [&](Lanes indices, Expr column) {
      Expr value = rows.at(slot, column).load(lanes);
      if (op.getNormalise())
        value = roundTo(select(sum == 0, 0, value / sum), output.element);
      output.store(query.with(features, indices), value);
    });
  });
}

void AttentionEmitter::packKeys(const Task &task, const Point &head, const Span &keySpan) const {
  pack(along(D, keyView(task)), head, keySpan, Span::all(stepsAlong(D)), keysOf(task));
  if (takesPairs)
    packPairsOfRows(valueView(task), head, keySpan, Span::all(features), valuesOf(task));
  else
    pack(valueView(task), head, keySpan, Span::all(features), valuesOf(task));
}

/// The unit's tiles of queries each prefetch a different cache line of each key and value, from
/// `key` on.
SmallVector<Prefetch> AttentionEmitter::prefetchKeys(const QueryTile &tile, Expr key) const {
  Point first = tile.group.with(keys, key);
  return {prefetchOneLine(keyView(tile.task), first, Key, depth, tile.slot),
          prefetchOneLine(valueView(tile.task), first, Key, features, tile.slot)};
}

void AttentionEmitter::attend(const QueryTile &tile, const Span &keySpan, Expr seesAll) const {
  const Task &task = tile.task;
  Builder &b = task.b;
  Variable isWeighed = b.variable(b.i1, false), hidesGarbage = b.variable(b.i1, false);
  if (canSpeculate())
    b.when(tile.softmax.hasShifts() & seesAll & (keySpan.count % scoreTile.rows == 0), [&] {
      isWeighed.set(tile.softmax.speculate(keySpan.count, scoreTile.rows,
                                           [&](Expr key) { multiplyScores(tile, keySpan, key); }));
    });
  b.when(~isWeighed.get(), [&] { weigh(tile, keySpan, seesAll); });
  b.when(seesAll == 0, [&] { hidesGarbage.set(~valuesAreFinite(task, keySpan.count)); });

  b.when(
      seesAll.known() ? 0 : hidesGarbage.get(), [&] { addSeenValues(tile, keySpan.count); },
      [&] {
        b.loop(0, features.size(), outputTile.rows, [&](Expr feature) {
          outputTile.multiply({.scalars = {valuesOf(task).at(0, feature), 1, valuePitch},
                               .panel = scoresOf(task),
                               .depth = stepsOver(keySpan.count),
                               .sums = tile.softmax.outputs.from(feature),
                               .adds = true,
                               .isShallow = true});
        });
      });
  task.countFlops(tile.span.count * keySpan.count * flopsPerPair());
}

/// Multiplies one register tile of scores, from `key` on.
void AttentionEmitter::multiplyScores(const QueryTile &tile, const Span &keySpan, Expr key) const {
  scoreTile.multiply({.scalars = {keysOf(tile.task).at(key), keyPitch, 1},
                      .panel = tile.queries,
                      .depth = stepsAlong(D).size(),
                      .sums = scoresOf(tile.task).from(key),
                      .prefetches = prefetchKeys(tile, keySpan.first + key + keyTile)});
}

/// Speculation takes the scores as they leave the register tile, so no code may change them. Few
/// keys would not repay the time that it takes to compile.
bool AttentionEmitter::canSpeculate() const {
  return op.getScore().empty() && op.getDropout().empty() && keys.size() > 2 * keyTile &&
         (!takesPairs || scoreTile.rows % 2 == 0);
}

/// Makes all scores of the tile, and then their weights.
void AttentionEmitter::weigh(const QueryTile &tile, const Span &keySpan, Expr seesAll) const {
  Builder &b = tile.task.b;
  b.loop(0, keySpan.count, scoreTile.rows, [&](Expr key) { multiplyScores(tile, keySpan, key); });

  if (Region &score = op.getScore(); !score.empty())
    rewriteScores(tile, keySpan, score, [&](RegionEvaluator &evaluator, Expr x) {
      evaluator.bind(score.getArgument(0), takesPairs ? x * scale() : x);
      return evaluator.evaluateYield(score)[0];
    });
  b.when(seesAll == 0, [&] {
    rewriteScores(tile, keySpan, op.getMask(), [&](RegionEvaluator &evaluator, Expr x) {
      return select(evaluator.evaluateYield(op.getMask())[0], x, -kInfinity);
    });
  });
  tile.softmax.update(keySpan.count);
  if (Region &dropout = op.getDropout(); !dropout.empty())
    rewriteScores(tile, keySpan, dropout, [&](RegionEvaluator &evaluator, Expr weight) {
      return select(weight == 0, 0, weight * evaluator.evaluateYield(dropout)[0]);
    });
}

void AttentionEmitter::rewriteScores(const QueryTile &tile, const Span &keySpan, Region &region,
                                     function_ref<Expr(RegionEvaluator &, Expr)> rewrite) const {
  ScoreTile scored{tile.task, tile.group, keySpan, tile.span, lanes};
  scored.forEach(&region, [&](RegionEvaluator &evaluator, Expr key, Expr column) {
    Pointer place = scoresOf(tile.task).at(key, column);
    place.store(tile.task.b.as(vectorOf(element, lanes), rewrite(evaluator, place.load(lanes))));
  });
}

Expr AttentionEmitter::valuesAreFinite(const Task &task, Expr keyCount) const {
  Builder &b = task.b;
  // x - x is 0 if x is finite, and otherwise a NaN, which has bits set.
  Type bits = element.isF32() ? b.i32 : b.i64;
  Variable any = b.variable(vectorOf(bits, lanes), 0);
  b.loop(stepsOver(keyCount), [&](Expr row) {
    b.loop(0, features.size(), lanes, [&](Expr feature) {
      for (Expr x : partsOf(valuesOf(task).at(row, feature).load(lanes)))
        any.set(any.get() | bitcast(x - x, bits)); // NOLINT(misc-redundant-expression)
    });
  });
  return combineLanes(any.get(), operator|) == 0;
}

/// The slow way to add a tile's values, in which one with no weight has no effect even if it is
/// NaN.
void AttentionEmitter::addSeenValues(const QueryTile &tile, Expr keyCount) const {
  const Task &task = tile.task;
  Builder &b = task.b;
  b.loop(features.size(), [&](Expr feature) {
    b.loop(0, width, lanes, [&](Expr column) {
      Variable sum = b.variable(vectorOf(element, lanes), 0);
      b.loop(stepsOver(keyCount), [&](Expr row) {
        for (auto [weight, value] : llvm::zip(partsOf(scoresOf(task).at(row, column).load(lanes)),
                                              partsOf(valuesOf(task).at(row, feature).load())))
          sum.set(multiplyAdd(select(weight == 0, 0, value), weight, sum.get()));
      });
      Pointer place = tile.softmax.outputs.at(feature, column);
      place.store(place.load(lanes) + sum.get());
    });
  });
}

} // namespace

Emitter createAttentionEmitter(AttentionKernelOp op, const std::string &name,
                               const CpuSubtarget &subtarget) {
  return std::make_unique<AttentionEmitter>(op, name, subtarget);
}

} // namespace mw::cpu
