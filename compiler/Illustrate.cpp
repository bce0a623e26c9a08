#include "compiler/Illustrate.h"

#include "ir/Phase.h"
#include "ir/Program.h"
#include "passes/attention/AttentionChoice.h"
#include "passes/attention/KeySchedule.h"
#include "passes/reshard/ShardedType.h"
#include "sharding/Indexing.h"

namespace mw {

static Illustrations::Ring illustrateRing(AttentionOp op, const AttentionChoice &choice,
                                          const Mesh &mesh) {
  constexpr int64_t kMostShown = 16, kTilesAcross = 64;
  KeySchedule schedule(op, choice, mesh);
  Illustrations::Ring ring{formatLocation(op.getLoc()), toString(choice.form).str(),
                           std::ssize(schedule.members)};
  auto sample = [&](int64_t count) {
    int64_t shown = std::min(count, kMostShown);
    return llvm::map_to_vector(llvm::seq(shown),
                               [&](int64_t index) { return index * count / shown; });
  };
  llvm::append_range(ring.steps, sample(schedule.steps()));
  int64_t local = schedule.countKeysAt(0), tile = ceilDiv(local, kTilesAcross);
  for (int64_t place : sample(ring.size)) {
    ring.members.push_back(schedule.members[place]);
    TiledRun queries =
        schedule.queriesOf(place, ceilDiv(schedule.queriesOf(place, 1).size, kTilesAcross));
    for (auto &visits = ring.visits.emplace_back(); int64_t step : ring.steps) {
      double pairs = 0;
      for (const TiledRun &keys : schedule.keysAt(place, step, tile))
        pairs += static_cast<double>(countUnmaskedPairs(op, queries, keys));
      visits.push_back({schedule.holderAt(place, step),
                        pairs / static_cast<double>(queries.size) / static_cast<double>(local)});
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
