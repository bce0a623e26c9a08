// Attention kernels and their gradients against a dense softmax.
#include "codegen/cpu/CpuSubtarget.h"
#include "tests/unit/codegen/CompiledKernel.h"

namespace mw::test {
namespace {

using llvm::formatv;

MW_TEST_ON_EACH_ARCH(Attention);

/// A mask over `%i` and `%j`, the positions of the query and the key, which leaves `%sees`.
struct Mask {
  std::string text;
  std::function<bool(int64_t, int64_t)> sees;
};

const Mask kNone{"", [](int64_t, int64_t) { return true; }};
const Mask kCausal{"%sees = arith.cmpi sge, %i, %j : i64",
                   [](int64_t i, int64_t j) { return i >= j; }};

struct Problem {
  int64_t batch = 1, heads = 1, groups = 1, queries = 1, keys = 1, d = 8, e = 8, block = 256;
  std::string element = "f32";
  Mask mask = kNone;
  /// Adds (j - i) / 8 to each score, and for gradients then takes its tanh.
  bool biased = false;
  /// Doubles or drops each weight, by a hash of the query and the key.
  bool drops = false;
  bool normalise = true;
  /// Left empty, these are counted from 0, or random.
  Numbers rows, columns, q, k, v, output, max, sum;
  CudaOptions onGpu;

  int64_t states() const { return batch * queries * heads * groups; }
  std::string wide() const { return element == "f64" ? "f64" : "f32"; }
  std::string qType(StringRef type) const { return tensorOf(states() * d, type); }
  std::string kType(StringRef type) const { return tensorOf(batch * keys * heads * d, type); }
  std::string vType(StringRef type) const { return tensorOf(batch * keys * heads * e, type); }
  std::string outputType(StringRef type) const { return tensorOf(states() * e, type); }
  std::string rowType() const { return tensorOf(states(), wide()); }

  bool sees(int64_t query, int64_t key) const {
    return mask.sees(std::llround(rows[query]), std::llround(columns[key]));
  }
  double dropout(int64_t query, int64_t key) const {
    return drops ? 2 * ((static_cast<uint32_t>(1000 * query + key) * 0x9e3779b1U) >> 31) : 1;
  }

  void fillIn();
  /// The kernel's sizes and block, the accesses of q, k and v, and then its regions.
  std::string sizesText() const;
  std::string operandsText() const;
  std::string regionsText(const std::string &scoreEnding) const;
  std::string argumentsText() const;
  CompiledKernel compile(const std::string &arch) const;
  std::vector<Numbers> expected() const;
};

void Problem::fillIn() {
  auto orElse = [](Numbers &given, Numbers usual) { given = given.empty() ? usual : given; };
  orElse(rows, counting(queries));
  orElse(columns, counting(keys));
  orElse(q, randomNumbers(states() * d, 1));
  orElse(k, randomNumbers(batch * keys * heads * d, 2));
  orElse(v, randomNumbers(batch * keys * heads * e, 3));
}

std::string Problem::sizesText() const {
  return formatv("{0} block {1} scale 0.5", listOf({batch, heads, groups, queries, keys, d, e}),
                 block);
}

std::string Problem::operandsText() const {
  return formatv("%q <{0}>, %k <{1}>, %v <{2}>",
                 listOf(rowMajorStrides(Shape{batch, queries, heads, groups, d})),
                 listOf(rowMajorStrides(Shape{batch, keys, heads, d})),
                 listOf(rowMajorStrides(Shape{batch, keys, heads, e})));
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
double roundingOfWeights(const std::string &arch, const Problem &problem) {
  return isGpu(arch) && problem.element != problem.wide() ? epsilonOf(problem.element) / 2 : 0;
}

bool dotsBF16(const std::string &arch, const Problem &problem) {
  return !isGpu(arch) && cpu::CpuSubtarget::named(arch).dotsBF16 && problem.element == "bf16";
}

/// A CPU's dot products of bf16 do the same. In the forward pass they round under a maximum that is
/// still running, which the expected values cannot follow.
double roundingOfForwardWeights(const std::string &arch, const Problem &problem) {
  return dotsBF16(arch, problem) ? epsilonOf("bf16") / 2 : roundingOfWeights(arch, problem);
}

/// The block, except that tensor cores multiply nothing smaller than 16 by 16.
int64_t largestTile(const std::string &arch, const Problem &problem) {
  bool tensorCores = isGpu(arch) && problem.element != problem.wide();
  return std::max<int64_t>(problem.block, tensorCores ? 16 : 1);
}

/// Gives the pairs of query and key that the kernel worked on.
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

TEST_P(Attention, OddSizesInEachType) {
  for (const char *element : {"f32", "f64", "bf16", "f16"})
    check(GetParam(), {2, 2, 3, 21, 29, 5, 19, 16, element, kCausal});
  check(GetParam(), {.queries = 201, .keys = 211, .d = 20, .e = 33, .block = 100000});
  check(GetParam(), {.groups = 4, .queries = 1, .keys = 9, .d = 1, .e = 1, .biased = true});
  check(GetParam(), {.queries = 5, .keys = 5, .block = 1, .mask = kCausal, .biased = true});
}

TEST_P(Attention, EvenHeadsInBF16) {
  Problem problem{2, 1, 2, 53, 101, 34, 19, 256, "bf16", kCausal};
  check(GetParam(), problem);
  problem.rows = counting(53, 40);
  problem.biased = true;
  problem.fillIn();
  std::fill_n(problem.v.begin() + 93 * problem.e, 8 * problem.e, NAN);
  check(GetParam(), problem);
  check(GetParam(), {.queries = 30, .keys = 33, .d = 2, .block = 15, .element = "bf16"});
}

TEST_P(Attention, OneQueryOverAHalfFilledCache) {
  for (const char *element : {"f32", "bf16"}) {
    Problem problem{.heads = 2,
                    .groups = 4,
                    .keys = 1100,
                    .d = 16,
                    .e = 16,
                    .element = element,
                    .mask = kCausal,
                    .rows = {600}};
    problem.fillIn();
    for (Numbers *cache : {&problem.k, &problem.v})
      std::fill(cache->begin() + 601 * 32, cache->end(), NAN);
    EXPECT_LT(check(GetParam(), problem), 8 * 700);
  }
}

TEST_P(Attention, DropoutLeavesTheStatisticsAlone) {
  check(GetParam(), {.groups = 2, .queries = 53, .keys = 101, .mask = kCausal, .drops = true});
}

TEST_P(Attention, MergesIntoStateInPlace) {
  Problem problem{.heads = 2, .queries = 70, .keys = 40, .e = 30, .block = 32, .mask = kCausal};
  problem.columns = counting(40, 20);
  problem.output = randomNumbers(140 * 30, 4);
  problem.max = randomNumbers(140, 5);
  problem.sum = counting(140, 1);
  for (int64_t row : {0, 139}) {
    std::fill_n(problem.output.begin() + row * 30, 30, 0);
    problem.max[row] = -INFINITY;
    problem.sum[row] = 0;
  }
  check(GetParam(), problem);
  problem.normalise = false;
  check(GetParam(), problem);
}

TEST_P(Attention, UnseenGarbageHasNoEffect) {
  Problem problem{.queries = 12, .keys = 16, .mask = kCausal};
  problem.rows = counting(12, -2);
  problem.fillIn();
  std::fill(problem.k.begin() + 10 * problem.d, problem.k.end(), NAN);
  // The last query sees key 9, and is the only one that it may spoil.
  std::fill(problem.v.begin() + 9 * problem.e, problem.v.end(), NAN);
  check(GetParam(), problem);
  problem.element = "bf16";
  check(GetParam(), problem);
}

TEST_P(Attention, ScoresFarApart) {
  for (const Numbers &k : {Numbers{0, 200, -2e30}, Numbers{-2e30, 200, 0}})
    check(GetParam(), {.keys = 3, .d = 1, .e = 1, .block = 1, .q = {1}, .k = k, .v = {1, 2, 3}});
  check(GetParam(), {.keys = 3,
                     .d = 1,
                     .e = 1,
                     .element = "bf16",
                     .q = {1},
                     .k = {0, 0x1.2p100, 200},
                     .v = {1, 2, 3}});
}

TEST_P(Attention, SkipsExactlyTheEmptyTiles) {
  const Mask window{R"(%size = arith.constant 11 : i64
                       %distance = arith.subi %i, %j : i64
                       %near = arith.cmpi slt, %distance, %size : i64
                       %before = arith.cmpi ule, %j, %i : i64
                       %sees = arith.andi %near, %before : i1)",
                    [](int64_t i, int64_t j) { return j <= i && i - j < 11; }};
  const Mask documents{R"(%size = arith.constant 20 : i64
                          %mine = arith.divsi %i, %size : i64
                          %its = arith.divsi %j, %size : i64
                          %other = arith.cmpi ne, %mine, %its : i64
                          %true = arith.constant true
                          %same = arith.xori %other, %true : i1
                          %first = arith.cmpi eq, %j, %size : i64
                          %sees = arith.select %first, %true, %same : i1)",
                       [](int64_t i, int64_t j) { return i / 20 == j / 20 || j == 20; }};
  const Mask band{R"(%size = arith.constant 9 : i64
                     %difference = arith.subi %i, %j : i64
                     %distance = math.absi %difference : i64
                     %sees = arith.cmpi slt, %distance, %size : i64)",
                  [](int64_t i, int64_t j) { return std::abs(i - j) < 9; }};
  Numbers zigzag = counting(32);
  llvm::append_range(zigzag, counting(32, 96));
  for (const Mask &mask : {kCausal, window, documents, band}) {
    std::set<std::pair<int64_t, int64_t>> tiles;
    forEachPoint({64, 64}, [&](const Shape &at) {
      if (mask.sees(std::llround(zigzag[at[0]]), 8 + at[1]))
        tiles.emplace(at[0] / 4, at[1] / 4);
    });
    Problem problem{.queries = 64, .keys = 64, .block = 4, .mask = mask};
    problem.rows = zigzag;
    problem.columns = counting(64, 8);
    EXPECT_EQ(check(GetParam(), problem), 16 * std::ssize(tiles));
  }
}

TEST_P(Attention, MasksThatIntervalsCannotFollow) {
  const Mask parity{R"(%both = arith.xori %i, %j : i64
                       %sees = arith.trunci %both : i64 to i1)",
                    [](int64_t i, int64_t j) { return (i ^ j) % 2 == 1; }};
  const Mask wrapping{R"(%a = arith.trunci %i : i64 to i8
                         %b = arith.trunci %j : i64 to i8
                         %both = arith.addi %a, %b : i8
                         %sees = arith.cmpi slt, %both, %a : i8)",
                      [](int64_t i, int64_t j) { return i + j > 127; }};
  const Mask unsignedDistance{R"(%size = arith.constant 3 : i64
                                 %distance = mw.index <[0, 0, 0, 1, -1]>
                                 %sees = arith.cmpi ult, %distance, %size : i64)",
                              [](int64_t i, int64_t j) { return j <= i && i - j < 3; }};
  for (const Mask &mask : {parity, wrapping, unsignedDistance})
    check(GetParam(), {.queries = 90, .keys = 90, .block = 8, .mask = mask});
}

// With scores of 0, each output is the mean of the values that its query sees.
TEST_P(Attention, LoadedMasksAndValuesWithKeysInnermost) {
  CompiledKernel kernel(GetParam(),
                        "%zero: tensor<1xf32>, %v: tensor<20x110xf32>, %real: tensor<110xi1>, "
                        "%allowed: tensor<2x50x110xi1>",
                        R"(
    %r:3 = mw.attention_kernel [1, 1, 2, 50, 110, 200, 20] block 32 scale 1.0 normalise
        %zero <[0, 0, 0, 0, 0]>, %zero <[0, 0, 0, 0]>, %v <[0, 1, 0, 110]>
        : tensor<1xf32>, tensor<1xf32>, tensor<20x110xf32>
        -> tensor<50x2x20xf32>, tensor<50x2xf32>, tensor<50x2xf32> score {} mask {
      %a = mw.load %real <[0, 0, 0, 0, 1]> : tensor<110xi1>
      %b = mw.load %allowed <[0, 0, 5500, 110, 1]> : tensor<2x50x110xi1>
      %sees = arith.andi %a, %b : i1
      mw.yield %sees : i1
    })");
  Numbers real(110, 1), allowed, expected;
  std::fill_n(real.begin(), 35, 0);
  forEachPoint({2, 50, 110}, [&](const Shape &at) {
    allowed.push_back(at[0] == 0 || (at[2] < 64 && (at[1] + at[2]) % 3 == 0));
  });
  forEachPoint({50, 2, 20}, [&](const Shape &at) {
    double total = 0, count = 0;
    for (int64_t key = 0; key < 110; ++key) {
      double sees = real[key] * allowed[dot(at, {110, 5500, 0}) + key];
      total += sees * (110 * at[2] + key);
      count += sees;
    }
    expected.push_back(total / count);
  });
  EXPECT_TRUE(
      near(kernel.run({{0}, counting(2200), real, allowed})[0], expected, 0, epsilonOf("f32")));
  // The first tile of keys is skipped for both groups, and on a CPU the last two for the second.
  EXPECT_EQ(kernel.flops, 2 * 220 * 50 * (78 + (isGpu(GetParam()) ? 78 : 32)));
}

TEST_P(Attention, LongSequencesNeedLittleWorkspace) {
  Problem problem{.queries = 131072, .keys = 131072, .d = 64, .e = 64, .block = 131072};
  Kernel kernel = problem.compile(GetParam()).plan.kernel;
  EXPECT_LT(kernel.localBytes + kernel.sharedBytes, 1 << 20);
}

//===------------------------------------------------------------------------------------------===//
// Gradients
//===------------------------------------------------------------------------------------------===//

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
                  listOf(rowMajorStrides(Shape{p.batch, p.queries, p.heads, p.groups, p.e})),
                  resumes ? "state %earlier" : "", types, p.regionsText(capped)),
          p.onGpu};
}

enum class Start { FromZero, FromState, InPlace };

/// The statistics are random, as if the rows had other keys too, or NaN for a row that sees none.
CompiledKernel checkGradient(const std::string &arch, Problem p, Start start = Start::FromZero) {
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

TEST_P(Attention, GradientsOfOddSizesInEachType) {
  checkGradient(GetParam(), {2, 2, 3, 21, 29, 5, 19, 16, "bf16", kCausal});
  checkGradient(GetParam(), {1, 2, 1, 101, 50, 70, 33, 256, "f16"}, Start::FromState);
  checkGradient(GetParam(), {1, 1, 2, 29, 21, 19, 5, 8, "f64", kCausal, true, true});
  checkGradient(GetParam(), {.groups = 4, .d = 1, .e = 1, .biased = true});
}

TEST_P(Attention, GradientsOfEvenHeadsInBF16) {
  checkGradient(GetParam(), {2, 1, 2, 101, 53, 34, 18, 256, "bf16", kCausal}, Start::FromState);
  checkGradient(GetParam(), {1, 2, 1, 31, 47, 2, 70, 15, "bf16", kNone, true});
  checkGradient(GetParam(), {.element = "bf16"});

  Problem problem{.queries = 13, .keys = 17, .element = "bf16", .mask = kCausal};
  problem.rows = counting(13, -2);
  problem.fillIn();
  std::fill(problem.v.begin() + 11 * problem.e, problem.v.end(), NAN);
  checkGradient(GetParam(), problem);
}

TEST_P(Attention, UsualHeadsInSixteenBits) {
  for (auto [size, element] : {std::pair{64, "bf16"}, {80, "f16"}, {128, "bf16"}, {256, "f16"}}) {
    Problem problem{.groups = 2,
                    .queries = 75,
                    .keys = 150,
                    .d = size,
                    .e = size,
                    .element = element,
                    .mask = kCausal,
                    .drops = size == 80};
    problem.rows = counting(75, 75);
    problem.fillIn();
    for (double &value : problem.q)
      value /= 8;
    check(GetParam(), problem);
    checkGradient(GetParam(), problem, Start::InPlace);
  }
}

TEST_P(Attention, GradientsOfOneHeadAreSplitIntoRounds) {
  Problem problem{.groups = 2, .queries = 130, .keys = 530, .d = 3, .e = 2, .block = 24};
  problem.mask = kCausal;
  problem.drops = true;
  problem.rows = counting(130, 380);
  Kernel kernel = checkGradient(GetParam(), problem, Start::InPlace).plan.kernel;
  EXPECT_EQ(kernel.stages.size(), isGpu(GetParam()) ? 2U : 4U);
}

TEST_P(Attention, GradientsTakeKeysInSeveralBatches) {
  Problem problem{.queries = 3, .keys = 250, .d = 9, .e = 1000};
  problem.v = randomNumbers(250 * 1000, 3);
  for (double &value : problem.v)
    value /= 32;
  checkGradient(GetParam(), problem);
}

TEST_P(Attention, UnseenGarbageHasNoGradient) {
  Problem problem{.queries = 12, .keys = 16, .mask = kCausal};
  problem.rows = counting(12, -2);
  problem.fillIn();
  std::fill(problem.v.begin() + 10 * problem.e, problem.v.end(), NAN);
  checkGradient(GetParam(), problem);
}

TEST_P(Attention, LongGradientsNeedLittleWorkspaceAndHaveManyTasks) {
  Problem problem{.heads = 3, .queries = 131072, .keys = 131072, .d = 64, .e = 64};
  Kernel kernel = compileGradient(GetParam(), problem, false).plan.kernel;
  EXPECT_LT(kernel.localBytes + kernel.sharedBytes, 1 << 20);
  EXPECT_GE(kernel.stages[0].tasks, 32);
}

//===------------------------------------------------------------------------------------------===//
// The tensor cores' tilings
//===------------------------------------------------------------------------------------------===//

class TensorCores : public OnEachArch {
  void SetUp() override {
    if (!isGpu(GetParam()))
      GTEST_SKIP() << "only a GPU has a table of tilings";
  }
};
INSTANTIATE_TEST_SUITE_P(On, TensorCores, testing::ValuesIn(OnEachArch::architectures()));

/// Has skipped, partial and full tiles, and a short last tile on both sides. The rows' groups
/// straddle the tiles.
Problem raggedProblem(int64_t d, int64_t e, const std::string &element, StringRef pass,
                      StringRef entry) {
  Problem problem{.heads = 2,
                  .groups = 3,
                  .queries = 70,
                  .keys = 300,
                  .d = d,
                  .e = e,
                  .element = element,
                  .mask = kCausal,
                  .rows = counting(70, 170)};
  problem.onGpu.tilings =
      formatv(R"({{"{0}": [{{"head": {1}, {2}}]})", pass, std::max(d, e), entry);
  problem.fillIn();
  for (double &value : problem.q)
    value /= 8;
  std::fill(problem.v.begin() + 240 * problem.heads * e, problem.v.end(), NAN);
  return problem;
}

TEST_P(TensorCores, EveryKindOfForwardTilingIsRight) {
  // Two tiles of rows for each warp; a deep pipeline; warps that divide the keys; split keys.
  for (auto [d, e, element, entry] : std::vector<std::tuple<int, int, const char *, const char *>>{
           {32, 24, "bf16", R"("rows": 128, "keys": 128, "warps": 4, "stages": 1, "blocks": 1)"},
           {24, 80, "f16", R"("rows": 64, "keys": 32, "warps": 4, "stages": 3, "blocks": 1)"},
           {8, 40, "bf16", R"("rows": 32, "keys": 64, "warps": 8, "stages": 2, "blocks": 1)"},
           {16, 7, "f16", R"("rows": 64, "keys": 16, "warps": 1, "stages": 2, "blocks": 64)"}}) {
    Problem problem = raggedProblem(d, e, element, "forward", entry);
    // The last queries of the second head see garbage, and only they may be spoilt.
    std::fill_n(problem.v.begin() + (2 * 236 + 1) * e, e, NAN);
    problem.output = randomNumbers(problem.states() * e, 4);
    problem.max = randomNumbers(problem.states(), 5);
    problem.sum = counting(problem.states(), 1);
    problem.normalise = d != 24;
    check(GetParam(), problem);
  }
}

TEST_P(TensorCores, EveryKindOfBackwardTilingIsRight) {
  // Two tiles of keys for each warp; uneven parts; a kernel of their own for the queries.
  for (auto [d, e, element, entry] : std::vector<std::tuple<int, int, const char *, const char *>>{
           {32, 24, "bf16", R"("rows": 32, "keys": 128, "warps": 4, "stages": 3)"},
           {40, 16, "f16", R"("rows": 64, "keys": 64, "warps": 4, "stages": 2, "parts": 2)"},
           {24, 40, "bf16", R"("rows": 16, "keys": 32, "warps": 2, "stages": 2, "parts": 2,
                               "queries": {"rows": 64, "keys": 32, "warps": 2, "stages": 1})"}})
    checkGradient(GetParam(), raggedProblem(d, e, element, "backward", entry),
                  d == 32 ? Start::FromZero : Start::FromState);
}

/// The simulator lets the block that started last run ahead, so a sum that did not wait for the
/// earlier ones would be taken in another order.
TEST_P(TensorCores, GradientsAreTheSameBitsHoweverBlocksInterleave) {
  const Mask sinks{R"(%size = arith.constant 40 : i64
                      %distance = arith.subi %i, %j : i64
                      %near = arith.cmpi ult, %distance, %size : i64
                      %first = arith.cmpi slt, %j, %size : i64
                      %sees = arith.ori %near, %first : i1)"};
  Problem p{.queries = 160, .keys = 160, .block = 16, .element = "bf16", .mask = sinks};
  p.fillIn();
  CompiledKernel kernel = compileGradient(GetParam(), p, /*resumes=*/false);
  auto runWith = [&](const char *residentBlocks) {
    ::setenv("SIMULATED_RESIDENT_BLOCKS", residentBlocks, /*overwrite=*/1);
    std::vector<Numbers> results = kernel.run(
        {p.q, p.k, p.v, p.rows, p.columns, randomNumbers(p.states() * p.e, 4),
         Numbers(p.states(), 1), Numbers(p.states(), 3), randomNumbers(p.states(), 5), p.q});
    ::unsetenv("SIMULATED_RESIDENT_BLOCKS");
    return results.front();
  };
  Numbers alone = runWith("1");
  for (const char *residentBlocks : {"2", "10"})
    EXPECT_TRUE(near(runWith(residentBlocks), alone)) << residentBlocks;
}

TEST_P(TensorCores, WholeTilesNeedNoMask) {
  Problem problem{.batch = 3, .queries = 128, .keys = 256, .d = 16, .e = 16, .element = "f16"};
  check(GetParam(), problem);
  checkGradient(GetParam(), problem);
}

//===------------------------------------------------------------------------------------------===//
// The kernels for sm_90a
//===------------------------------------------------------------------------------------------===//

class Hopper : public OnEachArch {
  void SetUp() override {
    if (GetParam() != "sm_90")
      GTEST_SKIP() << "these kernels are for sm_90";
  }
};
INSTANTIATE_TEST_SUITE_P(On, Hopper, testing::ValuesIn(OnEachArch::architectures()));

/// Its first queries see nothing. The others skip tiles, see some in part and some whole, and do
/// not see the last keys, whose values are garbage.
Problem hopperProblem(int64_t d, int64_t e, const std::string &element) {
  Problem problem{.groups = 2,
                  .queries = 270,
                  .keys = 400,
                  .d = d,
                  .e = e,
                  .element = element,
                  .mask = kCausal};
  problem.rows = counting(270, 100);
  std::fill_n(problem.rows.begin(), 130, -1);
  problem.fillIn();
  for (double &value : problem.q)
    value /= 8;
  std::fill(problem.v.begin() + 370 * e, problem.v.end(), NAN);
  return problem;
}

/// Under the simulator, a failed probe would quietly leave the results to the `mma.sync` kernels.
void checkBothPasses(const std::string &arch, Problem problem, Start start) {
  problem.fillIn();
  testing::internal::CaptureStderr();
  EXPECT_TRUE(checkGradient(arch, problem, start).plan.kernel.hopper);
  EXPECT_TRUE(problem.compile(arch).plan.kernel.hopper);
  if (start != Start::FromZero) {
    problem.output = randomNumbers(problem.states() * problem.e, 4);
    problem.max = randomNumbers(problem.states(), 5);
    problem.sum = counting(problem.states(), 1);
    problem.normalise = start == Start::FromState;
  }
  check(arch, problem);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_P(Hopper, HeadsOf64) {
  checkBothPasses(GetParam(), hopperProblem(64, 64, "f16"), Start::InPlace);
}
TEST_P(Hopper, HeadsOf128) {
  checkBothPasses(GetParam(), hopperProblem(128, 128, "bf16"), Start::FromZero);
}
TEST_P(Hopper, HeadsOf192) {
  checkBothPasses(GetParam(), hopperProblem(192, 128, "f16"), Start::FromState);
}
TEST_P(Hopper, HeadsOf256) {
  checkBothPasses(GetParam(), hopperProblem(256, 256, "bf16"), Start::FromZero);
}

TEST_P(Hopper, ScoreCodeAndDropoutOnHeadsThatEndWithinAPanel) {
  Problem problem{2, 2, 1, 70, 130, 80, 72, 128, "bf16", kNone, true, true};
  checkBothPasses(GetParam(), problem, Start::FromZero);
}

TEST_P(Hopper, OnlyRowsThatSeeGarbageAreSpoilt) {
  Problem problem = hopperProblem(64, 64, "bf16");
  std::fill_n(problem.v.begin() + 366 * problem.e, problem.e, NAN);
  check(GetParam(), problem);
}

} // namespace
} // namespace mw::test
