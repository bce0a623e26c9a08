#include "compiler/search/Tuner.h"

namespace mw {

/// Below this a matmul spends more time on reading its weights than a block saves memory.
constexpr int64_t kSmallestTokenBlock = 32;

static double secondsOf(const Trial *trial) { return trial->report->estimate.seconds(); }

/// Whether some attention is sharded along its length, and not in this form.
static bool couldChangeTo(AttentionForm form, const Report &report) {
  using enum AttentionForm;
  return llvm::any_of(report.attention, [&](const Report::Attention &each) {
    std::optional<AttentionForm> own = parseAttentionForm(each.form);
    return own != form && llvm::is_contained({Ring, Striped, AllGather, Ulysses, Hybrid}, own);
  });
}

Choices defaultChoices(const CompileOptions &options, const SearchSpace &space) {
  return {.rules = options.placement.rules,
          .attention = options.attention,
          .remat = space.remat ? options.remat.value_or(Recomputation::None) : options.remat,
          .tokenBlock = options.tokenBlock,
          .interleave = options.interleave};
}

bool isBetter(const Trial &one, const Trial &other, int64_t budget) {
  // Of equal programs, the one that leaves the most to the compiler has the shortest flags.
  auto keyOf = [&](const Trial &trial) {
    const auto &[mesh, rules, attention, remat, tokenBlock, interleave, microBatches] =
        trial.choices;
    return std::tuple(std::max(trial.report->peakBytes, budget), secondsOf(&trial),
                      trial.report->peakBytes, attention.has_value(), rules.has_value(),
                      tokenBlock.has_value());
  };
  return keyOf(one) < keyOf(other);
}

const Trial &Tuner::lower(const Choices &choices) {
  const Trial &trial = trials.lower(choices, thread);
  if (!llvm::is_contained(own, &trial))
    own.push_back(&trial);
  if (trial.report && (!leader || isBetter(trial, *leader, budget)))
    leader = &trial;
  return trial;
}

double Tuner::timeToBeat() const { return fits() ? secondsOf(leader) : HUGE_VAL; }

int64_t Tuner::rowShardsOf(const Shape &sizes) const {
  return trials.sizeOf(sizes, "dp") * trials.sizeOf(sizes, "fsdp") *
         trials.sizeOf(sizes, kExpertMeshAxis);
}

Choices Tuner::leadingChoices() const {
  Choices choices = leader->choices;
  if (leader->report->tokenBlock < given.defaultTokenBlock())
    choices.tokenBlock = given.tokenBlock;
  return choices;
}

//===------------------------------------------------------------------------------------------===//
// Micro-batches
//===------------------------------------------------------------------------------------------===//

/// Those that leave each device a row, in rising order. Empty if they are not to be chosen.
std::vector<int64_t> Tuner::microBatchCounts() const {
  std::vector<int64_t> counts;
  for (int64_t count = 1;
       space.microBatches && (count == 1 || count * rowShardsOf(mesh) <= space.batch); ++count)
    if (space.batch % count == 0)
      counts.push_back(count);
  return counts;
}

/// Those that give no stage much more than its share of the layers, in rising order.
std::vector<int64_t> Tuner::interleavings() const {
  constexpr int64_t kMostUseful = 8;
  int64_t stages = sizeOf(kStageAxis), share = ceilDiv(space.layers, stages);
  std::vector<int64_t> all;
  for (int64_t rounds = 1;
       stages > 1 && !given.interleave && rounds <= std::min(share, kMostUseful); ++rounds)
    if (8 * rounds * ceilDiv(share, rounds) <= 9 * share)
      all.push_back(rounds);
  return all;
}

/// The fewest that might fit, if activations shrink with the micro-batch. Otherwise the most.
int64_t Tuner::microBatchesToFit(const Trial &trial) const {
  const Report &report = *trial.report;
  // A pipeline keeps as many rows as before until it is full.
  auto rowsHeld = [&](int64_t count) {
    return space.batch / count * std::min(count, 2 * sizeOf(kStageAxis) - 1);
  };
  double room = static_cast<double>(budget - report.peakBytes) /
                    static_cast<double>(std::max<int64_t>(report.memory.activations, 1)) +
                1;
  int64_t found = trial.choices.microBatches;
  for (int64_t count : microBatchCounts())
    if (found = count; static_cast<double>(rowsHeld(count)) <=
                       room * static_cast<double>(rowsHeld(trial.choices.microBatches)))
      break;
  return found;
}

/// Gives the last trial, which fits unless nothing helps or it takes longer than `bound`.
const Trial &Tuner::fitByMicroBatches(Choices choices, double bound) {
  while (true) {
    const Trial &trial = lower(choices);
    // More micro-batches can take back a pipeline's bubble, and nothing else.
    if (!trial.report || fits(trial) || secondsOf(&trial) - trial.report->estimate.bubble > bound)
      return trial;
    choices.microBatches = microBatchesToFit(trial);
    if (choices.microBatches <= trial.choices.microBatches)
      return trial;
  }
}

/// Fewer read and gather the weights less often, but do the same arithmetic.
void Tuner::tryFewerMicroBatches(const Trial *from) {
  std::vector<int64_t> counts = microBatchCounts();
  for (int64_t count : llvm::reverse(counts)) {
    if (count >= from->choices.microBatches)
      continue;
    if (!fits(*from) ||
        from->report->estimate.compute + from->report->estimate.bubble > timeToBeat())
      return;
    Choices choices = from->choices;
    choices.microBatches = count;
    const Trial *next = &lower(choices);
    if (!next->report || secondsOf(next) > secondsOf(from))
      return;
    from = next;
  }
}

void Tuner::start(const Choices &like, double bound, int onThread) {
  thread = onThread;
  Choices choices = like;
  choices.mesh = mesh;
  // A device gets as large a part of a micro-batch as it had, and a pipeline enough of them.
  int64_t stages = sizeOf(kStageAxis), before = trials.sizeOf(like.mesh, kStageAxis);
  int64_t wanted = stages == 1   ? like.microBatches / before
                   : before == 1 ? 8 * stages
                                 : std::max(like.microBatches * stages / before, stages);
  for (int64_t count : microBatchCounts())
    if (choices.microBatches = count; count >= wanted)
      break;
  if (!given.interleave)
    choices.interleave.reset();
  for (int64_t rounds : interleavings())
    if (rounds > 1 && rounds <= like.interleave.value_or(4) && choices.microBatches >= stages)
      choices.interleave = rounds;

  while (true) {
    const Trial &trial = fitByMicroBatches(choices, bound);
    if (!trial.report || fits(trial) || secondsOf(&trial) > bound)
      return;
    if (space.rules && !given.placement.rules && !choices.rules && !space.isServing &&
        sizeOf("sp") > 1)
      choices.rules = "fully-sharded";
    else if (space.remat && !given.remat && choices.remat != Recomputation::Full)
      choices.remat = Recomputation::Full;
    else
      return;
  }
}

//===------------------------------------------------------------------------------------------===//
// Changing one choice
//===------------------------------------------------------------------------------------------===//

void Tuner::tryPolicies() {
  using enum Recomputation;
  if (!space.remat || given.remat)
    return;
  Choices choices = leadingChoices();
  Recomputation current = choices.remat.value_or(None);
  // A policy keeps all that those in the tiers before it do, so if none of a tier fits, no later
  // one will.
  for (const std::vector<Recomputation> &tier :
       {std::vector{Full}, {Matmuls}, {Attention, Mlp}, {None}}) {
    bool anyFits = false;
    for (Recomputation policy : tier) {
      choices.remat = policy;
      // To recompute more pays only by making room.
      if (fits() && choices.microBatches == 1 && leader->choices == leadingChoices() &&
          policy > current && current != Mlp) {
        anyFits = true;
        continue;
      }
      const Trial &trial = fitByMicroBatches(choices, timeToBeat());
      tryFewerMicroBatches(&trial);
      anyFits |= fits(trial) || (trial.report && secondsOf(&trial) > timeToBeat());
    }
    if (!anyFits && space.microBatches)
      return;
  }
}

void Tuner::tryPipelines() {
  auto climb = [&](ArrayRef<int64_t> steps, int64_t now,
                   function_ref<void(Choices &, int64_t)> set) {
    const int64_t *place = llvm::find(steps, now);
    for (const auto &range : {std::vector(std::min(place + 1, steps.end()), steps.end()),
                              std::vector(std::reverse_iterator(place), steps.rend())}) {
      for (int64_t step : range) {
        Choices choices = leader->choices;
        set(choices, step);
        if (&lower(choices) != leader)
          break;
      }
    }
  };
  if (sizeOf(kStageAxis) == 1)
    return tryFewerMicroBatches(leader);
  climb(microBatchCounts(), leader->choices.microBatches,
        [](Choices &choices, int64_t count) { choices.microBatches = count; });
  climb(interleavings(), leader->choices.interleave.value_or(1),
        [](Choices &choices, int64_t rounds) {
          choices.interleave = rounds > 1 ? std::optional(rounds) : std::nullopt;
        });
}

void Tuner::tryLayouts() {
  std::vector<std::optional<std::string>> presets{std::nullopt};
  if (space.isServing)
    presets.insert(presets.end(), {"weight-stationary-1d", "weight-gathered", "batch-attention"});
  if (!space.isServing && sizeOf("tp") > 1)
    presets.emplace_back("megatron");
  if (!space.isServing && sizeOf("sp") > 1)
    presets.emplace_back("fully-sharded");
  for (const std::optional<std::string> &preset : presets) {
    Choices choices = leadingChoices();
    choices.rules = preset;
    if (space.rules && !given.placement.rules)
      fitByMicroBatches(choices, timeToBeat());
  }
  for (AttentionForm form : space.attention) {
    Choices choices = leadingChoices();
    choices.attention = form;
    if (!given.attention && couldChangeTo(form, *leader->report))
      lower(choices);
  }
  if (Choices choices = leader->choices;
      space.largerTokenBlocks && !choices.tokenBlock && fits() && !leader->report->blocks.empty()) {
    choices.tokenBlock = 4 * leader->report->tokenBlock;
    lower(choices);
  }
}

//===------------------------------------------------------------------------------------------===//
// Making a faster program fit
//===------------------------------------------------------------------------------------------===//

/// The trials that would lead if they fitted, and that might. The fastest is first.
std::vector<const Trial *> Tuner::fasterPrograms() const {
  // Where the state alone is too large, nothing will fit, and only the leanest is of interest.
  const Report::Memory &memory = leader->report->memory;
  bool isHopeless = memory.weights + memory.optimizer + memory.kvCache > budget;
  std::vector<const Trial *> list;
  for (const Trial *trial : own) {
    const Choices &choices = trial->choices;
    if (!trial->report || choices.tokenBlock != given.tokenBlock ||
        secondsOf(trial) >= timeToBeat())
      continue;
    if (isHopeless &&
        (choices.remat != leader->choices.remat || choices.rules != leader->choices.rules ||
         choices.microBatches != leader->choices.microBatches))
      continue;
    // A search over many meshes has time only for near misses.
    if (!space.microBatches || !fits() || trial->report->peakBytes < budget + budget / 8)
      list.push_back(trial);
  }
  std::ranges::stable_sort(list, {}, secondsOf);
  return list;
}

/// Bisects for the largest token block whose peak is within `limit`. Smaller ones only take longer.
void Tuner::fitTokenBlock(Choices choices, int64_t limit) {
  auto isWithinLimit = [&](int exponent) {
    choices.tokenBlock = int64_t{1} << exponent;
    const Trial &trial = lower(choices);
    return trial.report && trial.report->peakBytes <= limit;
  };
  int within = llvm::ConstantLog2<kSmallestTokenBlock>();
  auto beyond = static_cast<int>(llvm::Log2_64(given.defaultTokenBlock()));
  if (!isWithinLimit(within))
    return;
  while (beyond - within > 1) {
    int middle = (within + beyond + 1) / 2;
    (isWithinLimit(middle) ? within : beyond) = middle;
  }
}

/// Tries the small steps that save memory: a ring, which holds the least of all the forms that
/// shard the length, and smaller token blocks.
void Tuner::fitFasterPrograms() {
  for (const Trial *trial : fasterPrograms()) {
    Choices ring = trial->choices;
    ring.attention = AttentionForm::Ring;
    if (!trial->choices.attention && couldChangeTo(AttentionForm::Ring, *trial->report))
      lower(ring);
  }
  for (const Trial *trial : fasterPrograms())
    if (!given.tokenBlock && secondsOf(trial) < timeToBeat())
      fitTokenBlock(trial->choices, budget);
}

void Tuner::tune(int onThread) {
  thread = onThread;
  while (std::exchange(tuned, leader) != leader) {
    tryLayouts();
    tryPolicies();
    tryPipelines();
    if (tuned == leader)
      fitFasterPrograms();
  }
  // If nothing fits, the report is of the fastest program that has the least peak.
  if (budget > 0 && !fits() && leader->choices.tokenBlock == kSmallestTokenBlock)
    fitTokenBlock(leader->choices, leader->report->peakBytes);
  tuned = leader;
}

} // namespace mw
