#include "compiler/Budget.h"

#include "passes/differentiate/Recomputation.h"
#include "support/Error.h"
#include "support/Quantity.h"

#include <set>

namespace mw {
namespace {

/// Below this a matmul spends more time on reading its weights than a block saves memory.
constexpr int64_t kSmallestTokenBlock = 64;

std::vector<std::string> openRecomputations(const Report &report, const CompileOptions &options) {
  if (options.remat != "auto" || report.remat.empty())
    return {options.remat};
  return {kRecomputations.begin(), kRecomputations.end()};
}

/// A ring holds the least of all forms that share a length.
std::vector<std::string> openForms(const Report &report, const CompileOptions &options) {
  auto holdsMore = [](const Report::Attention &each) {
    return each.form == "all-gather" || each.form == "ulysses" || each.form == "hybrid";
  };
  if (options.attention == "auto" && llvm::any_of(report.attention, holdsMore))
    return {"auto", "ring"};
  return {options.attention};
}

class Search {
public:
  Search(int64_t budget, Lowering first, ModuleOp program, const Target &target)
      : budget(budget), best(std::move(first)), program(program), target(target) {}

  /// Looks for the largest token block that fits. Smaller ones only take longer.
  void tryBlocks(CompileOptions options) {
    Outcome largest = consider(options);
    if (largest.fits || options.tokenBlock || (fits(best) && largest.seconds > secondsOf(best)))
      return;
    options.tokenBlock = kSmallestTokenBlock;
    if (!consider(options).fits)
      return;
    options.tokenBlock = kDefaultTokenBlock / 2;
    while (*options.tokenBlock > kSmallestTokenBlock && !consider(options).fits)
      *options.tokenBlock /= 2;
  }

  Lowering take() { return std::move(best); }

private:
  struct Outcome {
    bool fits;
    double seconds;
  };

  static double secondsOf(const Lowering &each) { return each.report().estimate.seconds(); }
  bool fits(const Lowering &each) const { return each.report().peakBytes <= budget; }

  Outcome consider(const CompileOptions &options) {
    Lowering next = lower(program, options, target);
    Outcome outcome{fits(next), secondsOf(next)};
    auto rank = [&](const Lowering &each) {
      return std::tuple(std::max(each.report().peakBytes, budget), secondsOf(each),
                        -each.report().tokenBlock);
    };
    if (rank(next) < rank(best))
      best = std::move(next);
    return outcome;
  }

  int64_t budget;
  Lowering best;
  ModuleOp program;
  const Target &target;
};

/// The choices that made `report`, pinned.
CompileOptions pinned(CompileOptions options, const Report &report) {
  options.remat = report.remat.empty() ? options.remat : report.remat;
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
  std::vector<std::string> forms = openForms(fastest.report(), options);
  std::vector<std::string> recomputations = openRecomputations(fastest.report(), options);
  Search search(budget, std::move(fastest), program, target);
  CompileOptions trial = options;
  for (const std::string &form : forms) {
    trial.attention = form;
    try {
      for (const std::string &remat : recomputations) {
        trial.remat = remat;
        search.tryBlocks(trial);
      }
    } catch (const InputError &) {
      // Some attention of the program may have no length to take round a ring.
      if (form == options.attention)
        throw;
    }
  }
  return search.take();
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
  if (options.attention != "auto")
    tryWithout("--attention", [](CompileOptions &each) { each.attention = "auto"; });
  if (options.remat != "auto")
    tryWithout("--remat", [](CompileOptions &each) { each.remat = "auto"; });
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
  std::vector<int64_t> blocks{0};
  for (int64_t tokens = 4 * kDefaultTokenBlock; tokens >= kSmallestTokenBlock; tokens /= 2)
    blocks.push_back(tokens);

  std::vector<Report::Alternative> rows;
  CompileOptions trial = options;
  for (const std::string &remat : openRecomputations(chosen, options)) {
    trial.remat = remat;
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
