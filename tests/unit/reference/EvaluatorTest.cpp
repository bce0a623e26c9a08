// The evaluator's ops and control flow, against answers worked out by hand.
#include "support/Error.h"
#include "tests/unit/reference/TextProgram.h"

#include "llvm/Support/FormatVariadic.h"

namespace mw {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// The value of one op, whose text ends with its result's type. It may use these constants.
std::vector<double> valueOf(StringRef op) {
  StringRef type = op.substr(op.rfind("tensor<"));
  return TextProgram(llvm::formatv(R"(func.func @main() -> {1} {{
    %m = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
    %v = arith.constant dense<[1.0, 10.0, 100.0]> : tensor<3xf32>
    %special = arith.constant dense<[0x7FC00000, 1000.0, -2.5]> : tensor<3xf32>
    %i = arith.constant dense<[100, -128, -7]> : tensor<3xi8>
    %j = arith.constant dense<[100, -1, 2]> : tensor<3xi8>
    %ids = arith.constant dense<[7, -1]> : tensor<2xi32>
    %b = arith.constant dense<[true, false, true]> : tensor<3xi1>
    %no = arith.constant false
    %r = {0}
    return %r : {1}
  })",
                                   op, type)
                         .str())
      .run()
      .front();
}

void expectValues(std::initializer_list<std::pair<StringRef, std::vector<double>>> cases) {
  for (const auto &[op, expected] : cases)
    EXPECT_THAT(valueOf(op), areNear(expected)) << op.str();
}

TEST(Evaluator, MovesElements) {
  expectValues({
      {"mw.iota 1 : tensor<2x2xf32>", {0, 1, 0, 1}},
      {"mw.constrain %v <embed> : tensor<3xf32>", {1, 10, 100}},
      {"mw.broadcast %v [0] : tensor<3xf32> -> tensor<3x2xf32>", {1, 1, 10, 10, 100, 100}},
      {"mw.broadcast %m [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>", {1, 4, 2, 5, 3, 6}},
      {"mw.transpose %m [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>", {1, 4, 2, 5, 3, 6}},
      {"mw.reshape %m : tensor<2x3xf32> -> tensor<6xf32>", {1, 2, 3, 4, 5, 6}},
      {"mw.reverse %m [1] : tensor<2x3xf32>", {3, 2, 1, 6, 5, 4}},
      {"mw.slice %m [1, 1] : tensor<2x3xf32> -> tensor<1x2xf32>", {5, 6}},
      {"mw.pad %m [1, -1] fill 9.0 : f32 : tensor<2x3xf32> -> tensor<2x3xf32>", {9, 9, 9, 2, 3, 9}},
      {"mw.pad %j [-3] fill -5 : i8 : tensor<3xi8> -> tensor<2xi8>", {-5, -5}},
      {"mw.concat %m, %m along 1 : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x6xf32>",
       {1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6}},
      {"mw.gather \"ve,l->el\" %m, %ids : tensor<2x3xf32>, tensor<2xi32> -> tensor<3x2xf32>",
       {4, 1, 5, 2, 6, 3}},
      {"mw.gather \"lv,l->l\" %m, %ids : tensor<2x3xf32>, tensor<2xi32> -> tensor<2xf32>", {3, 4}},
  });
}

TEST(Evaluator, CombinesElements) {
  double low = 1 / (1 + std::exp(3.0));
  expectValues({
      {"mw.einsum \"ab,b->a\" %m, %v : tensor<2x3xf32>, tensor<3xf32> -> tensor<2xf32>",
       {321, 654}},
      {"mw.einsum \"ab,cb->ca\" %m, %m : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x2xf32>",
       {14, 32, 32, 77}},
      {"mw.einsum \"b,ab->ba\" %v, %m : tensor<3xf32>, tensor<2x3xf32> -> tensor<3x2xf32>",
       {1, 4, 20, 50, 300, 600}},
      {"mw.einsum \"ab,ab->\" %m, %m : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<f32>", {91}},
      {"mw.reduce sum %m [0] : tensor<2x3xf32> -> tensor<3xf32>", {5, 7, 9}},
      {"mw.reduce min %m [0, 1] : tensor<2x3xf32> -> tensor<f32>", {1}},
      {"mw.reduce max %special [0] : tensor<3xf32> -> tensor<f32>", {NAN}},
      {"mw.reduce max %i [0] : tensor<3xi8> -> tensor<i8>", {100}},
      {"mw.reduce max %b [0] : tensor<3xi1> -> tensor<i1>", {1}},
      {"mw.reduce min %b [0] : tensor<3xi1> -> tensor<i1>", {0}},
      {"mw.cumsum %m along 1 : tensor<2x3xf32>", {1, 3, 6, 4, 9, 15}},
      {"mw.softmax %m along 0 : tensor<2x3xf32>", {low, low, low, 1 - low, 1 - low, 1 - low}},
  });
}

TEST(Evaluator, WrapsIntegersAroundTheirWidth) {
  expectValues({
      {"arith.addi %i, %j : tensor<3xi8>", {-56, 127, -5}},
      {"arith.muli %i, %j : tensor<3xi8>", {16, -128, -14}},
      {"arith.divsi %i, %j : tensor<3xi8>", {1, -128, -3}},
      {"arith.floordivsi %i, %j : tensor<3xi8>", {1, -128, -4}},
      {"arith.ceildivsi %j, %i : tensor<3xi8>", {1, 1, 0}},
      {"arith.remsi %i, %j : tensor<3xi8>", {0, 0, -1}},
      {"arith.divui %i, %j : tensor<3xi8>", {1, 0, 124}},
      {"arith.shrui %i, %j : tensor<3xi8>", {0, 0, 62}},
      {"arith.shrsi %i, %j : tensor<3xi8>", {0, -1, -2}},
      {"arith.maxui %i, %j : tensor<3xi8>", {100, -1, -7}},
      {"math.ctlz %j : tensor<3xi8>", {1, 0, 6}},
      {"arith.addi %b, %b : tensor<3xi1>", {0, 0, 0}},
      {"arith.extui %i : tensor<3xi8> to tensor<3xi32>", {100, 128, 249}},
      {"arith.extsi %b : tensor<3xi1> to tensor<3xi32>", {-1, 0, -1}},
      {"arith.trunci %i : tensor<3xi8> to tensor<3xi1>", {0, 0, 1}},
      {"mw.cumsum %j along 0 : tensor<3xi8>", {100, 99, 101}},
  });
}

TEST(Evaluator, ComputesFloatsInF64) {
  expectValues({
      {"math.sqrt %v : tensor<3xf32>", {1, std::sqrt(10.0), 10}},
      {"arith.maximumf %special, %v : tensor<3xf32>", {NAN, 1000, 100}},
      {"arith.maxnumf %special, %v : tensor<3xf32>", {1, 1000, 100}},
      {"arith.fptosi %special : tensor<3xf32> to tensor<3xi8>", {0, 127, -2}},
      {"arith.uitofp %b : tensor<3xi1> to tensor<3xf32>", {1, 0, 1}},
      {"arith.bitcast %v : tensor<3xf32> to tensor<3xi32>", {0x3F800000, 0x41200000, 0x42C80000}},
      {"arith.select %b, %v, %special : tensor<3xi1>, tensor<3xf32>", {1, 1000, 100}},
      {"arith.select %no, %special, %v : tensor<3xf32>", {1, 10, 100}},
  });
  TextProgram cast(R"(func.func @main(%x: tensor<f32>) -> tensor<bf16> {
    %y = arith.truncf %x : tensor<f32> to tensor<bf16>
    return %y : tensor<bf16>
  })");
  EXPECT_THAT(cast.run({HostTensor::of(DType::F32, {}, std::array{257.0})})[0], ElementsAre(257));
}

constexpr StringRef kScan = R"(
  func.func private @twice(%x: tensor<f32>) -> tensor<f32> {
    %y = arith.addf %x, %x : tensor<f32>
    return %y : tensor<f32>
  }
  func.func @main(%digits: tensor<3xf32>) -> (tensor<f32>, tensor<3xf32>) {
    %zero = arith.constant dense<0.0> : tensor<f32>
    %five = arith.constant dense<5.0> : tensor<f32>
    %last, %all = mw.scan 3 reverse carry(%x = %zero : tensor<f32>)
        slice(%digit = %digits : tensor<3xf32>) stack(tensor<3xf32>) {
      %doubled = func.call @twice(%x) : (tensor<f32>) -> tensor<f32>
      %shifted = arith.mulf %doubled, %five : tensor<f32>
      %next = arith.addf %shifted, %digit : tensor<f32>
      mw.yield %next, %shifted : tensor<f32>, tensor<f32>
    }
    return %last, %all : tensor<f32>, tensor<3xf32>
  })";

HostTensor digits() { return HostTensor::of(DType::BF16, {3}, std::array{1.0, 2.0, 3.0}); }

TEST(Evaluator, RunsScansAndCalls) {
  EXPECT_THAT(TextProgram(kScan).run({digits()}),
              ElementsAre(ElementsAre(321), ElementsAre(320, 30, 0)));
}

TEST(Evaluator, ShowsResultsWithTheirIterationsAndThenFreesThem) {
  std::vector<std::pair<int64_t, double>> products;
  std::weak_ptr<std::byte> doubled;
  evaluate(TextProgram(kScan).entry(), std::array{digits()},
           [&](Value value, ArrayRef<int64_t> iterations, const HostTensor &tensor) {
             if (value.getDefiningOp<func::CallOp>())
               doubled = tensor.data;
             else if (value.getDefiningOp<arith::MulFOp>())
               products.emplace_back(iterations.front(), tensor.toDoubles().front());
             else
               EXPECT_TRUE(doubled.expired());
           });
  EXPECT_THAT(products, ElementsAre(std::pair(2, 0), std::pair(1, 30), std::pair(0, 320)));
}

TEST(Evaluator, RefusesWhatItCannotRun) {
  TextProgram unknown(R"(func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
    %low, %high = arith.mului_extended %x, %x : tensor<2xi32>
    return %high : tensor<2xi32>
  })");
  EXPECT_THAT([&] { unknown.run(unknown.randomArguments(0)); },
              ThrowsMessage<InputError>(
                  HasSubstr("test.mlir:2:19: the reference cannot evaluate 'arith.mului_ext")));
  EXPECT_THAT([&] { unknown.run({digits()}); },
              ThrowsMessage<InputError>(HasSubstr("argument 0 must be i32[2], but is bf16[3]")));

  TextProgram endless(R"(func.func @main() {
    func.call @main() : () -> ()
    return
  })");
  EXPECT_THAT([&] { endless.run(); }, ThrowsMessage<InputError>(HasSubstr("calls itself")));
}

TEST(ReferenceBytes, CountsOneSliceOfTheWeightsAndOnlyLiveValues) {
  TextProgram program(R"(
  func.func @main(%first: tensor<100xbf16>, %layers: tensor<50x100xbf16>) -> tensor<100xbf16> {
    %last = mw.scan 50 carry(%x = %first : tensor<100xbf16>)
        slice(%w = %layers : tensor<50x100xbf16>) {
      %a = math.exp %x : tensor<100xbf16>
      %b = math.exp %a : tensor<100xbf16>
      %c = arith.mulf %b, %w : tensor<100xbf16>
      mw.yield %c : tensor<100xbf16>
    }
    return %last : tensor<100xbf16>
  })");
  // %b, %w and %c.
  EXPECT_EQ(referenceBytes(program.entry()), 3 * 100 * 8);
}

} // namespace
} // namespace mw
