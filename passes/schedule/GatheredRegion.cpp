#include "passes/schedule/GatheredRegion.h"

#include "ir/Types.h"
#include "passes/block/OpWindow.h"
#include "passes/block/Tokens.h"

namespace mw {

/// The dimension that a collective of this kind gathers or scatters, if the larger tile is just the
/// smaller ones of its group, one after another.
static std::optional<size_t> stackedDim(StartOp start, CollectiveKind kind, const Mesh &mesh) {
  Collective collective = start.getCollective(mesh);
  if (collective.kind != kind)
    return std::nullopt;
  bool gathers = kind == CollectiveKind::AllGather;
  const Layout &small = gathers ? collective.from : collective.to;
  const Layout &large = gathers ? collective.to : collective.from;
  for (auto [dim, splits] : llvm::enumerate(small.sharding.dims)) {
    Splits stacked = large.sharding.dims[dim];
    for (Axis axis : collective.axes)
      stacked.push_back({axis});
    if (canonical(stacked) == splits &&
        large.localShape()[dim] == groupSize(collective.axes) * small.localShape()[dim])
      return dim;
  }
  return std::nullopt;
}

static WaitOp waitOf(StartOp start) {
  return start->hasOneUse() ? dyn_cast<WaitOp>(*start->user_begin()) : nullptr;
}

/// The wait of `op`, if that scatters a tensor of the region by its tokens.
static WaitOp scatterOf(Operation *op, const GatheredRegion &region, const Mesh &mesh) {
  auto start = dyn_cast<StartOp>(op);
  if (!start || !region.contains(start.getInput()) ||
      stackedDim(start, CollectiveKind::ReduceScatter, mesh) != region.dimOf(start.getInput()) ||
      groupSize(start.getCollective(mesh).axes) != region.devices)
    return nullptr;
  return waitOf(start);
}

/// How `op` continues the region, if it can.
static std::optional<TokenSplit> continuation(Operation *op, const GatheredRegion &region) {
  auto inside = llvm::find_if(op->getOperands(), [&](Value each) { return region.contains(each); });
  if (inside == op->operand_end() || isa<StartOp>(op))
    return std::nullopt;
  std::optional<TokenSplit> split = splitAlong(op, *inside, region.dimOf(*inside));
  if (!split || !split->back())
    return std::nullopt;
  for (auto [operand, dim] : llvm::zip(op->getOperands(), *split))
    if (region.contains(operand) && dim != region.dimOf(operand))
      return std::nullopt;
  return split;
}

/// Takes in all that follows the tokens, as far as an op that needs them whole.
static void grow(GatheredRegion &region, const Mesh &mesh) {
  OpWindow window(region.gathered);
  Operation *horizon = region.gathered;
  auto reachUsersOf = [&](Operation *op) {
    for (Operation *user : op->getUsers())
      if (window.offsetOf(user) > window.offsetOf(horizon))
        horizon = user;
  };

  reachUsersOf(region.gathered);

  DenseSet<Operation *> beyond;
  auto isBeyond = [&](Value value) { return beyond.contains(value.getDefiningOp()); };
  for (Operation *op = region.gathered; op != horizon;) {
    op = op->getNextNode();
    if (std::optional<TokenSplit> split = continuation(op, region);
        split && !usesAny(op, isBeyond)) {
      region.ops.insert({op, *split});
      reachUsersOf(op);
    } else if (usesAny(op,
                       [&](Value value) { return isBeyond(value) || region.contains(value); })) {
      beyond.insert(op);
      if (WaitOp wait = scatterOf(op, region, mesh))
        region.scattered[wait] = region.dimOf(op->getOperand(0));
    }
  }
}

static bool isScattered(Operation *op, const GatheredRegion &region) {
  return llvm::any_of(region.scattered.keys(), [&](WaitOp wait) {
    return wait == op || wait.getFuture().getDefiningOp() == op;
  });
}

/// Leaves out what leads to no einsum and no scatter, since nothing hides behind it.
static void trim(GatheredRegion &region) {
  DenseSet<Operation *> kept;
  for (Operation *op : llvm::reverse(region.ops.keys()))
    if (isa<EinsumOp>(op) || llvm::any_of(op->getUsers(), [&](Operation *user) {
          return kept.contains(user) || isScattered(user, region);
        }))
      kept.insert(op);
  region.ops.remove_if([&](const auto &entry) { return !kept.contains(entry.first); });
}

static void findDependents(GatheredRegion &region) {
  DenseSet<Operation *> downstream{region.gathered};
  auto isDownstream = [&](Value value) { return downstream.contains(value.getDefiningOp()); };
  for (Operation *op = region.gathered; op != region.ops.back().first;) {
    op = op->getNextNode();
    if (usesAny(op, isDownstream) && downstream.insert(op).second && !region.ops.contains(op) &&
        !isScattered(op, region))
      region.dependents.push_back(op);
  }
}

size_t GatheredRegion::dimOf(Value inside) const {
  return inside == gathered->getResult(0) ? dim : *ops.lookup(inside.getDefiningOp()).back();
}

SmallVector<Value> GatheredRegion::escaping() const {
  SmallVector<Value> values{gathered->getResult(0)};
  for (Operation *op : ops.keys())
    values.push_back(op->getResult(0));
  llvm::erase_if(values, [&](Value value) {
    return llvm::all_of(value.getUsers(), [&](Operation *user) {
      return ops.contains(user) || isScattered(user, *this);
    });
  });
  return values;
}

std::optional<GatheredRegion> findGatheredRegion(StartOp gather, const Mesh &mesh) {
  WaitOp gathered = waitOf(gather);
  std::optional<size_t> dim = stackedDim(gather, CollectiveKind::AllGather, mesh);
  if (!gathered || !dim)
    return std::nullopt;
  GatheredRegion region{gather, gathered, *dim, groupSize(gather.getCollective(mesh).axes)};
  grow(region, mesh);
  trim(region);
  // A weight's gather can start long before it is needed, and so is better left whole.
  if (llvm::none_of(region.ops, [](const auto &entry) {
        auto tokens = entry.first->template getAttrOfType<DenseI64ArrayAttr>(kTokenDimsAttr);
        return tokens && llvm::is_contained(tokens.asArrayRef(), *entry.second.back());
      }))
    return std::nullopt;
  findDependents(region);
  return region;
}

} // namespace mw
