#include "compiler/Illustrate.h"

#include "ir/Phase.h"
#include "ir/Program.h"
#include "passes/attention/AttentionChoice.h"
#include "passes/attention/MaskAnalysis.h"
#include "passes/reshard/ShardedType.h"
#include "sharding/Indexing.h"

namespace mw {

static Illustrations::Ring illustrateRing(AttentionOp op, const AttentionChoice &choice,
                                          const Mesh &mesh) {
  constexpr int64_t kMostShown = 16, kTilesAcross = 64;
  std::vector<int64_t> members = mesh.group(0, axesOf(choice[ScoreDim::Key]));
  Illustrations::Ring ring{formatLocation(op.getLoc()), std::ssize(members)};
  for (int64_t shown = std::min(ring.size, kMostShown), index = 0; index < shown; ++index)
    ring.members.push_back(members[ring.steps.emplace_back(index * ring.size / shown)]);

  auto runOf = [&](ScoreDim dim, int64_t holder) {
    int64_t size = op.getSize(dim), local = localSize(size, choice[dim]);
    return TiledRun{local, ceilDiv(local, kTilesAcross), [&, dim, size, holder](int64_t index) {
                      return globalIndex(mesh, size, choice[dim], holder, index);
                    }};
  };
  for (int64_t place : ring.steps) {
    TiledRun queries = runOf(ScoreDim::Query, members[place]);
    for (auto &visits = ring.visits.emplace_back(); int64_t step : ring.steps) {
      int64_t holder = members[(place + ring.size - step) % ring.size];
      TiledRun keys = runOf(ScoreDim::Key, holder);
      visits.push_back({holder, static_cast<double>(countUnmaskedPairs(op, queries, keys)) /
                                    static_cast<double>(queries.size) /
                                    static_cast<double>(keys.size)});
    }
  }
  return ring;
}

Illustrations illustrate(const Executable &executable, func::FuncOp sharded,
                         const MemoryPlan &memory) {
  Illustrations made;
  for (auto [op, bytes] : memory.usage())
    if (isa<KernelOpInterface, StartOp, CopyOp>(op) && !isa<KernelGroupOp>(op->getParentOp()))
      made.memory.push_back({bytes, formatLocation(op->getLoc())});

  // A result that updates an argument has its name.
  auto add = [&](const TensorSpec &spec, const Sharding &sharding) {
    if (!spec.shape.empty() &&
        !llvm::is_contained(
            llvm::map_range(made.tensors, std::mem_fn(&Illustrations::Tensor::name)), spec.name))
      made.tensors.push_back({spec.name, spec.dtype, {spec.shape, sharding}});
  };
  for (const Executable::Argument &argument : executable.arguments)
    if (!argument.constant)
      add(argument.spec, argument.sharding);
  sharded.walk([&](AttentionOp op) {
    std::optional<AttentionChoice> choice = getAttentionChoice(op, executable.mesh);
    if (!choice || phaseOf(op.getOperation()) != Phase::Forward)
      return;
    for (auto [role, tensor] :
         {std::pair<const char *, Value>("queries", op.getQuery()), {"keys", op.getKey()}})
      add({role + (" at " + formatLocation(op.getLoc())), getDType(tensor.getType()),
           shapeOf(tensor).vec()},
          shardingOf(tensor, executable.mesh));
    constexpr size_t kMostRings = 4;
    if (choice->isRing() && made.rings.size() < kMostRings)
      made.rings.push_back(illustrateRing(op, *choice, executable.mesh));
  });
  for (const Executable::Result &result : executable.results)
    add(result.spec, result.sharding);
  return made;
}

} // namespace mw
