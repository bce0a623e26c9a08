#include "passes/attention/Forms.h"

#include "ir/Types.h"
#include "passes/attention/KeySchedule.h"
#include "passes/reshard/OpLayout.h"
#include "passes/reshard/ShardedType.h"
#include "sharding/Reshard.h"

namespace mw {

AttentionForms::AttentionForms(AttentionOp op, const Annotations &annotations, const Mesh &mesh,
                               const Machine &machine, int64_t block)
    : op(op), annotations(annotations), mesh(mesh), machine(machine),
      unmasked(unmaskedFractions(op, 1).front()) {
  // The keys take only the axes that are left, since they are usually sharded as the queries are.
  FactorGroup group{getTensors(op), op.getFactorRule()};
  SmallVector<Claim> claims = collectClaims(group, annotations);
  std::ranges::stable_partition(
      claims, [](const Claim &claim) { return claim.factor != unsigned(ScoreDim::Key); });
  OpLayout granted = OpLayout::grant(claims, group.rule);
  base = {AttentionForm::Blockwise, block, granted.splits};
  queriesAreSharded = !base[ScoreDim::Query].empty();
  auto factor = static_cast<size_t>(queriesAreSharded ? ScoreDim::Query : ScoreDim::Key);
  length = base.splits[factor];
  if (!length.empty())
    base.lengthCause =
        llvm::formatv("{0} is on [{1}] ({2})",
                      annotations.at(queriesAreSharded ? op.getQuery() : op.getKey()).label(1),
                      toString(length, mesh), granted.causes[factor].text);
  base[ScoreDim::Query].clear();
  base[ScoreDim::Key].clear();
}

bool AttentionForms::spreadHeads(AttentionChoice &choice, const Splits &axes) const {
  auto localHeads = [&](ScoreDim dim) { return localSize(op.getSize(dim), choice[dim]); };
  auto shard = [&](ScoreDim dim, Axis axis) {
    choice[dim].push_back({axis});
    choice[dim] = canonical(choice[dim]);
  };
  for (Axis axis : axesOf(axes)) {
    for (ScoreDim dim : {ScoreDim::Head, ScoreDim::Group}) {
      int64_t common = std::gcd(localHeads(dim), axis.size);
      shard(dim, axis.head(common));
      axis = axis.tail(common);
    }
    if (axis.size == 1)
      continue;
    // What divides neither goes, with padding, where it leaves a device fewer heads.
    int64_t heads = localHeads(ScoreDim::Head), group = localHeads(ScoreDim::Group);
    if (heads * group == 1)
      return false;
    bool onHeads = ceilDiv(heads, axis.size) * group <= heads * ceilDiv(group, axis.size);
    shard(onHeads ? ScoreDim::Head : ScoreDim::Group, axis);
  }
  return true;
}

std::variant<AttentionChoice, std::string>
AttentionForms::planHybrid(AttentionChoice choice) const {
  // Each proper prefix of the length's axes, sub-axes included, may be the ring.
  std::optional<AttentionChoice> best;
  Splits before;
  for (const Split &split : length) {
    for (int64_t size = 2; size <= split.axis.size; ++size) {
      if (split.axis.size % size != 0)
        continue;
      Splits ring = before;
      ring.push_back(split.over(split.axis.head(size)));
      AttentionChoice candidate = choice;
      candidate[ScoreDim::Query] = candidate[ScoreDim::Key] = ring;
      if (ring != length && spreadHeads(candidate, suffixAfter(ring, length).value_or(Splits{})) &&
          !followMask(op, candidate) && (!best || seconds(candidate) < seconds(*best)))
        best = candidate;
    }
    before.push_back(split);
  }
  if (best)
    return *best;
  return llvm::formatv("the {0} devices of [{1}] cannot be arranged as a ring of groups that share "
                       "the heads, each of at least 2",
                       groupSize(axesOf(length)), toString(length, mesh));
}

std::variant<AttentionChoice, std::string> AttentionForms::plan(AttentionForm form) const {
  AttentionChoice choice = base;
  choice.form = form;
  bool local = form == AttentionForm::Standard || form == AttentionForm::Blockwise;
  if (!local && length.empty())
    return llvm::formatv(
        "its length is not sharded across the mesh ({0}); add an axis such as sp=2, "
        "and a rule that puts the length on it",
        mesh.str());

  switch (form) {
  case AttentionForm::Standard:
  case AttentionForm::Blockwise:
  case AttentionForm::AllGather:
    if (queriesAreSharded)
      choice[ScoreDim::Query] = length;
    break;
  case AttentionForm::Ring:
  case AttentionForm::Halo:
  case AttentionForm::Striped:
    choice[ScoreDim::Query] = choice[ScoreDim::Key] = length;
    break;
  case AttentionForm::SplitKv:
    choice[ScoreDim::Key] = length;
    break;
  case AttentionForm::Ulysses:
    if (!spreadHeads(choice, length))
      return llvm::formatv("it has too few heads to share among the {0} devices of [{1}]",
                           groupSize(axesOf(length)), toString(length, mesh));
    break;
  case AttentionForm::Hybrid:
    return planHybrid(choice);
  }
  if (std::optional<std::string> obstacle = followMask(op, choice))
    return *obstacle;
  return choice;
}

double AttentionForms::reshardSeconds(const AttentionChoice &choice) const {
  double total = 0;
  SmallVector<Sharding> shardings = OpLayout{choice.splits}.shardings(op, op.getFactorRule());
  for (auto [index, tensor, inside] : llvm::enumerate(getTensors(op), shardings)) {
    const Sharding &outside = annotations.at(tensor).sharding;
    bool isOperand = index < op.getNumOperands();
    for (const Collective &step :
         planReshard(mesh, shapeOf(tensor).vec(), isOperand ? outside : inside,
                     isOperand ? inside : outside))
      total += machine.seconds(mesh, step, getDType(tensor.getType()));
  }
  return total;
}

double AttentionForms::seconds(const AttentionChoice &choice) const {
  auto local = [&](ScoreDim dim) { return localSize(op.getSize(dim), choice[dim]); };
  int64_t d = shapeOf(op.getKey()).back(), e = shapeOf(op.getValue()).back();
  int64_t heads = local(ScoreDim::Batch) * local(ScoreDim::Head);
  int64_t rows = heads * local(ScoreDim::Group) * local(ScoreDim::Query);
  DType dtype = getDType(op.getKey().getType());
  double flops = 2 * static_cast<double>(rows) *
                 static_cast<double>(local(ScoreDim::Key) * (d + e)) * unmasked;
  double step =
      machine.duration({Work::Kind::Attention, dtype, flops, 0}, mesh.deviceCount()).seconds;
  double total = reshardSeconds(choice) + step;

  std::vector<Axis> axes = axesOf(choice[ScoreDim::Key]);
  auto transfer = [&](CollectiveKind kind, int64_t elements, DType element) {
    Layout tile = replicatedLayout(elements);
    return machine.seconds(mesh, {kind, axes, tile, tile}, element);
  };
  if (choice.stripe > 0) {
    Layout dealt =
        replicatedLayout((rows + (choice.isRing() ? heads * local(ScoreDim::Key) : 0)) * (d + e));
    total += machine.seconds(
        mesh, {CollectiveKind::AllToAll, axesOf(choice[ScoreDim::Query]), dealt, dealt}, dtype);
  }
  if (choice.halo) {
    int64_t runs =
        local(ScoreDim::Key) / runLength(op.getSize(ScoreDim::Key), choice[ScoreDim::Key]);
    int64_t keys = runs * (choice.halo->back + choice.halo->ahead);
    total += static_cast<double>(groupSize(axes) - 1) * step +
             transfer(CollectiveKind::Permute, heads * keys * (d + e), dtype);
  } else if (choice.isRing()) {
    // Every hop overlaps a step, but the devices must synchronise for it.
    double hop = transfer(CollectiveKind::Permute, heads * local(ScoreDim::Key) * (d + e), dtype);
    double latency = transfer(CollectiveKind::Permute, 1, dtype);
    total += static_cast<double>(groupSize(axes) - 1) *
             ((machine.sharedByDevices ? step + hop : std::max(step, hop)) + latency);
  } else if (!axes.empty()) {
    // The rows' maxima, sums and outputs.
    for (int64_t columns : {int64_t{1}, int64_t{1}, e})
      total += transfer(CollectiveKind::AllReduce, rows * columns, getDType(op.getScoreType()));
  }
  return total;
}

} // namespace mw
