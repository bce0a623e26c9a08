// Attention kernels with too few queries to fill vectors, as in decoding.
//
// Reading the keys and values is then most of the work, so all groups and queries of a head are the
// rows of one tile, and share one pass. Scores are [row, key] and outputs [row, e].
//
// The keys are split among the threads. Runs of keys are assigned round-robin to stripes, which get
// about the same work however full a cache is. A unit takes one stripe for some heads whose keys
// are adjacent in memory, and leaves an (output, max, sum) triple for each row. A second stage
// merges the triples in the order of the stripes.
#include "codegen/cpu/emit/Elements.h"
#include "codegen/cpu/emit/Transcendentals.h"
#include "codegen/cpu/kernels/AttentionDomain.h"
#include "codegen/cpu/kernels/Families.h"
#include "codegen/cpu/kernels/TileClassifier.h"
#include "ir/Types.h"

namespace mw::cpu {
namespace {

constexpr int64_t kFewQueries = 12, kMostQueryRows = 128, kMostRowsToStream = 8,
                  kWidestToStream = 256;
/// Memory is idle during a tile's softmax, so tiles are short.
constexpr int64_t kVectorsInTile = 4, kKeysInRun = 256, kWantedRunUnits = 16;
/// Memory is read quickly in contiguous blocks of this size.
constexpr int64_t kAdjacentBytes = 2 << 10;

class FewQueriesEmitter : public KernelEmitter, AttentionDomain {
public:
  FewQueriesEmitter(AttentionKernelOp op, const std::string &name, const CpuSubtarget &subtarget);

  KernelPlan plan() const override;
  void emit(Builder &b) const override;

private:
  /// The running softmax of one head's rows over one stripe.
  struct Triples {
    Panel outputs;
    Pointer maxima, sums;
  };

  int64_t flopsPerPair() const { return 2 * (depth.size() + features.size()); }

  void takeStripe(const Task &task, Expr unit) const;
  void computeScores(const Task &task, const Point &head, const Span &keySpan,
                     const Panel &scaledQueries) const;
  void streamScores(const Task &task, const Point &head, const Span &keySpan,
                    const Panel &scaledQueries) const;
  void weighRow(const Task &task, const Point &head, const Span &keySpan, Expr row,
                const Triples &triples) const;
  void addValues(const Task &task, Expr keyCount, const Panel &outputs) const;
  void addSeenValues(const Task &task, Expr keyCount, const Panel &outputs) const;
  void mergeStripes(const Task &task, Expr unit) const;

  Triples triplesOf(const Task &task, Expr head, Expr stripe) const {
    Panel outputs{allTriples.in(task.shared) + (head * stripes + stripe) * triplesSize,
                  paddedFeatures};
    return {outputs, outputs.at(paddedRows), outputs.at(paddedRows) + paddedRows};
  }
  Panel scoresOf(const Task &task) const { return {scores.in(task.local), paddedKeys}; }
  Panel valuesOf(const Task &task) const { return {packedValues.in(task.local), paddedFeatures}; }

  mutable AttentionKernelOp op;

  RegisterTile scoreTile, outputTile;
  int lanes;
  int64_t keyTile, runLength, stripes, headsPerUnit;
  int64_t paddedRows, paddedKeys, paddedDepth, paddedFeatures, queriesSize, triplesSize;

  Workspace shared, local;
  Workspace::Array allTriples, packedQueries, packedKeys, packedValues, scores, factors;
  ParallelStage stage, mergingStage;
};

FewQueriesEmitter::FewQueriesEmitter(AttentionKernelOp op, const std::string &name,
                                     const CpuSubtarget &subtarget)
    : AttentionDomain(op.getSizes(), op.getQuery()), op(op) {
  int64_t rows = queryRows.size(), flops = flopsPerPair() * pairs();
  lanes = subtarget.lanes(bytesOfScalar(element));
  keyTile = std::min({static_cast<int64_t>(op.getBlock()), keys.size(), kVectorsInTile * lanes});
  scoreTile = RegisterTile::chooseEven(subtarget, element, rows, keyTile, flops);
  outputTile = RegisterTile::chooseEven(subtarget, element, rows, features.size(), flops);
  paddedRows = roundUp(rows, scoreTile.rows);
  paddedKeys = roundUp(keyTile, scoreTile.columns());
  paddedDepth = roundUp(depth.size(), lanes);
  paddedFeatures = roundUp(features.size(), outputTile.columns());
  queriesSize = roundUp(paddedRows, lanes) * paddedDepth;
  triplesSize = roundUp(paddedRows * (paddedFeatures + 2), kCacheLine / bytesOfScalar(element));

  int64_t keyBytes = depth.size() * bytesOfScalar(elementOf(op.getKey()));
  bool interleaved = spread(op.getKeyAccess().getStrides(), kKeyDims)[Head] == depth.size();
  headsPerUnit = interleaved ? evenChunk(sizes[Head], ceilDiv(kAdjacentBytes, keyBytes), 1) : 1;
  int64_t teams = ceilDiv(heads.size(), headsPerUnit);
  runLength = roundUp(kKeysInRun, keyTile);
  stripes = std::min(ceilDiv(kWantedRunUnits, teams), ceilDiv(keys.size(), runLength));

  allTriples = shared.add(element, heads.size() * stripes * triplesSize);
  packedQueries = local.add(element, headsPerUnit * queriesSize);
  packedKeys = local.add(element, paddedDepth * paddedKeys);
  packedValues = local.add(element, paddedKeys * paddedFeatures);
  scores = local.add(element, paddedRows * paddedKeys);
  factors = local.add(element, stripes);
  stage = ParallelStage(name, teams * stripes, headsPerUnit * keyBytes * keys.size() / stripes / 2);
  mergingStage =
      ParallelStage(name + "_merge", heads.size() * rows, stripes * (16 + paddedFeatures / 4));
}

KernelPlan FewQueriesEmitter::plan() const {
  return {.kernel = {.stages = {stage.describe(), mergingStage.describe()},
                     .sharedBytes = shared.bytes(),
                     .localBytes = local.bytes()},
          .flops = flopsPerPair() * pairs(),
          .queryTile = queries.size(),
          .keyTile = keyTile};
}

void FewQueriesEmitter::emit(Builder &b) const {
  stage.emit(b, op, [&](const Task &task, Expr unit) { takeStripe(task, unit); });
  mergingStage.emit(b, op, [&](const Task &task, Expr unit) { mergeStripes(task, unit); });
}

void FewQueriesEmitter::takeStripe(const Task &task, Expr unit) const {
  Builder &b = task.b;
  Expr stripe = unit % stripes;
  Span team = Span::chunk(heads, headsPerUnit, unit / stripes);
  auto forEachHead = [&](function_ref<void(const Point &, const Panel &, const Triples &)> body) {
    b.loop(team.count, [&](Expr slot) {
      body(Point().with(heads, team.first + slot),
           {packedQueries.in(task.local) + slot * queriesSize, paddedDepth},
           triplesOf(task, team.first + slot, stripe));
    });
  };

  fill(packedKeys.in(task.local), paddedDepth * paddedKeys, 0);
  fill(packedValues.in(task.local), paddedKeys * paddedFeatures, 0);
  forEachHead([&](const Point &head, const Panel &scaledQueries, const Triples &triples) {
    fill(scaledQueries.data, paddedRows * paddedDepth, 0);
    pack(view(task, op.getQuery(), op.getQueryAccess(), kQueryDims), head, Span::all(queryRows),
         Span::all(depth), scaledQueries, op.getScale().convertToDouble());
    fill(triples.outputs.data, triplesSize, 0);
    b.loop(paddedRows, [&](Expr row) { (triples.maxima + row).store(b.as(element, -kInfinity)); });
  });

  auto attend = [&](const Span &keySpan) {
    forEachHead([&](const Point &head, const Panel &scaledQueries, const Triples &triples) {
      auto verdict = TileClassifier(task, op.getMask(), head, queryRows, queryRows, keySpan)
                         .classify(head, Span::all(queryRows));
      b.when(verdict.seesAny, [&] {
        computeScores(task, head, keySpan, scaledQueries);
        b.loop(queryRows.size(), [&](Expr row) { weighRow(task, head, keySpan, row, triples); });
        pack(view(task, op.getValue(), op.getValueAccess(), kValueDims), head, keySpan,
             Span::all(features), valuesOf(task));
        b.when(
            verdict.seesAll, [&] { addValues(task, keySpan.count, triples.outputs); },
            [&] { addSeenValues(task, keySpan.count, triples.outputs); });
        task.countFlops(keySpan.count * (queryRows.size() * flopsPerPair()));
      });
    });
  };
  b.loop(stripe * runLength, keys.size(), stripes * runLength, [&](Expr start) {
    Span run = Span::all(keys).chunkAt(start, runLength);
    b.loop(0, run.count, keyTile, [&](Expr key) { attend(run.chunkAt(key, keyTile)); });
  });
}

void FewQueriesEmitter::computeScores(const Task &task, const Point &head, const Span &keySpan,
                                      const Panel &scaledQueries) const {
  if (queryRows.size() <= kMostRowsToStream && depth.size() % lanes == 0 &&
      std::max(depth.size(), features.size()) <= kWidestToStream &&
      view(task, op.getKey(), op.getKeyAccess(), kKeyDims).isContiguousAlong(depth, lanes))
    return streamScores(task, head, keySpan, scaledQueries);
  Panel panel{packedKeys.in(task.local), paddedKeys};
  pack(view(task, op.getKey(), op.getKeyAccess(), kKeyDims), head, Span::all(depth), keySpan,
       panel);
  task.b.loop(0, paddedKeys, scoreTile.columns(), [&](Expr key) {
    task.b.loop(0, paddedRows, scoreTile.rows, [&](Expr row) {
      scoreTile.multiply({.scalars = {scaledQueries.at(row), paddedDepth, 1},
                          .panel = panel.from(0, key),
                          .depth = depth.size(),
                          .sums = scoresOf(task).from(row, key)});
    });
  });
}

/// With very few rows, each key is multiplied in place, without packing. Meanwhile its value and
/// the next tile's key are fetched, so that memory is never idle.
void FewQueriesEmitter::streamScores(const Task &task, const Point &head, const Span &keySpan,
                                     const Panel &scaledQueries) const {
  Builder &b = task.b;
  TensorView keyView = view(task, op.getKey(), op.getKeyAccess(), kKeyDims);
  TensorView valueView = view(task, op.getValue(), op.getValueAccess(), kValueDims);
  int64_t line = kCacheLine / bytesOfScalar(keyView.origin.element);
  b.loop(keySpan.count, [&](Expr index) {
    Point key = head.with(keys, keySpan.first + index);
    for (int64_t start = 0; start < std::max(depth.size(), features.size()); start += line) {
      (keyView.at(key) + (keyTile * keyView.strides[Key] + start)).prefetch();
      (valueView.at(key) + start).prefetch();
    }
    SmallVector<Expr> totals(queryRows.size());
    for (int64_t start = 0; start < depth.size(); start += lanes) {
      Expr part = keyView.load(key.with(depth, Lanes{start, lanes}));
      for (auto [row, total] : llvm::enumerate(totals)) {
        Expr query = scaledQueries.at(row, start).load(lanes);
        total = total ? multiplyAdd(query, part, total) : query * part;
      }
    }
    for (auto [row, total] : llvm::enumerate(totals))
      scoresOf(task).at(row, index).store(combineLanes(total, operator+));
  });
}

/// A row that has seen no key would otherwise subtract -inf from -inf.
Expr shiftFor(Expr largest) { return select(largest == -kInfinity, 0, largest); }

/// Turns a row's scores into weights under its new maximum, and rescales its triple to that
/// maximum.
void FewQueriesEmitter::weighRow(const Task &task, const Point &head, const Span &keySpan, Expr row,
                                 const Triples &triples) const {
  Builder &b = task.b;
  Type vector = vectorOf(element, lanes);
  Point query = head.with(queryRows, row);
  Expr before = (triples.maxima + row).load();

  Variable maxima = b.variable(vector, before);
  forEachVector(b, keySpan, lanes, [&](Lanes indices, Expr key) {
    RegionEvaluator evaluator(task, query.with(keys, indices));
    Pointer place = scoresOf(task).at(row, key);
    Expr x = place.load(lanes);
    if (Region &score = op.getScore(); !score.empty()) {
      evaluator.bind(score.getArgument(0), x);
      x = b.as(vector, evaluator.evaluateYield(score)[0]);
    }
    if (Region &mask = op.getMask(); !mask.empty())
      x = select(evaluator.evaluateYield(mask)[0], x, -kInfinity);
    if (indices.mask)
      x = select(indices.mask, x, -kInfinity);
    place.store(x);
    maxima.set(max(x, maxima.get()));
  });
  Expr largest = combineLanes(maxima.get(), max), shift = shiftFor(largest);

  Variable sums = b.variable(vector, 0);
  forEachVector(b, keySpan, lanes, [&](Lanes indices, Expr key) {
    Pointer place = scoresOf(task).at(row, key);
    Expr weight = quickExp(place.load(lanes) - shift);
    sums.set(sums.get() + weight);
    if (Region &dropout = op.getDropout(); !dropout.empty()) {
      Expr kept = RegionEvaluator(task, query.with(keys, indices)).evaluateYield(dropout)[0];
      weight = select(weight == 0, 0, weight * kept);
    }
    place.store(weight);
  });

  Expr factor = quickExp(before - shift);
  Pointer sum = triples.sums + row;
  sum.store(multiplyAdd(sum.load(), factor, combineLanes(sums.get(), operator+)));
  (triples.maxima + row).store(largest);
  b.loop(0, features.size(), lanes, [&](Expr feature) {
    Pointer output = triples.outputs.at(row, feature);
    output.store(output.load(lanes) * factor);
  });
}

void FewQueriesEmitter::addValues(const Task &task, Expr keyCount, const Panel &outputs) const {
  task.b.loop(0, paddedFeatures, outputTile.columns(), [&](Expr feature) {
    task.b.loop(0, paddedRows, outputTile.rows, [&](Expr row) {
      outputTile.multiply({.scalars = {scoresOf(task).at(row), paddedKeys, 1},
                           .panel = valuesOf(task).from(0, feature),
                           .depth = keyCount,
                           .sums = outputs.from(row, feature),
                           .adds = true});
    });
  });
}

/// The slow way, in which a value with no weight has no effect even if it is NaN.
void FewQueriesEmitter::addSeenValues(const Task &task, Expr keyCount, const Panel &outputs) const {
  Builder &b = task.b;
  b.loop(queryRows.size(), [&](Expr row) {
    b.loop(0, features.size(), lanes, [&](Expr feature) {
      Variable sum = b.variable(vectorOf(element, lanes), 0);
      b.loop(keyCount, [&](Expr key) {
        Expr weight = b.as(vectorOf(element, lanes), scoresOf(task).at(row, key).load());
        Expr value = select(weight == 0, 0, valuesOf(task).at(key, feature).load(lanes));
        sum.set(multiplyAdd(value, weight, sum.get()));
      });
      Pointer output = outputs.at(row, feature);
      output.store(output.load(lanes) + sum.get());
    });
  });
}

void FewQueriesEmitter::mergeStripes(const Task &task, Expr unit) const {
  Builder &b = task.b;
  Expr head = unit / queryRows.size(), row = unit % queryRows.size();
  Point query = Point().with(heads, head).with(queryRows, row);
  auto statistic = [&](Value tensor) { return denseView(task, tensor, kStatisticDims); };
  auto forEachStripe = [&](function_ref<void(const Triples &, Pointer)> body) {
    b.loop(stripes, [&](Expr stripe) {
      body(triplesOf(task, head, stripe), factors.in(task.local) + stripe);
    });
  };

  OperandRange state = op.getState();
  Expr before = state.empty() ? -kInfinity : statistic(state[1]).load(query);
  Variable largest = b.variable(element, before);
  forEachStripe([&](const Triples &triples, Pointer) {
    largest.set(max((triples.maxima + row).load(), largest.get()));
  });
  Expr shift = shiftFor(largest.get());
  Expr kept = state.empty() ? 0 : quickExp(before - shift);
  Variable total = b.variable(element, state.empty() ? 0 : statistic(state[2]).load(query) * kept);
  forEachStripe([&](const Triples &triples, Pointer factor) {
    factor.store(quickExp((triples.maxima + row).load() - shift));
    total.set(multiplyAdd((triples.sums + row).load(), factor.load(), total.get()));
  });
  Expr sum = total.get();
  statistic(op.getMax()).store(query, largest.get());
  statistic(op.getSum()).store(query, sum);

  TensorView output = denseView(task, op.getOutput(), kOutputDims);
  forEachVector(b, Span::all(features), lanes, [&](Lanes indices, Expr feature) {
    Point point = query.with(features, indices);
    Expr start = state.empty() ? 0 : denseView(task, state[0], kOutputDims).load(point) * kept;
    Variable merged = b.variable(vectorOf(element, lanes), start);
    forEachStripe([&](const Triples &triples, Pointer factor) {
      Expr value = triples.outputs.at(row, feature).load(lanes);
      merged.set(multiplyAdd(value, factor.load(), merged.get()));
    });
    Expr value = merged.get();
    if (op.getNormalise())
      value = roundTo(select(sum == 0, 0, value / sum), output.element);
    output.store(point, value);
  });
}

} // namespace

Emitter createFewQueriesAttentionEmitter(AttentionKernelOp op, const std::string &name,
                                         const CpuSubtarget &subtarget) {
  AttentionDomain domain(op.getSizes(), op.getQuery());
  if (domain.queries.size() > std::min(kFewQueries, static_cast<int64_t>(op.getBlock())) ||
      domain.queryRows.size() > kMostQueryRows)
    return nullptr;
  return std::make_unique<FewQueriesEmitter>(op, name, subtarget);
}

} // namespace mw::cpu
