#include "compiler/PredictFlops.h"

#include "ir/Phase.h"
#include "ir/Program.h"
#include "passes/attention/KeySchedule.h"
#include "passes/experts/ExpertSharding.h"
#include "passes/partition/AttentionKernels.h"

namespace mw {
namespace {

/// What the devices do of one attention, in pairs of a query and a key, with tiles of one size.
class AttentionWork {
public:
  /// `data` may be null.
  AttentionWork(AnyAttention op, const AttentionChoice &choice, const KernelPlan &plan,
                const MaskData *data)
      : op(op), mesh(getMesh(op)), choice(choice), schedule(op, choice, mesh), plan(plan),
        data(data) {}

  /// The fraction of its tiles that the busiest device does not skip: in one step of a halo, or
  /// else in all steps.
  double busiestFraction(int64_t haloStep) const {
    auto [first, last] =
        choice.halo ? std::pair(haloStep, haloStep + 1) : std::pair(int64_t{0}, schedule.steps());
    int64_t keys = (last - first) * schedule.countKeysAt(first);
    return *llvm::max_element(pairsOfDevices(first, last)) / static_cast<double>(keys) /
           static_cast<double>(schedule.queriesOf(0, 1).size);
  }

  /// The busiest device's work over the mean.
  double imbalance() const {
    SmallVector<double> pairs = pairsOfDevices(0, schedule.steps());
    double mean = std::reduce(pairs.begin(), pairs.end()) / static_cast<double>(pairs.size());
    return mean > 0 ? *llvm::max_element(pairs) / mean : 1;
  }

private:
  /// Up to so many tiles of keys, all tiles are counted. Beyond it, some stand for the others.
  bool isLong() const { return op.getSize(ScoreDim::Key) > 256 * plan.keyTile; }

  /// For one row. Without data, the work varies smoothly from one device to the next, so in a large
  /// group both ends stand for all. But those lack a halo on one side.
  SmallVector<double> pairsOfDevices(int64_t first, int64_t last) const {
    int64_t count = std::ssize(schedule.members);
    auto places = llvm::to_vector(llvm::seq(count));
    if (!data && count > 2 && (isLong() || count > 8))
      places = {0, count - 1};
    if (std::ssize(places) < count && choice.halo)
      places.push_back(count / 2);

    SmallVector<double> all;
    for (int64_t place : places) {
      if (!data) {
        all.push_back(pairsOf(place, first, last, {}));
        continue;
      }
      int64_t batch = op.getSize(ScoreDim::Batch), rows = localSize(batch, choice[ScoreDim::Batch]);
      for (int64_t device : mesh.group(0, axesOf(choice[ScoreDim::Batch]))) {
        double &pairs = all.emplace_back();
        for (int64_t index : llvm::seq(rows))
          if (int64_t row = globalIndex(mesh, batch, choice[ScoreDim::Batch], device, index);
              row < batch)
            pairs += pairsOf(place, first, last, data->boundsIn(row)) / static_cast<double>(rows);
      }
    }
    return all;
  }

  double pairsOf(int64_t place, int64_t first, int64_t last, ArrayRef<ExtraBounds> known) const {
    TiledRun queries = schedule.queriesOf(place, plan.queryTile);
    SmallVector<TiledRun> keys;
    if (isLong() && choice.isRing() && !choice.halo)
      keys.push_back({op.getSize(ScoreDim::Key), plan.keyTile, std::identity()});
    else
      for (int64_t step : llvm::seq(first, last))
        keys.append(schedule.keysAt(place, step, plan.keyTile));

    // Only a few tiles of queries see a halo, and a sample would miss them.
    bool samples = isLong() && !data && (!choice.halo || last == 1);
    double pairs = 0;
    for (const TiledRun &run : keys)
      pairs += samples ? sampledPairs(queries, run)
                       : static_cast<double>(countUnmaskedPairs(op, queries, run, known));
    return pairs;
  }

  /// From evenly spaced tiles of the queries.
  double sampledPairs(const TiledRun &queries, const TiledRun &keys) const {
    int64_t tiles = ceilDiv(queries.size, queries.tile), samples = std::min<int64_t>(tiles, 8);
    double pairs = 0, sampled = 0;
    for (int64_t sample = 0; sample < samples; ++sample) {
      int64_t first = tiles * (2 * sample + 1) / (2 * samples) * queries.tile;
      TiledRun tile{std::min(queries.tile, queries.size - first), queries.tile,
                    [&](int64_t index) { return queries.position(first + index); }};
      pairs += static_cast<double>(countUnmaskedPairs(op, tile, keys));
      sampled += static_cast<double>(tile.size);
    }
    return pairs * static_cast<double>(queries.size) / sampled;
  }

  mutable AnyAttention op;
  Mesh mesh;
  const AttentionChoice &choice;
  KeySchedule schedule;
  const KernelPlan &plan;
  const MaskData *data;
};

/// An attention or its gradient, with what is known of it.
struct KnownAttention {
  AnyAttention op;
  std::optional<AttentionChoice> choice;
  std::shared_ptr<const MaskData> data;
  /// Its entry in the report, until that has its balance.
  Report::Attention *entry = nullptr;
  /// By the step of a halo, and the tiles' sizes.
  std::map<std::array<int64_t, 3>, double> fractions;
};

std::vector<KnownAttention> findAttentions(func::FuncOp sharded, const TensorFile *inputs,
                                           Report &report) {
  Mesh mesh = getMesh(sharded);
  std::vector<KnownAttention> all;
  DenseMap<Attribute, std::shared_ptr<const MaskData>> ofOrigin;
  auto entry = report.attention.begin();
  sharded.walk([&](AnyAttention op) {
    KnownAttention &known = all.emplace_back(op, getAttentionChoice(op, mesh));
    Attribute origin = op->getAttr(kOriginAttr);
    if (inputs)
      known.data = origin && ofOrigin.contains(origin)
                       ? ofOrigin[origin]
                       : ofOrigin[origin] = MaskData::find(op, *inputs);
    if (known.choice && isa<AttentionOp>(op) && phaseOf(op.getOperation()) == Phase::Forward)
      known.entry = &*entry++;
  });
  return all;
}

} // namespace

LaunchFlops predictFlops(func::FuncOp fused, const KernelTable &kernels, func::FuncOp sharded,
                         const TensorFile *inputs, Report &report) {
  std::vector<KnownAttention> attentions = findAttentions(sharded, inputs, report);
  LaunchFlops all;
  fused.walk<WalkOrder::PreOrder>([&](KernelOpInterface op) {
    const KernelPlan &plan = kernels.planOf(op);
    all[op] = static_cast<double>(plan.flops) * occupancyOf(op);
    auto number = op->getAttrOfType<IntegerAttr>(kAttentionNumberAttr);
    if (!number || !attentions[number.getInt()].choice)
      return WalkResult::skip();

    KnownAttention &known = attentions[number.getInt()];
    auto marked = op->getAttrOfType<IntegerAttr>(kHaloStepAttr);
    int64_t step = marked ? marked.getInt() : 0;
    auto [fraction, isNew] = known.fractions.try_emplace({step, plan.queryTile, plan.keyTile});
    if (isNew) {
      AttentionWork work(known.op, *known.choice, plan, known.data.get());
      fraction->second = work.busiestFraction(step);
      if (known.data && known.entry)
        std::exchange(known.entry, nullptr)->imbalance = work.imbalance();
    }
    all[op] *= fraction->second;
    return WalkResult::skip();
  });
  return all;
}

} // namespace mw
