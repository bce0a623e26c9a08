#include "compiler/Budget.h"

#include "compiler/GradientProgram.h"
#include "compiler/search/Tuner.h"
#include "support/Error.h"
#include "support/Quantity.h"

#include <set>

namespace mw {
namespace {

/// The choices that made `report`, pinned.
CompileOptions pinned(CompileOptions options, const Report &report) {
  if (!report.remat.empty())
    options.remat = parseRecomputation(report.remat);
  options.tokenBlock = report.tokenBlock;
  return options;
}

Mesh withLongerAxis(const Mesh &mesh, const std::string &axis, int64_t factor) {
  std::vector<Mesh::Dimension> dimensions = mesh.dimensions();
  auto found = std::ranges::find(dimensions, axis, &Mesh::Dimension::name);
  if (found == dimensions.end())
    found = dimensions.insert(found, {axis, 1});
  found->size *= factor;
  return Mesh(dimensions);
}

/// The smallest mesh, longer than the report's along one axis, on which the program fits.
std::optional<std::string> findLargerMesh(const Report &leanest, ModuleOp program,
                                          CompileOptions options, const Target &target) {
  constexpr int64_t kMostTimes = 64;
  llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>> axes;
  for (const Mesh::Dimension &dimension : leanest.mesh.dimensions())
    axes.insert(dimension.name);
  for (const char *usual : {"fsdp", "sp", "tp"})
    axes.insert(usual);

  options.placement.devices.reset();
  std::map<std::string, int64_t> peaks;
  for (int64_t factor = 2; factor <= kMostTimes; factor *= 2) {
    for (const std::string &axis : std::vector(axes.begin(), axes.end())) {
      options.placement.mesh = withLongerAxis(leanest.mesh, axis, factor).str();
      int64_t &last = peaks.try_emplace(axis, leanest.peakBytes).first->second, peak = last;
      try {
        peak = lower(program, options, target).report().peakBytes;
      } catch (const InputError &) { // NOLINT(bugprone-empty-catch): it is then no remedy.
      }
      if (peak <= options.memory)
        return "--mesh " + *options.placement.mesh + ", which needs " + formatBytes(peak);
      if (peak >= std::exchange(last, peak))
        axes.remove(axis);
    }
  }
  return std::nullopt;
}

} // namespace

Lowering fitInto(int64_t budget, Lowering fastest, ModuleOp program, const CompileOptions &options,
                 const Target &target) {
  if (fastest.report().peakBytes <= budget)
    return fastest;
  // The program has one context, so the search has one thread.
  Trials trials([&](int64_t, int) { return program; }, /*threads=*/1, options);
  SearchSpace space{.remat = hasGradient(program)};
  Choices start = defaultChoices(options, space);
  trials.add({start, fastest.report()});
  Tuner tuner(trials, space, budget, {});
  tuner.start(start, HUGE_VAL);
  tuner.tune();
  const Choices &best = tuner.best()->choices;
  return best == start ? std::move(fastest) : lower(program, trials.optionsOf(best), target);
}

std::vector<std::string> findRemedies(const Report &leanest, ModuleOp program,
                                      const CompileOptions &options, const Target &target) {
  std::vector<std::string> remedies;
  auto tryWithout = [&](const std::string &flags, function_ref<void(CompileOptions &)> unpin) {
    CompileOptions freer = options;
    unpin(freer);
    int64_t budget = options.memory.value_or(0);
    Lowering found = fitInto(budget, lower(program, freer, target), program, freer, target);
    if (found.report().peakBytes <= budget)
      remedies.push_back("no " + flags + ", which needs " + formatBytes(found.report().peakBytes));
  };
  if (options.attention)
    tryWithout("--attention", [](CompileOptions &each) { each.attention.reset(); });
  if (options.remat)
    tryWithout("--remat", [](CompileOptions &each) { each.remat.reset(); });
  if (options.tokenBlock)
    tryWithout("--token-block", [](CompileOptions &each) { each.tokenBlock.reset(); });
  if (remedies.empty())
    if (auto mesh = findLargerMesh(leanest, program, pinned(options, leanest), target))
      remedies.push_back(*mesh);

  constexpr int64_t kKiB = 1 << 10, kMiB = 1 << 20;
  remedies.push_back("--memory " +
                     (leanest.peakBytes < 16 * kMiB
                          ? std::to_string(ceilDiv(leanest.peakBytes, kKiB)) + "KiB"
                          : std::to_string(ceilDiv(leanest.peakBytes, kMiB)) + "MiB"));
  return remedies;
}

std::vector<Report::Alternative> sweep(const Report &chosen, ModuleOp program,
                                       const CompileOptions &options, const Target &target) {
  constexpr int64_t kSmallest = 64;
  std::vector<int64_t> blocks{0};
  for (int64_t tokens = 4 * options.defaultTokenBlock(); tokens >= kSmallest; tokens /= 2)
    blocks.push_back(tokens);

  std::vector<Report::Alternative> rows;
  CompileOptions trial = options;
  bool choosesRemat = !options.remat && hasGradient(program);
  for (size_t policy = 0; policy < (choosesRemat ? kRecomputations.size() : 1); ++policy) {
    if (choosesRemat)
      trial.remat = static_cast<Recomputation>(policy);
    for (int64_t tokens : blocks) {
      trial.tokenBlock = tokens;
      Report report = lower(program, trial, target).report();
      if (tokens == 0 || !report.blocks.empty())
        rows.push_back({report.remat, tokens, report.peakBytes,
                        report.estimate.seconds() / chosen.estimate.seconds()});
    }
  }
  return rows;
}

std::string describeChoices(const Report &report) {
  std::string flags = report.remat.empty() ? "" : "--remat " + report.remat + " ";
  return flags + "--token-block " +
         (report.tokenBlock == 0 ? "none" : std::to_string(report.tokenBlock));
}

} // namespace mw
