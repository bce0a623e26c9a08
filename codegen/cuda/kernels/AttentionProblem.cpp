#include "codegen/cuda/kernels/AttentionProblem.h"

#include "codegen/cuda/kernels/TileClassifier.h"

namespace mw::cuda {

static IndexExprs indicesOfPair(const Printer &out, StringRef letters) {
  IndexExprs indices;
  for (char letter : letters) {
    std::string index = letter == 'c' ? "column" : std::string("at.") + letter;
    indices.push_back(out.isWide ? "i64(" + index + ")" : index);
  }
  return indices;
}

template <typename Op>
static void printRegions(Printer &out, Op op, AttentionProblem &problem) {
  IndexExprs indices = indicesOfPair(out, "bhgqk");
  auto printRegion = [&](const char *signature, Region &region, const std::string &ifEmpty) {
    out.open("__device__ {0} const", signature);
    SmallVector<std::string> yielded = region.empty()
                                           ? SmallVector<std::string>{ifEmpty}
                                           : out.print(Printer::yieldsOf(region), indices);
    if (yielded.size() > 1)
      out.line("derivative = {0};", yielded[1]);
    out.line("return {0};", yielded[0]);
    out.close();
  };
  if (!op.getScore().empty())
    out.bind(op.getScore().getArgument(0), "scaled");
  printRegion("Real score(Pair at, Real scaled, Real &derivative)", op.getScore(), "scaled");
  printRegion("bool sees(Pair at)", op.getMask(), "true");
  printRegion("Real dropout(Pair at)", op.getDropout(), "1");
  int64_t inputs = printTileClassifier(out, op.getMask(), indices);
  problem.maskInputs = op.getMask().empty() ? 0 : inputs;
}

/// `problem` has what differs between the two ops.
template <typename Op>
static AttentionProblem printProblem(Printer &out, Op op, AttentionProblem problem,
                                     bool normalises) {
  problem.operands.insert(problem.operands.begin(), {out.view(op.getQuery(), op.getQueryAccess()),
                                                     out.view(op.getKey(), op.getKeyAccess()),
                                                     out.view(op.getValue(), op.getValueAccess())});
  problem.real = elementOf(op.getMax());
  problem.type = out.name + "_problem";
  problem.members = out.list(cast<KernelOpInterface>(*op).getBuffers());
  problem.results = out.list(op.getResults());
  problem.op = op;
  ArrayRef<int64_t> given = op.getSizes();
  int64_t d = given[5], e = given[6];
  problem.batch = given[0];
  AttentionSizes &sizes =
      problem.sizes = {.heads = given[0] * given[1],
                       .groups = given[2],
                       .rows = given[2] * given[3],
                       .keys = given[4],
                       .d = d,
                       .e = e,
                       .block = static_cast<int64_t>(op.getBlock()),
                       .realBytes = byteWidth(getDType(problem.real)),
                       .hasCode = !op.getScore().empty() || !op.getDropout().empty()};
  sizes.usesTensorCores =
      problem.real != elementOf(op.getQuery()) &&
      sizes.fitsTensorCores(problem.isGrad() ? AttentionPass::Backward : AttentionPass::Forward);

  int64_t flopsPerPair = problem.isGrad() ? 2 * (3 * d + 2 * e) : 2 * (d + e);
  out.plan.flops = flopsPerPair * sizes.heads * sizes.rows * sizes.keys;
  out.open("struct {0}", problem.type);
  out.line("using Element = {0};", typeName(op.getQuery().getType()));
  out.line("using Real = {0};", typeName(problem.real));
  out.line("static constexpr i32 kBatch = {0}, kHeads = {1}, kGroups = {2}, kQueries = {3};",
           given[0], given[1], given[2], given[3]);
  out.line("static constexpr i32 kKeys = {0}, kD = {1}, kE = {2}, kFlopsPerPair = {3};", sizes.keys,
           d, e, flopsPerPair);
  out.line("static constexpr Real kScale = {0};",
           literal(FloatAttr::get(problem.real, op.getScale().convertToDouble())));
  for (const std::string &declaration : out.declarations())
    out.line("{0};", declaration);

  problem.isChunked = d % 8 == 0 && e % 8 == 0;
  for (auto [view, name] :
       llvm::zip(problem.operands, std::array{"query", "key", "value", "outputGrad"})) {
    problem.isChunked &= view.holdsPacks(8);
    out.line("__device__ const Element *{0}(Pair at, i32 column) const {{ return &{1}; }", name,
             view.at(indicesOfPair(out, view.strides.size() == 5 ? "bqhgc" : "bkhc")));
  }
  out.line("static constexpr bool kChunked = {0}, kResumes = {1}, kNormalises = {2};",
           problem.isChunked, !problem.state.empty(), normalises);
  out.line("static constexpr bool kChangesScores = {0}, kMasks = {1}, kDrops = {2};",
           !op.getScore().empty(), !op.getMask().empty(), !op.getDropout().empty());
  printRegions(out, op, problem);
  out.close(";");
  return problem;
}

AttentionProblem AttentionProblem::print(Printer &out, AttentionKernelOp op) {
  return printProblem(out, op,
                      {.output = elementOf(op.getOutput()), .state = out.list(op.getState())},
                      op.getNormalise());
}

AttentionProblem AttentionProblem::print(Printer &out, AttentionGradKernelOp op) {
  return printProblem(out, op,
                      {.operands = {out.view(op.getOutputGrad(), op.getOutputGradAccess())},
                       .state = op.getState() ? out.nameOf(op.getState()) : "",
                       .statistics = out.list({op.getMax(), op.getSum(), op.getDelta()})},
                      /*normalises=*/false);
}

void AttentionProblem::declare(Printer &out) const {
  out.line("const {0} problem{{{1}};", type, members);
  if (isGrad())
    out.line("const Gradients<{0}> gradients{{{1}, {2}, {3}};", typeName(real), statistics,
             state.empty() ? "nullptr" : state, results);
}

std::string AttentionProblem::rowStore(Type output, int64_t parts, StringRef results) const {
  return llvm::formatv("RowStore<{0}, {1}, {2}>{{{{{3}}, {{{4}}}", type, typeName(output), parts,
                       state, results);
}

} // namespace mw::cuda
