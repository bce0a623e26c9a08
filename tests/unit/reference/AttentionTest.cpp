// The evaluator's attention, against answers worked out by hand and against einsum and softmax.
#include "tests/unit/reference/TextProgram.h"

#include "llvm/Support/FormatVariadic.h"

namespace mw {
namespace {

using testing::ElementsAre;

/// With q = 0 and v[j] = j, each output is the mean of the keys that the query sees. Keys from
/// `real` on hold NaN. Gives the output, the largest scores and the sums.
std::vector<std::vector<double>> probe(int64_t queries, int64_t keys, StringRef clauses,
                                       StringRef constants = "", int64_t real = INT64_MAX) {
  std::vector<double> values(keys, NAN);
  std::iota(values.begin(), values.begin() + std::min(real, keys), 0);
  return TextProgram(llvm::formatv(R"(
    !q = tensor<1x{0}x1x1xf32>
    !k = tensor<1x{1}x1x1xf32>
    !row = tensor<1x{0}x1xf32>
    func.func @main(%v: !k) -> (!q, !row, !row) {{
      %q = arith.constant dense<0.0> : !q
      {3}
      %o, %max, %sum = mw.attention %q, %v, %v {2} : !q, !k, !k -> !q, !row, !row
      return %o, %max, %sum : !q, !row, !row
    })",
                                   queries, keys, clauses, constants)
                         .str())
      .run({HostTensor::of(DType::F32, {1, keys, 1, 1}, values)});
}

TEST(ReferenceAttention, AlignsQueriesWithTheLastKeys) {
  EXPECT_THAT(probe(2, 5, "causal")[0], areNear({1.5, 2}));
  EXPECT_THAT(probe(3, 2, "causal")[0], areNear({0, 0, 0.5}));
}

TEST(ReferenceAttention, KeepsToTheWindow) {
  EXPECT_THAT(probe(8, 8, "causal window 3")[0], areNear({0, 0.5, 1, 2, 3, 4, 5, 6}));
  EXPECT_THAT(probe(4, 4, "window 2")[0], areNear({0.5, 1, 2, 2.5}));
}

TEST(ReferenceAttention, KeepsDocumentsApart) {
  EXPECT_THAT(probe(8, 8, "causal documents(%ids : tensor<1x8xi32>)",
                    "%ids = arith.constant dense<[[0, 0, 0, 1, 1, 1, 1, 1]]> : tensor<1x8xi32>")[0],
              areNear({0, 0.5, 1, 3, 3.5, 4, 4.5, 5}));
}

TEST(ReferenceAttention, GivesZeroWhereNoKeyIsSeen) {
  EXPECT_THAT(probe(4, 4, "causal padding(%real : tensor<1x4xi1>)",
                    "%real = arith.constant dense<[[false, false, true, true]]> : tensor<1x4xi1>"),
              ElementsAre(areNear({0, 0, 2, 2.5}), ElementsAre(-HUGE_VAL, -HUGE_VAL, 0, 0),
                          ElementsAre(0, 0, 1, 2)));
}

TEST(ReferenceAttention, IgnoresNaNOnlyWhereUnseen) {
  EXPECT_THAT(probe(1, 16, "lengths(%n : tensor<1xi32>)",
                    "%n = arith.constant dense<2> : tensor<1xi32>", 2)[0],
              areNear({0.5}));
  EXPECT_THAT(probe(4, 4, "causal", "", 2)[0], areNear({0, 0.5, NAN, NAN}));
}

TEST(ReferenceAttention, AgreesWithEinsumAndSoftmax) {
  // More queries than one batch of rows, and every way of changing a score.
  TextProgram program(R"(
  !q = tensor<2x70x6x4xf32>
  !q5 = tensor<2x70x2x3x4xf32>
  !k = tensor<2x75x2x4xf32>
  !v = tensor<2x75x2x5xf32>
  !o = tensor<2x70x6x5xf32>
  !o5 = tensor<2x70x2x3x5xf32>
  !s = tensor<2x2x3x70x75xf32>
  !bias = tensor<75x3x70xf32>
  func.func @main(%q: !q, %k: !k, %v: !v, %slopes: tensor<6xf32>, %bias: !bias) -> (!o, !o5) {
    %o = mw.attention %q, %k, %v softcap 2.0 alibi(%slopes : tensor<6xf32>)
        with(%bias "kgq" : !bias) score(%s: f32, %b: f32) {
      %sum = arith.addf %s, %b : f32
      mw.yield %sum : f32
    } mask(%b: f32) {
      %i = mw.position query
      %j = mw.position key
      %sees = arith.cmpi sle, %i, %j : i64
      mw.yield %sees : i1
    } : !q, !k, !v -> !o

    %q5 = mw.reshape %q : !q -> !q5
    %products = mw.einsum "bqhgd,bkhd->bhgqk" %q5, %k : !q5, !k -> !s
    %two = arith.constant dense<2.0> : !s
    %five = arith.constant dense<5.0> : !s
    %never = arith.constant dense<0xFF800000> : !s
    %scaled = arith.divf %products, %two : !s
    %halved = arith.divf %scaled, %two : !s
    %tanh = math.tanh %halved : !s
    %capped = arith.mulf %tanh, %two : !s
    %i = mw.iota 3 : !s
    %j = mw.iota 4 : !s
    %at = arith.addf %i, %five : !s
    %ahead = arith.subf %j, %at : !s
    %distance = math.absf %ahead : !s
    %grouped = mw.reshape %slopes : tensor<6xf32> -> tensor<2x3xf32>
    %slope = mw.broadcast %grouped [1, 2] : tensor<2x3xf32> -> !s
    %penalty = arith.mulf %slope, %distance : !s
    %near = arith.subf %capped, %penalty : !s
    %b = mw.broadcast %bias [4, 2, 3] : !bias -> !s
    %biased = arith.addf %near, %b : !s
    %sees = arith.cmpf ole, %i, %j : !s
    %masked = arith.select %sees, %biased, %never : tensor<2x2x3x70x75xi1>, !s
    %p = mw.softmax %masked along 4 : !s
    %plain = mw.einsum "bhgqk,bkhe->bqhge" %p, %v : !s, !v -> !o5
    return %o, %plain : !o, !o5
  })");
  std::vector<std::vector<double>> results = program.run(program.randomArguments(1));
  EXPECT_THAT(results[0], areNear(results[1]));
}

} // namespace
} // namespace mw
