#include "tests/unit/codegen/AttentionProblem.h"

#include "codegen/cpu/CpuSubtarget.h"

namespace mw::test {

void Problem::fillIn() {
  auto orElse = [](Numbers &given, Numbers usual) { given = given.empty() ? usual : given; };
  orElse(rows, counting(queries));
  orElse(columns, counting(keys));
  orElse(q, randomNumbers(states() * d, 1));
  orElse(k, randomNumbers(batch * keys * heads * d, 2));
  orElse(v, randomNumbers(batch * keys * heads * e, 3));
}

std::string Problem::sizesText() const {
  return formatv("{0} block {1} scale 0.5",
                 formatShape(Shape{batch, heads, groups, queries, keys, d, e}), block);
}

std::string Problem::operandsText() const {
  return formatv("%q <{0}>, %k <{1}>, %v <{2}>",
                 formatShape(rowMajorStrides(Shape{batch, queries, heads, groups, d})),
                 formatShape(rowMajorStrides(Shape{batch, keys, heads, d})),
                 formatShape(rowMajorStrides(Shape{batch, keys, heads, e})));
}

std::string Problem::regionsText(const std::string &scoreEnding) const {
  std::string positions = formatv("%i = mw.load %rows <[0, 0, 0, 1, 0]> : {0}\n"
                                  "%j = mw.load %columns <[0, 0, 0, 0, 1]> : {1}\n",
                                  tensorOf(queries, "i64"), tensorOf(keys, "i64"));
  std::string score = formatv(R"(^bb0(%x: {0}): {1}
                                 %distance = arith.subi %j, %i : i64
                                 %real = arith.sitofp %distance : i64 to {0}
                                 %slope = arith.constant 0.125 : {0}
                                 %y = math.fma %real, %slope, %x : {0}
                                 {2})",
                              wide(), positions, scoreEnding);
  std::string hash = formatv(R"(dropout {{
                                  %index = mw.index <[0, 0, 0, 1000, 1]>
                                  %counter = arith.trunci %index : i64 to i32
                                  %odd = arith.constant 0x9e3779b1 : i32
                                  %mixed = arith.muli %counter, %odd : i32
                                  %bits = arith.constant 31 : i32
                                  %top = arith.shrui %mixed, %bits : i32
                                  %kept = arith.sitofp %top : i32 to {0}
                                  %factor = arith.addf %kept, %kept : {0}
                                  mw.yield %factor : {0}
                                })",
                             wide());
  return formatv("score {{{0}} mask {{{1}} {2}", biased ? score : "",
                 mask.text.empty() ? "" : positions + mask.text + "\nmw.yield %sees : i1",
                 drops ? hash : "");
}

std::string Problem::argumentsText() const {
  return formatv("%q: {0}, %k: {1}, %v: {2}, %rows: {3}, %columns: {4}", qType(element),
                 kType(element), vType(element), tensorOf(queries, "i64"), tensorOf(keys, "i64"));
}

CompiledKernel Problem::compile(const std::string &arch) const {
  std::string arguments = argumentsText(), state;
  if (!output.empty()) {
    arguments += formatv(", %o: {0}, %m: {1}, %s: {1}", outputType(wide()), rowType());
    state = formatv("state (%o, %m, %s : {0}, {1}, {1})", outputType(wide()), rowType());
  }
  return {arch, arguments,
          formatv("%r:3 = mw.attention_kernel {0} {1} {2} {3} : {4}, {5}, {6} -> {7}, {8}, {8} {9}",
                  sizesText(), normalise ? "normalise" : "", operandsText(), state, qType(element),
                  kType(element), vType(element), outputType(normalise ? element : wide()),
                  rowType(), regionsText("mw.yield %y : " + wide())),
          onGpu};
}

std::vector<Numbers> Problem::expected() const {
  Numbers outputs, maxima, sums;
  forEachPoint({batch, queries, heads, groups}, [&](const Shape &at) {
    auto row = std::ssize(maxima);
    std::vector<std::pair<int64_t, double>> seen;
    double largest = max.empty() ? -INFINITY : max[row];
    for (int64_t key = 0; key < keys; ++key) {
      if (!sees(at[1], key))
        continue;
      int64_t place = (at[0] * keys + key) * heads + at[2];
      double score = biased ? (columns[key] - rows[at[1]]) / 8 : 0;
      for (int64_t index = 0; index < d; ++index)
        score += 0.5 * q[row * d + index] * k[place * d + index];
      seen.emplace_back(place, score);
      largest = std::max(largest, score);
    }
    double kept = max.empty() || std::isinf(max[row]) ? 0 : std::exp(max[row] - largest);
    double total = kept == 0 ? 0 : kept * sum[row];
    for (auto [place, score] : seen)
      total += std::exp(score - largest);
    for (int64_t index = 0; index < e; ++index) {
      double value = kept == 0 ? 0 : kept * output[row * e + index];
      for (auto [place, score] : seen)
        value +=
            dropout(at[1], place / heads % keys) * std::exp(score - largest) * v[place * e + index];
      outputs.push_back(normalise && total != 0 ? value / total : value);
    }
    maxima.push_back(largest);
    sums.push_back(total);
  });
  return {outputs, maxima, sums};
}

/// Tensor cores take the weights, and the scores' gradients, rounded to the operands' type. This is
/// the error that that may bring to each term of a sum, relative to the term.
static double roundingOfWeights(const std::string &arch, const Problem &problem) {
  return isGpu(arch) && problem.element != problem.wide() ? epsilonOf(problem.element) / 2 : 0;
}

static bool dotsBF16(const std::string &arch, const Problem &problem) {
  return !isGpu(arch) && cpu::CpuSubtarget::named(arch).dotsBF16 && problem.element == "bf16";
}

/// A CPU's dot products of bf16 do the same. In the forward pass they round under a maximum that is
/// still running, which the expected values cannot follow.
static double roundingOfForwardWeights(const std::string &arch, const Problem &problem) {
  return dotsBF16(arch, problem) ? epsilonOf("bf16") / 2 : roundingOfWeights(arch, problem);
}

/// The block, except that tensor cores multiply nothing smaller than 16 by 16.
static int64_t largestTile(const std::string &arch, const Problem &problem) {
  bool tensorCores = isGpu(arch) && problem.element != problem.wide();
  return std::max<int64_t>(problem.block, tensorCores ? 16 : 1);
}

int64_t check(const std::string &arch, Problem problem) {
  problem.fillIn();
  SCOPED_TRACE(formatv("{0} queries, {1} keys, block {2}, {3}: {4}", problem.queries, problem.keys,
                       problem.block, problem.element, problem.mask.text)
                   .str());
  CompiledKernel kernel = problem.compile(arch);
  std::vector<Numbers> arguments{problem.q, problem.k, problem.v, problem.rows, problem.columns};
  std::map<size_t, size_t> inPlace;
  if (!problem.output.empty()) {
    arguments.insert(arguments.end(), {problem.output, problem.max, problem.sum});
    inPlace = {{1, 6}, {2, 7}};
    if (!problem.normalise || problem.element == problem.wide())
      inPlace[0] = 5;
  }
  std::vector<Numbers> actual = kernel.run(arguments, inPlace), expected = problem.expected();
  double slack = 32 * epsilonOf(problem.wide());
  // Values are at most 1 in size, and dropout doubles them.
  double mostWeight =
      (problem.normalise ? 1 : *llvm::max_element(expected[2])) * (problem.drops ? 2 : 1);
  EXPECT_TRUE(near(actual[0], expected[0],
                   slack + roundingOfForwardWeights(arch, problem) * mostWeight,
                   slack + epsilonOf(problem.element) / 2));
  EXPECT_TRUE(near(actual[1], expected[1], slack, slack));
  EXPECT_TRUE(near(actual[2], expected[2], slack, slack));
  EXPECT_LE(kernel.plan.queryTile, largestTile(arch, problem));
  EXPECT_LE(kernel.plan.keyTile, largestTile(arch, problem));
  if (problem.mask.text.empty())
    EXPECT_EQ(kernel.flops, kernel.plan.flops);
  return kernel.flops / (2 * (problem.d + problem.e));
}

CompiledKernel compileGradient(const std::string &arch, const Problem &p, bool resumes) {
  std::string wide = p.wide(), row = p.rowType();
  std::string capped = formatv(R"(%capped = math.tanh %y : {0}
                                  %square = arith.mulf %capped, %capped : {0}
                                  %one = arith.constant 1.0 : {0}
                                  %derivative = arith.subf %one, %square : {0}
                                  mw.yield %capped, %derivative : {0}, {0})",
                               wide);
  std::string types =
      formatv("({0}, {1}, {2}, {3}, {4}, {4}, {4}{5}) -> ({6}, {7}, {8})", p.qType(p.element),
              p.kType(p.element), p.vType(p.element), p.outputType(p.element), row,
              resumes ? ", " + p.qType(wide) : "", p.qType(wide), p.kType(wide), p.vType(wide));
  return {arch,
          formatv("{0}, %g: {1}, %m: {2}, %s: {2}, %delta: {2}, %earlier: {3}", p.argumentsText(),
                  p.outputType(p.element), row, p.qType(wide)),
          formatv("%r:3 = mw.attention_grad_kernel {0} {1}, %g <{2}>, %m, %s, %delta {3} : {4} {5}",
                  p.sizesText(), p.operandsText(),
                  formatShape(rowMajorStrides(Shape{p.batch, p.queries, p.heads, p.groups, p.e})),
                  resumes ? "state %earlier" : "", types, p.regionsText(capped)),
          p.onGpu};
}

CompiledKernel checkGradient(const std::string &arch, Problem p, Start start) {
  p.fillIn();
  SCOPED_TRACE(p.sizesText() + " " + p.element);
  Numbers g = randomNumbers(p.states() * p.e, 4), delta = randomNumbers(p.states(), 5);
  Numbers max(p.states(), NAN), sum = max, earlier = randomNumbers(std::ssize(p.q), 6);
  std::vector<Numbers> expected{start == Start::FromZero ? Numbers(p.q.size()) : earlier,
                                Numbers(p.k.size()), Numbers(p.v.size())};
  // What the rounding of weights leaves open in each sum. Where a CPU takes pairs, the expected
  // values round as it does, and only a weight that is all but a tie may go either way.
  std::vector<Numbers> doubts{Numbers(p.q.size()), Numbers(p.k.size()), Numbers(p.v.size())};
  double slack = 32 * epsilonOf(p.wide()), rounding = roundingOfWeights(arch, p);
  bool takesPairs = dotsBF16(arch, p) && p.d % 2 == 0 && p.e % 2 == 0 && !p.drops;
  auto add = [&](size_t result, int64_t index, double weight, double operand) {
    double doubt = rounding * weight;
    if (takesPairs) {
      doubt = roundedTo("bf16", weight * (1 + slack)) - roundedTo("bf16", weight * (1 - slack));
      weight = roundedTo("bf16", weight);
    }
    expected[result][index] += weight * operand;
    doubts[result][index] += std::abs(doubt * operand);
  };
  int64_t row = 0;
  forEachPoint({p.batch, p.queries, p.heads, p.groups}, [&](const Shape &at) {
    for (int64_t key = 0; key < p.keys; ++key) {
      if (!p.sees(at[1], key))
        continue;
      max[row] = 3 + delta[row];
      sum[row] = row == 3 ? 0 : 1 + row % 5;
      int64_t place = (at[0] * p.keys + key) * p.heads + at[2];
      const double *q = &p.q[row * p.d], *k = &p.k[place * p.d], *grad = &g[row * p.e];
      double score = 0.5 * std::inner_product(q, q + p.d, k, 0.0), derivative = 1;
      if (p.biased) {
        score = std::tanh(score + (p.columns[key] - p.rows[at[1]]) / 8);
        derivative = 1 - score * score;
      }
      double weight = sum[row] == 0 ? 0 : std::exp(score - max[row]) / sum[row];
      double factor = p.dropout(at[1], key);
      double weightGrad = factor * std::inner_product(grad, grad + p.e, &p.v[place * p.e], 0.0);
      double scoreGrad = weight * (weightGrad - delta[row]) * derivative * 0.5;
      for (int64_t index = 0; index < p.d; ++index) {
        add(0, row * p.d + index, scoreGrad, k[index]);
        add(1, place * p.d + index, scoreGrad, q[index]);
      }
      for (int64_t index = 0; index < p.e; ++index)
        add(2, place * p.e + index, weight * factor, grad[index]);
    }
    ++row;
  });

  CompiledKernel kernel = compileGradient(arch, p, start != Start::FromZero);
  std::map<size_t, size_t> inPlace;
  if (start == Start::InPlace)
    inPlace[0] = 9;
  std::vector<Numbers> actual =
      kernel.run({p.q, p.k, p.v, p.rows, p.columns, g, max, sum, delta, earlier}, inPlace);
  for (auto [index, name] : llvm::enumerate(std::array{"query", "key", "value"}))
    EXPECT_TRUE(
        near(actual[index], expected[index], slack + *llvm::max_element(doubts[index]), slack))
        << name;

  std::set<std::pair<int64_t, int64_t>> tiles;
  int64_t queryTile = kernel.plan.queryTile, keyTile = kernel.plan.keyTile, pairs = 0;
  for (int64_t query = 0; query < p.queries; ++query)
    for (int64_t key = 0; key < p.keys; ++key)
      if (p.sees(query, key))
        tiles.emplace(query - query % queryTile, key - key % keyTile);
  for (auto [query, key] : tiles)
    pairs += std::min(queryTile, p.queries - query) * std::min(keyTile, p.keys - key);
  int64_t flopsPerPair = 2 * (3 * p.d + 2 * p.e) * p.batch * p.heads * p.groups;
  // A GPU's tile may end within a query's groups.
  if (!isGpu(arch) || p.groups != 3)
    EXPECT_EQ(kernel.flops, pairs * flopsPerPair);
  EXPECT_EQ(kernel.plan.flops, p.queries * p.keys * flopsPerPair);
  EXPECT_LE(std::max(queryTile, keyTile), largestTile(arch, p));
  return kernel;
}

} // namespace mw::test
