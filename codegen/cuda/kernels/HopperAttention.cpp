// The launches of the attention kernels for sm_90a, and their probes.

#include "codegen/cuda/kernels/AttentionProblem.h"
#include "codegen/cuda/kernels/Families.h"
#include "codegen/cuda/kernels/HopperTiling.h"

namespace mw::cuda {

/// TMA cannot broadcast or go backwards.
static std::optional<TensorMap> tensorMapOf(const AttentionProblem &problem, const DeviceView &view,
                                            const HopperTiling &tiling, int64_t columns) {
  const AttentionSizes &sizes = problem.sizes;
  bool ofRows = view.strides.size() == 5;
  TensorMap map{.buffer = view.buffer,
                .offset = view.workspaceOffset + 2 * view.offset,
                .sizes = {columns, ofRows ? sizes.rows / sizes.groups : sizes.keys,
                          ofRows ? sizes.groups : 1, sizes.heads / problem.batch, problem.batch},
                .box = {kPanelColumns, ofRows ? tiling.tile.rows : tiling.tile.keys, 1, 1, 1}};
  for (auto [size, stride] : llvm::zip_equal(
           llvm::drop_begin(map.sizes), std::array{view.strides[1], ofRows ? view.strides[3] : 0,
                                                   view.strides[2], view.strides[0]})) {
    if (size > 1 && stride <= 0)
      return std::nullopt;
    map.strides.push_back(2 * (size > 1 ? stride : columns));
  }
  return map;
}

static std::vector<TensorMap> tensorMapsOf(const AttentionProblem &problem,
                                           const HopperTiling &tiling) {
  std::vector<TensorMap> maps;
  for (auto [index, view] : llvm::enumerate(problem.operands)) {
    std::optional<TensorMap> map =
        tensorMapOf(problem, view, tiling, index < 2 ? problem.sizes.d : problem.sizes.e);
    if (!map)
      return {};
    maps.push_back(*map);
  }
  return maps;
}

static void printHopperStages(Printer &out, const AttentionProblem &problem,
                              ArrayRef<HopperTiling> tilings) {
  const AttentionSizes &sizes = problem.sizes;
  SmallVector<std::string> schedules;
  int64_t warps = 1;
  for (const HopperTiling &tiling : tilings) {
    int64_t summaries =
        problem.maskInputs == 0 ? 0 : tiling.rowTiles(sizes) + tiling.keyTiles(sizes);
    // The counter and each part of a `TileSummary` take 16 bytes.
    DeviceView workspace =
        out.addArray(problem.real, 4 * (1 + summaries * (problem.maskInputs + 1)));
    schedules.push_back(llvm::formatv("Schedule<{0}, {1}>(workspace + {2})", problem.type,
                                      tiling.str(), workspace.workspaceOffset));
    warps = std::max(warps, summaries);
  }
  out.openStage({"_tiles", ceilDiv(32 * warps, kThreads), kThreads});
  problem.declare(out);
  for (const std::string &schedule : schedules)
    out.line("{0}.prepare(problem);", schedule);
  out.close();

  for (auto [tiling, schedule] : llvm::zip_equal(tilings, schedules)) {
    int64_t bytes = tiling.sharedMemoryBytes(sizes);
    out.openStage({.symbol = "_hopper_" + llvm::convertToSnakeFromCamelCase(tiling.name()),
                   .tasks = tiling.blocks(sizes),
                   .threads = 32 * kHopperWarps,
                   .sharedMemoryBytes = bytes,
                   .tensorMaps = tensorMapsOf(problem, tiling)});
    problem.declare(out);
    if (problem.isGrad())
      out.line("hopper{0}Grad<{1}>(problem, {2}, {{map0, map1, map2, map3}, gradients, flops);",
               tiling.holdsRows() ? "Query" : "Key", bytes, schedule);
    else
      out.line("hopperAttention<{0}>(problem, {1}, {{map0, map1, map2, map2}, {2}, flops);", bytes,
               schedule, problem.rowStore(problem.output, 1, problem.results));
    out.close();
  }
  out.plan.queryTile = tilings.front().tile.rows;
  out.plan.keyTile = tilings.front().tile.keys;
}

/// It has two work items on each side, and enough visits to use a stage again.
static ProbePrinter printAttentionProbe(const AttentionProblem &real,
                                        ArrayRef<HopperTiling> tilings,
                                        const GpuSubtarget &subtarget) {
  constexpr int64_t kQueries = 150, kKeys = 270;
  int64_t d = real.sizes.d, e = real.sizes.e;
  Type element = real.operands.front().element;
  std::string name = llvm::formatv("attention{0}_{1}_{2}_{3}", real.isGrad() ? "_grad" : "",
                                   typeName(element), d, e);
  for (const HopperTiling &tiling : tilings)
    name += llvm::formatv("_{0}x{1}", tiling.visited(), tiling.tile.stages);
  ProbePrinter out(name, subtarget);

  AttentionProblem expected{
      .sizes = {.rows = kQueries, .keys = kKeys, .d = d, .e = e, .block = kHopperHeldLines},
      .real = real.real,
      .output = real.real,
      .operands = {out.addInput(element, {1, kQueries, 1, 1, d}),
                   out.addInput(element, {1, kKeys, 1, d}),
                   out.addInput(element, {1, kKeys, 1, e})},
      .maskInputs = 2,
      .type = llvm::formatv("AttentionProbe<{0}, {1}, {2}, {3}, {4}>", typeName(element), kQueries,
                            kKeys, d, e),
      .op = real.op};
  auto append = [](std::string &list, const DeviceView &view) {
    list += (list.empty() ? "" : ", ") + view.pointer;
  };
  if (real.isGrad()) {
    expected.operands.push_back(out.addInput(element, {1, kQueries, 1, 1, e}));
    // The maxima, the sums and the deltas.
    for (int middle : {3, 2, 0})
      append(expected.statistics, out.addInput(real.real, kQueries, middle));
  }
  for (const DeviceView &operand : expected.operands)
    append(expected.members, operand);
  AttentionProblem actual = expected;
  for (int64_t count : real.isGrad() ? std::array{kQueries * d, kKeys * d, kKeys * e}
                                     : std::array{kQueries * e, kQueries, kQueries}) {
    ProbePrinter::Result result = out.addResult(real.real, count);
    append(expected.results, result.expected);
    append(actual.results, result.actual);
  }
  out.printFill();
  printPortableStages(out, expected);
  printHopperStages(out, actual, tilings);
  out.printComparison();
  return out;
}

std::optional<ProbePrinter> printHopperAttention(Printer &out, const AttentionProblem &problem) {
  std::vector<HopperTiling> tilings =
      chooseHopperTilings(problem.sizes, problem.isGrad(), out.subtarget);
  if (tilings.empty() || !problem.isChunked || tensorMapsOf(problem, tilings.front()).empty())
    return std::nullopt;
  printHopperStages(out, problem, tilings);
  return printAttentionProbe(problem, tilings, out.subtarget);
}

} // namespace mw::cuda
