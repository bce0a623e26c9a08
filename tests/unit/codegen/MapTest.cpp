// How map and scatter kernels walk their domains: strides, tails, lookups and reductions.
#include "tests/unit/codegen/CompiledKernel.h"

namespace mw::test {
namespace {

using llvm::formatv;

MW_TEST_ON_EACH_ARCH(Map);

/// A load from the smallest tensor that holds it.
struct Load {
  Shape domain, strides;
  int64_t offset = 0, size = 1;

  Load(Shape sizes, Shape steps) : domain(std::move(sizes)), strides(std::move(steps)) {
    for (auto [extent, stride] : llvm::zip_equal(domain, strides)) {
      offset += std::max<int64_t>(-stride, 0) * (extent - 1);
      size += std::abs(stride) * (extent - 1);
    }
  }

  /// Loads `%a` from `%x`, and yields it.
  CompiledKernel compile(const std::string &arch, const std::string &element,
                         const std::string &reduction, int64_t results) const {
    return {arch, "%x: " + tensorOf(size, element),
            formatv(R"(%y = mw.map_kernel {0} {1} -> {2} {{
                         %a = mw.load %x <{3} + {4}> : {5}
                         mw.yield %a : {6}
                       })",
                    formatShape(domain), reduction, tensorOf(results, element),
                    formatShape(strides), offset, tensorOf(size, element), element)};
  }

  Numbers gather(const Numbers &x) const {
    Numbers loaded;
    forEachPoint(domain, [&](const Shape &at) { loaded.push_back(x[offset + dot(at, strides)]); });
    return loaded;
  }
};

Numbers numbersFor(std::string_view element, int64_t count) {
  Numbers numbers = randomNumbers(count, 1);
  if (element[0] == 'i')
    for (double &number : numbers)
      number = element == "i1" ? number > 0.9 : std::trunc(number * 127);
  return numbers;
}

TEST_P(Map, LoadsWithAnyStrides) {
  const Load loads[] = {{{}, {}},
                        {{37}, {1}},
                        {{3, 21}, {21, -1}},
                        {{5, 19}, {1, 0}},
                        {{18, 7}, {1, 18}},
                        {{2, 1, 3, 32}, {32, 7, 64, 1}},
                        {{700, 2}, {2, -1}},
                        {{3, 20001}, {0, 1}}};
  const char *elements[] = {"f32", "i1", "bf16", "i64", "f16", "i8", "f64", "i16", "i32"};
  for (size_t index = 0; index < 2 * std::size(elements); ++index) {
    const Load &load = loads[index % std::size(loads)];
    std::string element = elements[index % std::size(elements)];
    Numbers x = numbersFor(element, load.size);
    CompiledKernel kernel = load.compile(GetParam(), element, "", elementCount(load.domain));
    EXPECT_TRUE(near(kernel.run({x})[0], load.gather(x))) << element << formatShape(load.domain);
  }
}

TEST_P(Map, LooksUpRowsAndElements) {
  CompiledKernel kernel(GetParam(), "%table: tensor<7x21xf32>, %ids: tensor<21xi32>", R"(
    %y:3 = mw.map_kernel [5, 21] -> tensor<105xf32>, tensor<105xf32>, tensor<105xi64> {
      %width = arith.constant 21 : i64
      %rowId = mw.load %ids <[1, 0]> : tensor<21xi32>
      %row = arith.extsi %rowId : i32 to i64
      %start = arith.muli %row, %width : i64
      %a = mw.load %table <[0, 1]> at %start : tensor<7x21xf32>
      %columnId = mw.load %ids <[0, 1]> : tensor<21xi32>
      %column = arith.extsi %columnId : i32 to i64
      %b = mw.load %table <[21, 0]> at %column : tensor<7x21xf32>
      %i = mw.index <[100, -1] + 3>
      mw.yield %a, %b, %i : f32, f32, i64
    })");
  Numbers ids, rows, elements, indices;
  for (int index = 0; index < 21; ++index)
    ids.push_back((6 + 5 * index) % 7);
  forEachPoint({5, 21}, [&](const Shape &at) {
    rows.push_back(21 * ids[at[0]] + static_cast<double>(at[1]));
    elements.push_back(21 * static_cast<double>(at[0]) + ids[at[1]]);
    indices.push_back(static_cast<double>(3 + dot(at, {100, -1})));
  });
  EXPECT_EQ(kernel.run({counting(147), ids}), (std::vector{rows, elements, indices}));
  EXPECT_EQ(kernel.plan.kernel.stages[0].tasks, 1);
}

TEST_P(Map, LeavesTheQuotientsOfIdleLanesOutOfASum) {
  for (const char *element : {"f32", "f64"}) {
    for (int64_t count : {1, 2, 9, 10, 17, 18}) {
      std::string type = tensorOf(count, element);
      CompiledKernel kernel(GetParam(), formatv("%x: {0}, %y: {0}", type),
                            formatv(R"(%sum = mw.map_kernel [{0}] reduce sum 1 -> tensor<{1}> {{
                                         %a = mw.load %x <[1]> : {2}
                                         %b = mw.load %y <[1]> : {2}
                                         %quotient = arith.divf %a, %b : {1}
                                         mw.yield %quotient : {1}
                                       })",
                                    count, element, type));
      Numbers x = counting(count, 1);
      EXPECT_TRUE(near(kernel.run({x, x})[0], {static_cast<double>(count)})) << type;
    }
  }
}

TEST_P(Map, WorksInPlaceAndCountsFlops) {
  CompiledKernel kernel(GetParam(), "%x: tensor<200003xf32>", R"(
    %y:2 = mw.map_kernel [200003] -> tensor<200003xf32>, tensor<200003xf32> {
      %a = mw.load %x <[1]> : tensor<200003xf32>
      %b = arith.addf %a, %a : f32
      %c = arith.negf %a : f32
      mw.yield %b, %c : f32, f32
    })");
  Numbers x = counting(200003), doubled, negated;
  for (double number : x) {
    doubled.push_back(2 * number);
    negated.push_back(-number);
  }
  std::vector<Numbers> results = kernel.run({x}, {{0, 0}});
  EXPECT_TRUE(near(results[0], doubled));
  EXPECT_TRUE(near(results[1], negated));
  EXPECT_GT(kernel.plan.kernel.stages[0].tasks, 1);
  EXPECT_EQ(kernel.plan.flops, 2 * 200003);
  EXPECT_EQ(kernel.flops, kernel.plan.flops);
}

TEST_P(Map, ReachesPastTwoToThe32) {
  CompiledKernel kernel(GetParam(), "%x: tensor<5000000000xi8>", R"(
    %y = mw.map_kernel [3] -> tensor<3xi8> {
      %a = mw.load %x <[2499999999] + 1> : tensor<5000000000xi8>
      mw.yield %a : i8
    })");
  GuardedMemory x(5000000000, true), y(3, true);
  x.data()[1] = 'a';
  x.data()[2500000000] = 'b';
  x.data()[4999999999] = 'c';
  kernel.launch({x.data(), y.data()});
  EXPECT_EQ(std::string(y.data(), 3), "abc");
}

struct ReductionCase {
  Load load;
  std::string element, reduction;
  int dims;
  bool cumulative = false;
};

void checkReduction(const std::string &arch, const ReductionCase &test, const Numbers &x) {
  int64_t terms = elementCount(ArrayRef(test.load.domain).take_back(test.dims));
  Numbers expected;
  double total = 0;
  for (auto [index, term] : llvm::enumerate(test.load.gather(x))) {
    if (index % terms == 0 || std::isnan(term))
      total = term;
    else if (test.reduction == "sum")
      total += term;
    else
      total = test.reduction == "max" ? std::max(total, term) : std::min(total, term);
    if (test.cumulative || (index + 1) % terms == 0)
      expected.push_back(test.element[0] == 'i' ? total : roundedTo(test.element, total));
  }
  std::string clause =
      formatv("reduce {0} {1} {2}", test.reduction, test.dims, test.cumulative ? "cumulative" : "");
  CompiledKernel kernel = test.load.compile(arch, test.element, clause, std::ssize(expected));
  EXPECT_TRUE(near(kernel.run({x})[0], expected))
      << clause << " of " << test.element << formatShape(test.load.domain);
}

TEST_P(Map, Reduces) {
  const ReductionCase cases[] = {
      {{{5, 37}, {37, 1}}, "f32", "sum", 1},         {{{300, 9}, {1, 300}}, "bf16", "sum", 1},
      {{{3, 4, 19}, {19, 57, 1}}, "f64", "max", 2},  {{{21, 3, 5}, {1, 105, 21}}, "i8", "min", 2},
      {{{4, 21}, {1, 0}}, "i32", "sum", 1},          {{{35, 6}, {1, 35}}, "i1", "max", 1},
      {{{4, 18}, {18, 1}}, "i1", "min", 1},          {{{7, 1}, {1, 1}}, "f16", "min", 1},
      {{{2, 140001}, {7, 1}}, "i64", "sum", 1},      {{{3, 20}, {1, 3}}, "i32", "sum", 1, true},
      {{{3, 300}, {300, 1}}, "bf16", "sum", 1, true}};
  for (const ReductionCase &test : cases)
    checkReduction(GetParam(), test, numbersFor(test.element, test.load.size));
}

TEST_P(Map, ExtremesKeepNanAndInfinity) {
  Numbers x(40 * 40, -INFINITY);
  x[3] = x[45] = x[1599] = NAN;
  checkReduction(GetParam(), {{{40, 40}, {40, 1}}, "f32", "max", 1}, x);
  checkReduction(GetParam(), {{{40, 40}, {1, 40}}, "f32", "min", 1}, x);
}

TEST_P(Map, LongSumsAreAccurate) {
  Load load({1 << 22}, {0});
  CompiledKernel kernel = load.compile(GetParam(), "f32", "reduce sum 1", 1);
  EXPECT_EQ(kernel.run({{0.1}})[0][0], roundedTo("f32", 0.1) * (1 << 22));
  EXPECT_GT(kernel.plan.kernel.stages[0].tasks, 1);
}

/// The result has so many `places`, and one dimension that random indices run along.
struct ScatterCase {
  std::string element, reduction;
  Shape domain;
  int colliding;
  Shape strides, indexStrides;
  int64_t places, indexedSize, indexedStride;
};

void checkScatter(const std::string &arch, const ScatterCase &test) {
  Numbers updates = numbersFor(test.element, elementCount(test.domain));
  Numbers offsets = randomNumbers(Load(test.domain, test.indexStrides).size, 2);
  for (double &offset : offsets)
    offset = std::llround(128 * (offset + 1)) % test.indexedSize * test.indexedStride;
  bool sums = test.reduction == "sum", isMax = test.reduction == "max";
  double lowest = test.element == "i16" ? -32768 : -INFINITY;
  Numbers expected(test.places, sums ? 0 : isMax ? lowest : INFINITY);
  forEachPoint(test.domain, [&](const Shape &at) {
    double update = updates[dot(at, rowMajorStrides(test.domain))];
    double &total = expected[dot(at, test.strides) + offsets[dot(at, test.indexStrides)]];
    total = sums ? total + update : isMax ? std::max(total, update) : std::min(total, update);
  });
  if (test.element[0] != 'i')
    for (double &total : expected)
      total = roundedTo(test.element, total);

  std::string updatesType = tensorOf(std::ssize(updates), test.element);
  std::string offsetsType = tensorOf(std::ssize(offsets), "i64");
  std::string text =
      formatv(R"(%y = mw.scatter_kernel {0} {1} colliding {2} <{3}> -> {4} {{
                                  %update = mw.load %updates <{5}> : {6}
                                  %offset = mw.load %offsets <{7}> : {8}
                                  mw.yield %update, %offset : {9}, i64
                                })",
              test.reduction, formatShape(test.domain), test.colliding, formatShape(test.strides),
              tensorOf(test.places, test.element), formatShape(rowMajorStrides(test.domain)),
              updatesType, formatShape(test.indexStrides), offsetsType, test.element);
  CompiledKernel kernel(arch, formatv("%updates: {0}, %offsets: {1}", updatesType, offsetsType),
                        text);
  EXPECT_TRUE(near(kernel.run({updates, offsets})[0], expected)) << text;
}

TEST_P(Map, Scatters) {
  const ScatterCase cases[] = {
      // Rows of a table, which many updates share or none reaches.
      {"f32", "sum", {2, 90, 301}, 2, {0, 0, 1}, {90, 1, 0}, 200 * 301, 200, 301},
      {"bf16", "sum", {900, 19}, 1, {0, 1}, {1, 0}, 2 * 19, 2, 19},
      {"f16", "min", {9, 3, 20}, 1, {0, 140, 1}, {3, 1, 0}, 3 * 7 * 20, 7, 20},
      // Columns, and then an index for each element.
      {"f64", "max", {12, 21}, 1, {0, 5}, {1, 0}, 21 * 5, 5, 1},
      {"i16", "max", {6, 37}, 1, {0, 1}, {37, 1}, 5 * 37, 5, 37},
      {"f32", "sum", {3, 11}, 0, {77, 7}, {11, 1}, 33 * 7, 7, 1},
      // A histogram, and a single update.
      {"i32", "sum", {100}, 1, {0}, {1}, 6, 6, 1},
      {"f32", "min", {}, 0, {}, {}, 4, 4, 1}};
  for (const ScatterCase &test : cases)
    checkScatter(GetParam(), test);
}

} // namespace
} // namespace mw::test
