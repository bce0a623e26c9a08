// What each scalar op gives, also on operands that are special or garbage.
#include "tests/unit/codegen/CompiledKernel.h"

namespace mw::test {
namespace {

using llvm::formatv;

MW_TEST_ON_EACH_ARCH(ScalarOps);

/// One result for each of `ops`, which make a `result` from `%a` and `%b`.
std::vector<Numbers> apply(const std::string &arch, const std::string &element,
                           const std::string &result, const std::vector<std::string> &ops,
                           const Numbers &a, const Numbers &b) {
  std::string body;
  std::vector<std::string> names;
  for (const std::string &op : ops) {
    names.push_back("%r" + std::to_string(names.size()));
    body += names.back() + " = " + op + "\n";
  }
  auto repeated = [&](const std::string &word) {
    return llvm::join(std::vector(ops.size(), word), ", ");
  };
  std::string operand = tensorOf(std::ssize(a), element);
  CompiledKernel kernel(arch, formatv("%x: {0}, %y: {0}", operand),
                        formatv(R"(%z:{0} = mw.map_kernel [{1}] -> {2} {{
                                     %a = mw.load %x <[1]> : {3}
                                     %b = mw.load %y <[1]> : {3}
                                     {4} mw.yield {5} : {6}
                                   })",
                                ops.size(), a.size(), repeated(tensorOf(std::ssize(a), result)),
                                operand, body, llvm::join(names, ", "), repeated(result)));
  return kernel.run({a, b});
}

/// Both signs of every magnitude that an f32 has, more densely around 1, and the special values.
Numbers acrossTheRange() {
  Numbers x{0, INFINITY, NAN, 88.72, 88.73, 87.3, 103.9, 104.1, 65519.9, 65520, 1048575};
  for (int step = -149 * 8; step < 128 * 8; ++step)
    x.push_back(std::exp2(step / 8.0));
  for (int step = 0; step < 3000; ++step)
    x.push_back(step / 271.0);
  for (double number : Numbers(x))
    x.push_back(-number);
  return x;
}

Numbers rounded(const std::string &element, Numbers x, double (*function)(double) = nullptr) {
  for (double &number : x)
    number = roundedTo(element, function ? function(number) : number);
  return x;
}

TEST_P(ScalarOps, TranscendentalsAreWithinThreeUnits) {
  const std::pair<std::string, double (*)(double)> functions[] = {
      {"exp", std::exp}, {"log", std::log}, {"tanh", std::tanh},   {"erf", std::erf},
      {"sin", std::sin}, {"cos", std::cos}, {"floor", std::floor}, {"sqrt", std::sqrt}};
  for (std::string element : {"f32", "f64"}) {
    Numbers x = rounded(element, acrossTheRange());
    std::vector<std::string> ops;
    for (const auto &function : functions)
      ops.push_back(formatv("math.{0} %a : {1}", function.first, element));
    for (auto [function, result] :
         llvm::zip(functions, apply(GetParam(), element, element, ops, x, x)))
      EXPECT_TRUE(
          near(result, rounded(element, x, function.second), 0x1p-149, 3 * epsilonOf(element)))
          << function.first << " on " << element;
  }
}

TEST_P(ScalarOps, NarrowingRoundsOnceToNearestEven) {
  Numbers x = acrossTheRange();
  for (double tie : {1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-11, 1 + 0x3p-11, 0x1p-25, 0x3p-25})
    x.insert(x.end(), {tie, tie * (1 + 0x1p-40), tie * (1 - 0x1p-40)});
  for (std::string wide : {"f32", "f64"})
    for (std::string narrow : {"bf16", "f16"}) {
      std::string op = formatv("arith.truncf %a : {0} to {1}", wide, narrow);
      EXPECT_TRUE(
          near(apply(GetParam(), wide, narrow, {op}, x, x)[0], rounded(narrow, rounded(wide, x))))
          << op;
    }
}

TEST_P(ScalarOps, SixteenBitFloatsRoundAfterEachOp) {
  for (std::string element : {"bf16", "f16"}) {
    Numbers a = rounded(element, acrossTheRange()), b = randomNumbers(std::ssize(a), 2), expected;
    for (auto [x, y] : llvm::zip(a, b))
      expected.push_back(roundedTo(element, roundedTo(element, x + y) - x));
    std::vector<std::string> ops{"arith.addf %a, %b : " + element,
                                 "arith.subf %r0, %a : " + element};
    EXPECT_TRUE(near(apply(GetParam(), element, element, ops, a, b)[1], expected)) << element;
  }
}

TEST_P(ScalarOps, IntegerDivisionNeverTraps) {
  std::vector<std::string> ops;
  for (const char *name : {"divsi", "remsi", "floordivsi", "ceildivsi", "divui", "ceildivui"})
    ops.push_back(formatv("arith.{0} %a, %b : i32", name));
  std::vector<Numbers> results =
      apply(GetParam(), "i32", "i32", ops, {7, -7, 7, 6, 5, -0x1p31}, {2, 2, -2, 3, 0, -1});
  for (Numbers &result : results)
    result.resize(4);
  EXPECT_EQ(results, (std::vector<Numbers>{{3, -3, -3, 2},
                                           {1, -1, 1, 0},
                                           {3, -4, -4, 2},
                                           {4, -3, -3, 2},
                                           {3, 0x1p31 - 4, 0, 2},
                                           {4, 0x1p31 - 3, 1, 2}}));
}

TEST_P(ScalarOps, OpsWithoutAnInstructionNeedOnlyTheCLibrary) {
  EXPECT_EQ(apply(GetParam(), "i64", "i64", {"math.ipowi %a, %b : i64"}, {3, -2, 5, -1},
                  {4, 3, -1, -3})[0],
            (Numbers{81, -8, 0, -1}));
  std::vector<std::string> ops{"math.powf %a, %b : f16",      "arith.remf %a, %b : f16",
                               "math.roundeven %a : f16",     "math.fma %a, %b, %b : f16",
                               "arith.maximumf %a, %b : f16", "math.rsqrt %b : f16"};
  EXPECT_EQ(apply(GetParam(), "f16", "f16", ops, {2.5, 9}, {1, 4}),
            (std::vector<Numbers>{{2.5, 6560}, {0.5, 1}, {2, 9}, {3.5, 40}, {2.5, 9}, {1, 0.5}}));
}

TEST_P(ScalarOps, ClassifiesFloats) {
  std::vector<std::string> ops{"math.isnan %a : f16", "math.isinf %a : f16",
                               "math.isnormal %a : f16", "arith.cmpf ult, %a, %b : f16"};
  EXPECT_EQ(apply(GetParam(), "f16", "i1", ops, {NAN, -INFINITY, 0x1p-20, 2}, {1, 1, 1, 1}),
            (std::vector<Numbers>{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 0, 1}, {1, 1, 1, 0}}));
}

} // namespace
} // namespace mw::test
