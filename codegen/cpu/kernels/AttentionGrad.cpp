// Attention's backward kernel, which recomputes the weights a tile at a time.
//
// Every pair of a query and a key adds to the gradients of both, so concurrent units must share
// neither. A head's tiles of queries and of keys are each assigned round-robin to n stripes, which
// get about the same work under any usual mask. There are n rounds, and in round r a unit takes
// stripe i of the keys and stripe i + r of the queries. It adds directly to the results, in an
// order that the shapes alone decide.
//
// Vectors run along the keys, so scores are [query, key]. A unit keeps a batch of tiles of keys
// packed, with their gradients, and passes its queries across them. The queries need no
// transposing, and outnumber the keys in grouped-query attention.
//
// Where the machine multiplies pairs of bf16, an operand is paired once for each of its products,
// along what that sums. The weights and the scores' gradients are then rounded to bf16, as they are
// on a tensor core.
#include "codegen/cpu/emit/Elements.h"
#include "codegen/cpu/emit/Transcendentals.h"
#include "codegen/cpu/kernels/AttentionDomain.h"
#include "codegen/cpu/kernels/Families.h"
#include "codegen/cpu/kernels/TileClassifier.h"

namespace mw::cpu {
namespace {

/// A whole number of register tiles on every machine.
constexpr int64_t kMostQueries = 96;
/// A batch of keys should stay in the second-level cache. Each batch packs all queries anew.
constexpr int64_t kBatchBytes = 384 << 10;
/// Each round packs all queries and keys anew, so stripes are small only where units are scarce.
constexpr int64_t kWantedGradUnits = 32, kKeysInStripe = 512, kFewestUnits = 8,
                  kFewestKeysInStripe = 128;

class AttentionGradEmitter : public KernelEmitter, AttentionDomain {
public:
  AttentionGradEmitter(AttentionGradKernelOp op, const std::string &name,
                       const CpuSubtarget &subtarget);

  KernelPlan plan() const override;
  void emit(Builder &b) const override;

private:
  struct QueryTile {
    const Task &task;
    Expr index;
    Point group;
    Span span;
  };

  struct KeyTile {
    const Task &task;
    Expr slot; ///< Its place in the batch.
    Point head;
    Span span;
    Panel keys, values, keyGrads, valueGrads; ///< [d or e, key].
    Pointer keyRows;                          ///< [key, d], in panels of `queryGradTile`.
  };

  int64_t flopsPerPair() const { return 2 * (3 * depth.size() + 2 * features.size()); }
  int64_t chooseStripes() const;

  void emitUnit(const Task &task, Expr unit, Expr round) const;
  QueryTile queryTileAt(const Task &task, const Point &head, Expr index) const;
  KeyTile keyTileAt(const Task &task, const Point &head, Expr index, Expr slot) const;

  void startQueryGrads(const QueryTile &tile) const;
  void packQueries(const QueryTile &tile) const;
  void addQueryGrads(const QueryTile &tile) const;
  void packKeys(const KeyTile &tile) const;
  void addKeyGrads(const KeyTile &tile, Expr round) const;

  void processTile(const QueryTile &ofQueries, const KeyTile &ofKeys, Expr seesAll,
                   Expr isFirst) const;
  void weigh(const ScoreTile &tile, bool masks) const;
  void pairWeights(const ScoreTile &tile) const;

  /// Pairs cannot be scaled exactly, so their products are.
  Expr earlyScale() const { return takesPairs ? Expr(1) : scale; }
  Expr lateScale() const { return takesPairs ? scale : Expr(1); }
  TensorView queryView(const Task &task) const {
    return view(task, op.getQuery(), op.getQueryAccess(), kQueryDims);
  }
  TensorView outputGradView(const Task &task) const {
    return view(task, op.getOutputGrad(), op.getOutputGradAccess(), kOutputDims);
  }
  /// [query, d or e], for the product that sums over `dim`.
  Panel queriesOf(const Task &task, Dim dim) const {
    return {packedQueries[dim == Query].in(task.local), queryPitch};
  }
  Panel outputGradsOf(const Task &task, Dim dim) const {
    return {outputGrads[dim == Query].in(task.local), outputPitch};
  }
  Panel weightsOf(const Task &task) const { return {weights.in(task.local), width}; }
  /// [query, key], likewise.
  Panel scoreGradsOf(const Task &task, Dim dim = Query) const {
    return {scoreGrads[dim == Query].in(task.local), width};
  }
  /// The panel that starts at this index of d.
  Panel queryGradsOf(const Task &task, Expr start) const {
    return {queryGrads.in(task.local) + start * paddedQueries, queryGradTile.columns()};
  }

  mutable AttentionGradKernelOp op;
  double scale;

  int64_t queryTile, keyTile;
  RegisterTile scoreTile, queryGradTile, keyGradTile, valueGradTile;
  int lanes;
  /// Padded sizes: the keys and the queries of a tile, d and e.
  int64_t width, paddedQueries, paddedDepth, paddedFeatures;
  int64_t queryPitch, outputPitch, keyStateSize;
  /// For each head. Tiles of queries have the groups innermost.
  int64_t queryTiles, keyTiles, stripes, tilesPerBatch;

  Workspace local;
  Workspace::Array keyStates, queryGrads, weights;
  /// Paired along the rows, and across them. Without pairs, the two are one.
  std::array<Workspace::Array, 2> packedQueries, outputGrads, scoreGrads;
  /// For each query: what its scores are lowered by, 1 / sum, and delta.
  Workspace::Array shifts, inverses, deltas;
  ParallelStage stage;
};

AttentionGradEmitter::AttentionGradEmitter(AttentionGradKernelOp op, const std::string &name,
                                           const CpuSubtarget &subtarget)
    : AttentionDomain(op.getSizes(), op.getQuery()), op(op),
      scale(op.getScale().convertToDouble()) {
  auto block = static_cast<int64_t>(op.getBlock());
  int64_t flops = flopsPerPair() * pairs();
  queryTile = std::min({block, queries.size(), kMostQueries});
  scoreTile =
      RegisterTile::choose(subtarget, element, queryTile, std::min(block, keys.size()), flops);
  lanes = static_cast<int>(scoreTile.lanes);
  width = scoreTile.columns();
  keyTile = std::min({block, keys.size(), width});
  queryGradTile = RegisterTile::chooseEven(subtarget, element, queryTile, depth.size(), flops);
  keyGradTile = RegisterTile::choose(subtarget, element, depth.size(), width, flops);
  valueGradTile = RegisterTile::choose(subtarget, element, features.size(), width, flops);
  takesPairs = suitsPairs(op, subtarget) && features.size() % 2 == 0;
  for (RegisterTile *tile : {&scoreTile, &queryGradTile, &keyGradTile, &valueGradTile})
    tile->takesPairs = takesPairs;

  paddedQueries =
      std::max(roundUp(queryTile, scoreTile.rows), roundUp(queryTile, queryGradTile.rows));
  paddedQueries = roundUp(paddedQueries, lanes);
  paddedDepth = roundUp(roundUp(depth.size(), keyGradTile.rows), lanes);
  paddedFeatures = roundUp(roundUp(features.size(), valueGradTile.rows), lanes);
  queryPitch = spreadingPitch(paddedDepth, lanes);
  outputPitch = spreadingPitch(paddedFeatures, lanes);
  int64_t panelledDepth = roundUp(depth.size(), queryGradTile.columns());
  keyStateSize = (2 * (paddedDepth + paddedFeatures) + panelledDepth) * width;

  queryTiles = ceilDiv(queries.size(), queryTile) * groups.size();
  keyTiles = ceilDiv(keys.size(), keyTile);
  stripes = chooseStripes();
  int64_t fitting = ceilDiv(kBatchBytes, keyStateSize * bytesOfScalar(element));
  tilesPerBatch = evenChunk(ceilDiv(keyTiles, stripes), fitting, 1);

  auto addOperand = [&](int64_t pitch) {
    Workspace::Array first = local.add(element, paddedQueries * pitch);
    return std::array{first, takesPairs ? local.add(element, paddedQueries * pitch) : first};
  };
  keyStates = local.add(element, tilesPerBatch * keyStateSize);
  packedQueries = addOperand(queryPitch);
  outputGrads = addOperand(outputPitch);
  queryGrads = local.add(element, paddedQueries * panelledDepth);
  weights = local.add(element, std::max({paddedQueries, paddedDepth, paddedFeatures}) * width);
  scoreGrads = addOperand(width);
  for (Workspace::Array *statistic : {&shifts, &inverses, &deltas})
    *statistic = local.add(element, paddedQueries);
  int64_t units = heads.size() * stripes;
  stage = ParallelStage(name, units, flops / (units * stripes * 2 * lanes));
}

int64_t AttentionGradEmitter::chooseStripes() const {
  int64_t count = 1;
  for (; heads.size() * count < kWantedGradUnits; count *= 2) {
    int64_t fewestKeys = heads.size() * count < kFewestUnits ? kFewestKeysInStripe : kKeysInStripe;
    if (2 * count > std::min(queryTiles, keys.size() / fewestKeys))
      break;
  }
  return count;
}

KernelPlan AttentionGradEmitter::plan() const {
  return {.kernel = {.stages = stage.describeRounds(stripes), .localBytes = local.bytes()},
          .flops = flopsPerPair() * pairs(),
          .queryTile = queryTile,
          .keyTile = keyTile};
}

void AttentionGradEmitter::emit(Builder &b) const {
  stage.emitRounds(b, op, stripes,
                   [&](const Task &task, Expr unit, Expr round) { emitUnit(task, unit, round); });
}

void AttentionGradEmitter::emitUnit(const Task &task, Expr unit, Expr round) const {
  Builder &b = task.b;
  Digits digits(unit);
  Point head = Point().with(heads, digits.take(heads.size()));
  Expr keyStripe = digits.rest(), queryStripe = (keyStripe + round) % stripes;
  auto forEachQueryTile = [&](function_ref<void(const QueryTile &)> body) {
    b.loop(queryStripe, queryTiles, stripes,
           [&](Expr index) { body(queryTileAt(task, head, index)); });
  };

  b.when(round == 0,
         [&] { forEachQueryTile([&](const QueryTile &tile) { startQueryGrads(tile); }); });
  b.loop(keyStripe, keyTiles, stripes * tilesPerBatch, [&](Expr first) {
    auto forEachKeyTile = [&](function_ref<void(const KeyTile &)> body) {
      b.loop(min((keyTiles + stripes - 1 - first) / stripes, tilesPerBatch),
             [&](Expr slot) { body(keyTileAt(task, head, first + slot * stripes, slot)); });
    };
    forEachKeyTile([&](const KeyTile &tile) { packKeys(tile); });
    forEachQueryTile([&](const QueryTile &ofQueries) {
      Variable packed = b.variable(b.i1, false);
      forEachKeyTile([&](const KeyTile &ofKeys) {
        auto verdict = TileClassifier(task, op.getMask(), head, queryRows, queries, ofKeys.span)
                           .classify(ofQueries.group, ofQueries.span);
        b.when(verdict.seesAny, [&] {
          b.when(~packed.get(), [&] { packQueries(ofQueries); });
          processTile(ofQueries, ofKeys, verdict.seesAll, ~packed.get());
          packed.set(true);
        });
      });
      b.when(packed.get(), [&] { addQueryGrads(ofQueries); });
    });
    forEachKeyTile([&](const KeyTile &tile) { addKeyGrads(tile, round); });
  });
}

AttentionGradEmitter::QueryTile
AttentionGradEmitter::queryTileAt(const Task &task, const Point &head, Expr index) const {
  return {.task = task,
          .index = index,
          .group = head.with(groups, index % groups.size()),
          .span = Span::chunk(queries, queryTile, index / groups.size())};
}

AttentionGradEmitter::KeyTile AttentionGradEmitter::keyTileAt(const Task &task, const Point &head,
                                                              Expr index, Expr slot) const {
  Panel state{keyStates.in(task.local) + slot * keyStateSize, width};
  int64_t both = paddedDepth + paddedFeatures;
  return {.task = task,
          .slot = slot,
          .head = head,
          .span = Span::chunk(keys, keyTile, index),
          .keys = state,
          .values = {state.at(paddedDepth), width},
          .keyGrads = {state.at(both), width},
          .valueGrads = {state.at(both + paddedDepth), width},
          .keyRows = state.at(2 * both)};
}

//===------------------------------------------------------------------------------------------===//
// Into and out of the workspace
//===------------------------------------------------------------------------------------------===//

void AttentionGradEmitter::startQueryGrads(const QueryTile &tile) const {
  const Task &task = tile.task;
  forEachRowVector(
      task.b, tile.group, tile.span, Span::all(depth), lanes, [&](const Point &point, Expr, Expr) {
        Expr start = op.getState() ? denseView(task, op.getState(), kQueryDims).load(point)
                                   : task.b.as(element, 0);
        denseView(task, op.getQueryGrad(), kQueryDims).store(point, start);
      });
}

void AttentionGradEmitter::packQueries(const QueryTile &tile) const {
  const Task &task = tile.task;
  // Scaling where the forward kernel does gives the very same scores.
  pack(along(D, queryView(task)), tile.group, tile.span, Span::all(stepsAlong(D)),
       queriesOf(task, D), earlyScale());
  pack(along(E, outputGradView(task)), tile.group, tile.span, Span::all(stepsAlong(E)),
       outputGradsOf(task, E));
  if (takesPairs) {
    packPairsOfRows(queryView(task), tile.group, tile.span, Span::all(depth),
                    queriesOf(task, Query));
    packPairsOfRows(outputGradView(task), tile.group, tile.span, Span::all(features),
                    outputGradsOf(task, Query));
  }
  task.b.loop(tile.span.count, [&](Expr row) {
    Point query = tile.group.with(queries, tile.span.first + row);
    auto load = [&](Value tensor) { return denseView(task, tensor, kStatisticDims).load(query); };
    Expr sum = load(op.getSum());
    (shifts.in(task.local) + row).store(select(sum == 0, kInfinity, load(op.getMax())));
    (inverses.in(task.local) + row).store(1.0 / sum);
    (deltas.in(task.local) + row).store(load(op.getDelta()));
  });
}

void AttentionGradEmitter::addQueryGrads(const QueryTile &tile) const {
  const Task &task = tile.task;
  TensorView result = denseView(task, op.getQueryGrad(), kQueryDims);
  task.b.loop(0, depth.size(), queryGradTile.columns(), [&](Expr start) {
    Panel sums = queryGradsOf(task, start);
    Span some = Span::all(depth).chunkAt(start, sums.pitch);
    forEachRowVector(
        task.b, tile.group, tile.span, some, lanes, [&](const Point &point, Expr row, Expr column) {
          result.store(point, result.load(point) + sums.at(row, column).load(lanes) * lateScale());
        });
  });
}

void AttentionGradEmitter::packKeys(const KeyTile &tile) const {
  const Task &task = tile.task;
  TensorView keyView = view(task, op.getKey(), op.getKeyAccess(), kKeyDims);
  TensorView valueView = view(task, op.getValue(), op.getValueAccess(), kValueDims);
  fill(tile.keys.data, keyStateSize, 0);
  pack(along(D, keyView), tile.head, Span::all(stepsAlong(D)), tile.span, tile.keys);
  pack(along(E, valueView), tile.head, Span::all(stepsAlong(E)), tile.span, tile.values);
  int64_t columns = queryGradTile.columns();
  task.b.loop(0, depth.size(), columns, [&](Expr start) {
    Span some = Span::all(depth).chunkAt(start, columns);
    Panel rows{tile.keyRows + start * width, columns};
    if (takesPairs)
      packPairsOfRows(keyView, tile.head, tile.span, some, rows);
    else
      pack(keyView, tile.head, tile.span, some, rows, scale);
  });
}

void AttentionGradEmitter::addKeyGrads(const KeyTile &tile, Expr round) const {
  const Task &task = tile.task;
  auto add = [&](const Panel &sums, const TensorView &result, Dim dim, const LoopAxis &axis,
                 Expr factor) {
    // The weights' room is free now, and takes the sums with a row for each key.
    Panel rows{weights.in(task.local), roundUp(axis.size(), lanes)};
    pack(TensorView(sums.data.address, element, spread({1, width}, {Key, dim})), {},
         {keys, 0, tile.span.count, tile.span.granule}, Span::all(axis), rows, factor);
    forEachRowVector(task.b, tile.head, tile.span, Span::all(axis), lanes,
                     [&](const Point &point, Expr row, Expr column) {
                       Expr before = select(round == 0, 0, result.load(point));
                       result.store(point, before + rows.at(row, column).load(lanes));
                     });
  };
  add(tile.keyGrads, denseView(task, op.getKeyGrad(), kKeyDims), D, depth, lateScale());
  add(tile.valueGrads, denseView(task, op.getValueGrad(), kValueDims), E, features, 1);
}

//===------------------------------------------------------------------------------------------===//
// One tile of scores
//===------------------------------------------------------------------------------------------===//

void AttentionGradEmitter::processTile(const QueryTile &ofQueries, const KeyTile &ofKeys,
                                       Expr seesAll, Expr isFirst) const {
  const Task &task = ofQueries.task;
  Builder &b = task.b;
  Expr queryCount = ofQueries.span.count;
  // The tiles of keys each prefetch a part of the next queries, and of these queries' gradients.
  QueryTile next = queryTileAt(task, ofKeys.head, ofQueries.index + stripes);
  auto ahead = [&](const TensorView &view, const QueryTile &tile, Expr row, const LoopAxis &axis) {
    return prefetchOneLine(view, tile.group.with(queries, tile.span.first + row), Query, axis,
                           ofKeys.slot);
  };

  auto multiplyRows = [&](const Panel &rows, const TensorView &source, Dim dim, const Panel &panel,
                          const Panel &sums) {
    b.loop(0, queryCount, scoreTile.rows, [&](Expr row) {
      scoreTile.multiply({.scalars = {rows.at(row), rows.pitch, 1},
                          .panel = panel,
                          .depth = stepsAlong(dim).size(),
                          .sums = sums.from(row),
                          .prefetches = {ahead(source, next, row, {sizes, {dim}})}});
    });
  };
  multiplyRows(queriesOf(task, D), queryView(task), D, ofKeys.keys, weightsOf(task));
  multiplyRows(outputGradsOf(task, E), outputGradView(task), E, ofKeys.values, scoreGradsOf(task));

  ScoreTile tile{task, ofQueries.group, ofQueries.span, ofKeys.span, lanes};
  b.when(seesAll, [&] { weigh(tile, /*masks=*/false); }, [&] { weigh(tile, /*masks=*/true); });
  if (takesPairs)
    pairWeights(tile);

  auto addColumns = [&](const RegisterTile &registers, const Panel &rows, const LoopAxis &axis,
                        const Panel &panel, const Panel &sums) {
    b.loop(0, axis.size(), registers.rows, [&](Expr column) {
      registers.multiply({.scalars = {rows.at(0, column), 1, rows.pitch},
                          .panel = panel,
                          .depth = stepsOver(queryCount),
                          .sums = sums.from(column),
                          .adds = true,
                          .isShallow = true});
    });
  };
  addColumns(valueGradTile, outputGradsOf(task, Query), features, weightsOf(task),
             ofKeys.valueGrads);
  addColumns(keyGradTile, queriesOf(task, Query), depth, scoreGradsOf(task), ofKeys.keyGrads);

  TensorView result = denseView(task, op.getQueryGrad(), kQueryDims);
  b.loop(0, depth.size(), queryGradTile.columns(), [&](Expr start) {
    b.loop(0, queryCount, queryGradTile.rows, [&](Expr row) {
      queryGradTile.multiply({.scalars = {scoreGradsOf(task, Key).at(row), width, 1},
                              .panel = {ofKeys.keyRows + start * width, queryGradTile.columns()},
                              .depth = stepsOver(ofKeys.span.count),
                              .sums = queryGradsOf(task, start).from(row),
                              .adds = ~isFirst,
                              .prefetches = {ahead(result, ofQueries, row, depth)},
                              .isShallow = true});
    });
  });
  task.countFlops(queryCount * ofKeys.span.count * flopsPerPair());
}

/// Turns the scores into the weights that the values had, and the weights' gradients into the
/// scores'.
void AttentionGradEmitter::weigh(const ScoreTile &tile, bool masks) const {
  const Task &task = tile.task;
  Region &score = op.getScore(), &mask = op.getMask(), &dropout = op.getDropout();
  // A weight this small is lost in any sum, but would lead to subnormal numbers, which are slow.
  double smallestExponent = element.isF32() ? -56 : -448;
  SmallVector<Region *> regions{&score, &dropout};
  if (masks)
    regions.push_back(&mask);

  tile.forEach(regions, [&](RegionEvaluator &evaluator, Expr row, Expr column) {
    auto ofRow = [&](const Workspace::Array &array) { return (array.in(task.local) + row).load(); };
    Pointer weight = weightsOf(task).at(row, column), grad = scoreGradsOf(task).at(row, column);
    SmallVector<Expr> changed{weight.load(lanes) * lateScale(), 1};
    if (!score.empty()) {
      evaluator.bind(score.getArgument(0), changed[0]);
      changed = evaluator.evaluateYield(score);
    }
    Expr exponent = task.b.as(vectorOf(element, lanes), changed[0] - ofRow(shifts));
    Expr vanishes = exponent < smallestExponent;
    if (masks)
      vanishes = vanishes | ~evaluator.evaluateYield(mask)[0];

    Expr factor = dropout.empty() ? 1 : evaluator.evaluateYield(dropout)[0];
    Expr p = quickExp(exponent) * ofRow(inverses);
    Expr scoreGrad = p * (factor * grad.load(lanes) - ofRow(deltas)) * changed[1];
    weight.store(select(vanishes, 0, p * factor));
    grad.store(select(vanishes, 0, scoreGrad));
  });
}

/// Rounds what `weigh` left to bf16. Both are paired along the queries, in place, and the scores'
/// gradients along the keys as well. An odd last query or key is paired with a zero.
void AttentionGradEmitter::pairWeights(const ScoreTile &tile) const {
  const Task &task = tile.task;
  Builder &b = task.b;
  Type half = elementOf(op.getQuery());
  b.when(tile.rows.count % 2 != 0, [&] {
    fill(weightsOf(task).at(tile.rows.count), width, 0);
    fill(scoreGradsOf(task).at(tile.rows.count), width, 0);
  });
  b.when(tile.columns.count % 2 != 0, [&] {
    b.loop(tile.rows.count, [&](Expr row) {
      scoreGradsOf(task).at(row, tile.columns.count).store(b.as(element, 0));
    });
  });

  b.loop(stepsOver(tile.rows.count), [&](Expr pair) {
    for (int64_t column = 0; column < width; column += lanes) {
      auto join = [&](const Panel &panel) {
        std::array rounded{addHalfPlace(panel.at(pair * 2, column).load(lanes)),
                           addHalfPlace(panel.at(pair * 2 + 1, column).load(lanes))};
        panel.at(pair, column).store(joinPair(rounded[0], rounded[1]));
        return rounded;
      };
      join(weightsOf(task));
      for (auto [index, grads] : llvm::enumerate(join(scoreGradsOf(task)))) {
        Pointer row = scoreGradsOf(task, Key).at(pair * 2 + index).as(storedType(half));
        (row + column).store(toStored(grads, half));
      }
    }
  });
}

} // namespace

Emitter createAttentionGradEmitter(AttentionGradKernelOp op, const std::string &name,
                                   const CpuSubtarget &subtarget) {
  return std::make_unique<AttentionGradEmitter>(op, name, subtarget);
}

} // namespace mw::cpu
