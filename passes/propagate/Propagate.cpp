// Spreads names and shardings from the annotated values to all others.
//
// A sharding only ever grows, by axes that its tensor does not use yet, so a fixed point is
// reached. Whatever spreads first therefore wins: with `heads -> tp` before `length -> sp+tp`,
// every tensor that has heads holds tp there before the length can ask for it.

#include "ir/Program.h"
#include "ir/Types.h"
#include "passes/Passes.h"
#include "passes/propagate/Claims.h"
#include "passes/propagate/Projection.h"
#include "passes/propagate/RowStatistics.h"
#include "passes/propagate/Seeds.h"
#include "passes/stages/Stages.h"
#include "sharding/AxisSets.h"

#include <set>

namespace mw {

#define GEN_PASS_DEF_PROPAGATE
#include "passes/Passes.h.inc"

namespace {

class Propagator {
public:
  Propagator(func::FuncOp function, ArrayRef<Seed> seeds, Annotations seeded)
      : groups(collectFactorGroups(function)), statistics(findRowStatistics(function)),
        annotations(std::move(seeded)) {
    for (const Seed &seed : seeds) {
      for (auto [dim, cause] : llvm::enumerate(annotations.at(seed.value).causes)) {
        ranks.insert(cause.rank);
        if (!llvm::is_contained(seed.open, dim))
          fixed.insert({seed.value, dim});
      }
    }
    for (Value argument : function.getArguments())
      annotations.try_emplace(argument, rankOf(argument));
    for (auto [index, group] : llvm::enumerate(groups)) {
      for (Value tensor : group.tensors) {
        annotations.try_emplace(tensor, rankOf(tensor));
        groupsOf[tensor].push_back(index);
      }
    }
  }

  Annotations run() && {
    untilSettled([&](const FactorGroup &group) {
      for (Value tensor : spreadNames(group, annotations))
        changed(tensor);
    });
    for (int64_t rank : ranks) {
      untilSettled([&](const FactorGroup &group) { spreadShardings(group, rank); });
      reserveForStatistics();
    }
    return std::move(annotations);
  }

private:
  /// Visits every group, and again whenever one of its tensors has changed. A contraction waits
  /// until no other group changes anything.
  void untilSettled(function_ref<void(const FactorGroup &)> visit) {
    for (size_t index = 0; index < groups.size(); ++index)
      enqueue(index);
    while (!pending.empty())
      visit(groups[pending.extract(pending.begin()).value().second]);
  }

  void enqueue(size_t index) { pending.emplace(groups[index].contracts(), index); }

  void changed(Value tensor) {
    for (size_t index : groupsOf[tensor])
      enqueue(index);
  }

  /// Keeps later rules from sharding the statistics of rows across the axes that shard the rows.
  void reserveForStatistics() {
    for (auto &[reduction, values] : statistics)
      for (int64_t dim : reduction.getDims())
        for (Axis axis : axesOf(annotations[reduction.getInput()].sharding.dims[dim]))
          for (Value value : values)
            if (!covers(reserved[value], axis))
              reserved[value].push_back(axis);
  }

  void spreadShardings(const FactorGroup &group, int64_t rank) {
    for (const Claim &claim : collectClaims(group, annotations)) {
      if (claim.cause.rank > rank)
        return;
      for (auto [tensor, dims] : llvm::zip(group.tensors, group.rule.tensors))
        for (auto [dim, factors] : llvm::enumerate(dims))
          if (!fixed.contains({tensor, dim}) && llvm::is_contained(factors, claim.factor))
            offer(tensor, dim, factors, claim, group.rule);
    }
  }

  /// Extends the splits of one dimension by as much of `claim` as it can take.
  void offer(Value tensor, size_t dim, const DimFactors &factors, const Claim &claim,
             const FactorRule &rule) {
    if (shapeOf(tensor)[dim] == 1)
      return;
    Annotation &annotation = annotations[tensor];
    Splits &current = annotation.sharding.dims[dim];
    SmallVector<Splits, 2> parts = project(current, factors, rule);
    parts[llvm::find(factors, claim.factor) - factors.begin()] = claim.splits;
    Splits extended = extend(current, compose(parts, factors, rule), [&](Axis axis) {
      return annotation.sharding.isFree(axis) && !conflicts(reserved[tensor], axis);
    });
    if (extended == current)
      return;
    current = extended;
    annotation.causes[dim] = claim.cause;
    changed(tensor);
  }

  std::vector<FactorGroup> groups;
  std::vector<RowStatistic> statistics;
  Annotations annotations;
  DenseMap<Value, std::vector<Axis>> reserved;
  DenseMap<Value, SmallVector<size_t>> groupsOf;
  /// The dimensions whose sharding was given.
  DenseSet<std::pair<Value, size_t>> fixed;
  std::set<int64_t> ranks;
  std::set<std::pair<bool, size_t>> pending;
};

/// Shards, as a staged loop's iterations are, each dimension that is the same factor as those.
void seedLayers(func::FuncOp function, const Mesh &mesh, Annotations &seeded) {
  SmallVector<ScanOp> loops = findStagedLoops(function);
  if (loops.empty())
    return;
  Splits stages = stageSplitsOf(loops.front(), mesh);
  DimClasses classes = connectDims(function, Products::Apart);
  DenseSet<TensorDim> leaders;
  for (ScanOp loop : loops)
    for (Value stack : stacksAround(loop))
      leaders.insert(classes.getOrInsertLeaderValue({stack, 0}));
  for (const TensorDim &leader : leaders) {
    for (auto [tensor, dim] : classes.members(leader)) {
      Annotation &annotation = seeded.try_emplace(tensor, rankOf(tensor)).first->second;
      if (annotation.outright || shapeOf(tensor)[dim] != loops.front().getTripCount() ||
          !annotation.sharding.isFree(stages.front().axis))
        continue;
      annotation.sharding.dims[dim] = stages;
      annotation.causes[dim] = {Cause::kOutright, "the layers are divided among the stages"};
    }
  }
}

struct Propagate : impl::PropagateBase<Propagate> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    Mesh mesh = getMesh(function);
    Rules rules = getRulesOrDefault(function->getParentOfType<ModuleOp>());
    Annotations seeded;
    std::vector<Seed> seeds = collectSeeds(function);
    for (const Seed &seed : seeds) {
      FailureOr<Annotation> annotation = resolveSeed(seed, rules, mesh);
      if (failed(annotation))
        return signalPassFailure();
      seeded[seed.value] = *annotation;
    }
    seedLayers(function, mesh, seeded);
    writeAnnotations(function, Propagator(function, seeds, std::move(seeded)).run(), mesh);
  }
};

} // namespace
} // namespace mw
