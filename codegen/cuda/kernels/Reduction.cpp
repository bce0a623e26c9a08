// Map kernels that reduce. A team of threads shares each result, and combines its totals through
// shuffles and shared memory. Few, long results are split into parts, which a second stage
// combines.

#include "codegen/FloatOps.h"
#include "codegen/cuda/kernels/Families.h"
#include "codegen/cuda/kernels/Pointwise.h"
#include "codegen/cuda/kernels/Total.h"

namespace mw::cuda {

namespace {

/// Enough to fill any GPU.
constexpr int64_t kEnoughBlocks = 512;
/// The fewest terms that a thread must be left with when a result is split into parts.
constexpr int64_t kFewestTerms = 64;

/// The threads that work on one result.
struct Team {
  int64_t members;
  /// Whether neighbouring threads have neighbouring results, and not neighbouring terms.
  bool acrossResults = false;
  int64_t packLength = 1, parts = 1;
};

/// A domain whose last dimensions are combined, and where its terms come from.
struct Terms {
  Shape domain;
  size_t keptDims;
  SmallVector<DeviceView> inputs;
  Region *body = nullptr;

  int64_t results() const { return elementCount(ArrayRef(domain).take_front(keptDims)); }
  int64_t count() const { return elementCount(ArrayRef(domain).drop_front(keptDims)); }
};

Team chooseTeam(const Terms &terms) {
  auto coalesced = [&](size_t dim) {
    return llvm::count_if(terms.body->getOps<LoadOp>(), [&](LoadOp load) {
      return std::abs(load.getAccess().getStrides()[dim]) == 1;
    });
  };
  Team team{};
  team.acrossResults =
      terms.results() >= 32 && coalesced(terms.keptDims - 1) > coalesced(terms.domain.size() - 1);
  if (!team.acrossResults && terms.keptDims < terms.domain.size())
    team.packLength = choosePackLength(terms.domain, {}, terms.body);
  auto wanted =
      static_cast<int64_t>(llvm::PowerOf2Ceil(ceilDiv(terms.count(), 4 * team.packLength)));
  team.members = std::min(wanted, team.acrossResults ? kThreads / 32 : kThreads);
  int64_t blocks = ceilDiv(terms.results(), kThreads / team.members);
  team.parts = std::max<int64_t>(
      1, std::min(kEnoughBlocks / blocks, terms.count() / (team.members * kFewestTerms)));
  return team;
}

/// `outputs` are dense [result, part].
void printStage(Printer &out, StringRef suffix, const Terms &terms, const Team &team,
                ArrayRef<Total> totals, ArrayRef<DeviceView> outputs, int64_t flops) {
  int64_t threads = team.acrossResults
                        ? kThreads
                        : std::min(kThreads, roundUp(terms.results() * team.members, 32));
  int64_t teams = threads / team.members, stride = team.acrossResults ? teams : 1;
  out.openStage(
      {suffix.str(), ceilDiv(terms.results(), teams) * team.parts, threads, 8 * threads, flops});
  out.line("const {0} part = blockIdx.x % {1}, member = threadIdx.x / {2} % {3};", out.countType(),
           team.parts, stride, team.members);
  out.line("const {0} result = {0}(blockIdx.x / {1}) * {2} + threadIdx.x {3};", out.countType(),
           team.parts, teams,
           team.acrossResults ? "% " + std::to_string(teams) : "/ " + std::to_string(team.members));
  out.declareIndices("result", terms.domain, 0, terms.keptDims);
  for (auto [index, total] : llvm::enumerate(totals))
    out.line("auto total{0} = {1};", index, total.from(total.identity()));

  out.open("for ({0} term = (part * {1} + member) * {2}; result < {3} && term < {4}; term += {5})",
           out.countType(), team.members, team.packLength, terms.results(), terms.count(),
           team.parts * team.members * team.packLength);
  out.declareIndices("term", terms.domain, terms.keptDims, terms.domain.size());
  printPack(out, terms.domain, team.packLength, terms.inputs, terms.body,
            [&](ArrayRef<std::string> values) {
              for (auto [index, value] : llvm::enumerate(values))
                out.line("total{0}.add({1});", index, value);
            });
  out.close();

  for (size_t index : llvm::seq(totals.size()))
    out.line("total{0}.gather<{1}, {2}>();", index, team.members, stride);
  out.open("if (member == 0 && result < {0})", terms.results());
  for (auto [index, output] : llvm::enumerate(outputs))
    out.line("{0}[result * {1} + part] = {2}(total{3}.value);", output.pointer, team.parts,
             typeName(output.element), index);
  out.close();
  out.close();
}

/// A warp takes each row, 32 terms at a time.
void printCumulative(Printer &out, const Terms &terms, ArrayRef<Total> totals,
                     ArrayRef<DeviceView> outputs, int64_t flops) {
  out.openThreads("", 32 * terms.results(), flops);
  out.line("const {0} row = thread / kWarpSize;", out.countType());
  out.declareIndices("row", terms.domain, 0, terms.keptDims);
  for (auto [index, total] : llvm::enumerate(totals))
    out.line("auto earlier{0} = {1};", index, total.from(total.identity()));
  out.open("for ({0} term = laneInWarp(); term < {1}; term += kWarpSize)", out.countType(),
           roundUp(terms.count(), 32));
  // Lanes past the end repeat the last term, after all that count.
  out.line("const {0} place = term < {1} ? term : {1} - 1;", out.countType(), terms.count());
  out.declareIndices("place", terms.domain, terms.keptDims, terms.domain.size());
  printPack(out, terms.domain, 1, {}, terms.body, [&](ArrayRef<std::string> values) {
    for (auto [index, total, value] : llvm::enumerate(totals, values))
      out.line("const auto total{0} = {1}.accumulate(earlier{0});", index, total.from(value));
  });
  out.open("if (term == place)");
  for (auto [index, output] : llvm::enumerate(outputs))
    out.line("{0}[row * {1} + term] = {2}(total{3});", output.pointer, terms.count(),
             typeName(output.element), index);
  out.close();
  out.close();
  out.close();
}

} // namespace

void printReduction(Printer &out, MapKernelOp op) {
  Terms terms{op.getDomain().vec(), op.getDomain().size() - op.getReducedDims(), {}, &op.getBody()};
  int64_t flops = countFloatOps(op.getBody()) * elementCount(terms.domain);
  out.isWide |= terms.results() > INT32_MAX / 64;
  SmallVector<Total> totals;
  SmallVector<DeviceView> results, partials;
  for (Value result : op.getResults()) {
    totals.push_back({*op.getReduction(), elementOf(result), terms.count()});
    results.push_back(out.view(result, 1));
  }
  if (op.getCumulative())
    return printCumulative(out, terms, totals, results, flops);
  Team team = chooseTeam(terms);
  if (team.parts == 1)
    return printStage(out, "", terms, team, totals, results, flops);

  Shape shape{terms.results(), team.parts};
  for (const Total &total : totals)
    partials.push_back(out.addArray(total.type(), shape));
  printStage(out, "", terms, team, totals, partials, flops);
  printStage(out, "_combine", {shape, 1, partials}, {.members = 32}, totals, results, 0);
}

} // namespace mw::cuda
