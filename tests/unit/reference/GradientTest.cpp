// The evaluator's gradients, against finite differences and, where there is no derivative, against
// the conventions.
#include "tests/unit/reference/TextProgram.h"

#include "llvm/Support/FormatVariadic.h"

namespace mw {
namespace {

using testing::ElementsAre;

/// A program of `arguments` whose results are a loss and its gradient by each float. `body`
/// computes %y, of `type`, and the loss is the sum of its elements, which `weighted` makes count
/// unequally.
TextProgram differentiated(StringRef arguments, StringRef body, StringRef type,
                           bool weighted = true, StringRef functions = "") {
  TextProgram program(llvm::formatv(R"(
    !s = tensor<f64>
    !v = tensor<4xf64>
    !m = tensor<3x4xf64>
    func.func @main({0}) -> {2} {{
      {1}
      return %y : {2}
    }
    {3})",
                                    arguments, body, type, functions)
                          .str());
  func::FuncOp entry = program.entry();
  Operation *terminator = entry.front().getTerminator();
  OpBuilder b(terminator);
  Location at = entry.getLoc();
  Value y = terminator->getOperand(0);
  std::vector<double> weights(typeOf(y).getNumElements(), 1);
  for (size_t index = 0; weighted && index < weights.size(); ++index)
    weights[index] = std::cos(static_cast<double>(index * index));
  y = arith::MulFOp::create(
      b, at, y,
      arith::ConstantOp::create(b, at, DenseElementsAttr::get(typeOf(y), ArrayRef(weights))));
  Value loss = ReduceOp::create(b, at, typeOf(y).clone(Shape()), Reduction::Sum, y,
                                llvm::to_vector(llvm::seq(typeOf(y).getRank())));
  SmallVector<Value> floats;
  llvm::copy_if(entry.getArguments(), std::back_inserter(floats),
                [](Value each) { return elementOf(each).isFloat(); });
  terminator->setOperands(loss);
  terminator->insertOperands(1, GradientOp::create(b, at, loss, floats).getResults());
  entry.setType(b.getFunctionType(entry.getArgumentTypes(), terminator->getOperandTypes()));
  return program;
}

/// Compares each float argument's gradient with the slope of the loss in a random direction.
void expectFiniteDifferences(const TextProgram &program, std::vector<HostTensor> arguments) {
  constexpr double kStep = 1e-6;
  std::vector<std::vector<double>> results = program.run(arguments);
  std::vector<HostTensor> directions = program.randomArguments(2);
  size_t next = 1;
  for (auto [index, argument] : llvm::enumerate(arguments)) {
    if (!isFloat(argument.dtype))
      continue;
    std::vector<double> direction = directions[index].toDoubles();
    auto lossAt = [&, index](double step) {
      std::vector<HostTensor> moved = arguments;
      std::vector<double> values = moved[index].toDoubles();
      for (auto [value, change] : llvm::zip(values, direction))
        value += step * change;
      moved[index] = HostTensor::of(DType::F64, moved[index].shape, values);
      return program.run(moved)[0][0];
    };
    double slope = (lossAt(kStep) - lossAt(-kStep)) / (2 * kStep);
    EXPECT_NEAR(
        std::inner_product(direction.begin(), direction.end(), results[next++].begin(), 0.0), slope,
        1e-7 * std::max(1.0, std::abs(slope)))
        << "argument " << index;
  }
}

void expectFiniteDifferences(StringRef arguments, StringRef body, StringRef type,
                             StringRef functions = "") {
  SCOPED_TRACE(body.str());
  TextProgram program = differentiated(arguments, body, type, true, functions);
  expectFiniteDifferences(program, program.randomArguments(1));
}

HostTensor vector(std::vector<double> values) {
  return HostTensor::of(DType::F64, {std::ssize(values)}, values);
}

TEST(ReferenceGradient, OfElementwiseOps) {
  auto expectAt = [](const std::string &op, const std::vector<double> &a) {
    SCOPED_TRACE(op);
    expectFiniteDifferences(differentiated("%a: !v, %b: !v, %c: !v", "%y = " + op + " : !v", "!v"),
                            {vector(a), vector({0.7, -0.4, 0.13, -2}), vector({0.9, 0.1, 0.3, 1})});
  };
  std::vector<double> small{0.3, -0.8, 0.6, 0.2}, large{1.3, 2.6, 1.1, 4.2};
  for (std::string op : {"absf",  "acos",  "asin",      "asinh", "atan", "atanh", "cbrt",  "ceil",
                         "cos",   "cosh",  "erf",       "erfc",  "exp",  "exp2",  "expm1", "floor",
                         "log1p", "round", "roundeven", "sin",   "sinh", "tan",   "tanh",  "trunc"})
    expectAt("math." + op + " %a", small);
  for (std::string op : {"acosh", "log", "log10", "log2", "rsqrt", "sqrt"})
    expectAt("math." + op + " %a", large);
  for (std::string op :
       {"addf", "subf", "mulf", "divf", "remf", "maximumf", "minimumf", "maxnumf", "minnumf"})
    expectAt("arith." + op + " %a, %b", {0.3, -0.9, 0.6, 2.2});
  for (const char *op :
       {"arith.negf %a", "arith.mulf %a, %a", "math.atan2 %a, %b", "math.copysign %a, %b",
        "math.fma %a, %b, %c", "math.clampf %a to [%b, %c]"})
    expectAt(op, small);
  expectAt("math.powf %a, %b", large);
  expectFiniteDifferences("%a: !v, %n: tensor<4xi32> {mw.range = array<i64: -2, 4>}",
                          "%y = math.fpowi %a, %n : !v, tensor<4xi32>", "!v");
  expectFiniteDifferences("%a: !m, %b: !m", R"(
    %less = arith.cmpf olt, %a, %b : !m
    %narrow = arith.truncf %a : !m to tensor<3x4xbf16>
    %wide = arith.extf %narrow : tensor<3x4xbf16> to !m
    %y = arith.select %less, %wide, %b : tensor<3x4xi1>, !m)",
                          "!m");
}

TEST(ReferenceGradient, OfTensorOps) {
  const std::vector<std::pair<std::string, std::string>> ops{
      {"mw.constrain %x <a, b, c> : ", "tensor<2x3x4xf64>"},
      {R"(mw.einsum "abc,bc->ba" %x, %m : tensor<2x3x4xf64>, !m -> )", "tensor<3x2xf64>"},
      {R"(mw.einsum "abc,dc->dab" %x, %m : tensor<2x3x4xf64>, !m -> )", "tensor<3x2x3xf64>"},
      {R"(mw.gather "vc,ab->abc" %m, %i : !m, tensor<2x3xi64> -> )", "tensor<2x3x4xf64>"},
      {R"(mw.gather "abv,ab->ba" %x, %i : tensor<2x3x4xf64>, tensor<2x3xi64> -> )",
       "tensor<3x2xf64>"},
      {R"(mw.scatter sum "abc,ab->cv" %x, %i : tensor<2x3x4xf64>, tensor<2x3xi64> -> )",
       "tensor<4x5xf64>"},
      {R"(mw.scatter max "abc,ab->vc" %x, %i : tensor<2x3x4xf64>, tensor<2x3xi64> -> )",
       "tensor<1x4xf64>"},
      {"mw.broadcast %m [2, 0] : !m -> ", "tensor<4x2x3xf64>"},
      {"mw.broadcast %row [0, 1] : tensor<1x4xf64> -> ", "!m"},
      {"mw.transpose %x [2, 0, 1] : tensor<2x3x4xf64> -> ", "tensor<4x2x3xf64>"},
      {"mw.reshape %m : !m -> ", "tensor<2x6xf64>"},
      {"mw.reverse %m [1] : ", "!m"},
      {"mw.slice %m [1, 2] : !m -> ", "tensor<2x1xf64>"},
      {"mw.pad %m [1, -1] fill 2.0 : f64 : !m -> ", "tensor<3x5xf64>"},
      {"mw.concat %m, %row, %m along 0 : !m, tensor<1x4xf64>, !m -> ", "tensor<7x4xf64>"},
      {"mw.reduce sum %x [0, 2] : tensor<2x3x4xf64> -> ", "tensor<3xf64>"},
      {"mw.reduce max %x [1] : tensor<2x3x4xf64> -> ", "tensor<2x4xf64>"},
      {"mw.reduce min %m [0] : !m -> ", "!v"},
      {"mw.cumsum %m along 0 : ", "!m"},
      {"mw.softmax %x along 1 : ", "tensor<2x3x4xf64>"},
  };
  for (const auto &[op, type] : ops)
    expectFiniteDifferences("%x: tensor<2x3x4xf64>, %m: !m, %row: tensor<1x4xf64>, "
                            "%i: tensor<2x3xi64> {mw.range = array<i64: -1, 6>}",
                            ("%y = " + op).append(type), type);
}

TEST(ReferenceGradient, OfScansAndCalls) {
  expectFiniteDifferences("%first: !v, %layers: !m, %shared: !v", R"(
    %zero = arith.constant dense<0.0> : !v
    %last, %total, %all = mw.scan 3 reverse carry(%x = %first : !v, %sum = %zero : !v)
        slice(%w = %layers : !m) stack(!m) {
      %inner = mw.scan 2 carry(%z = %x : !v) {
        %next = func.call @step(%z, %w) : (!v, !v) -> !v
        mw.yield %next : !v
      }
      %mixed = func.call @step(%inner, %shared) : (!v, !v) -> !v
      %more = arith.addf %sum, %x : !v
      mw.yield %mixed, %more, %inner : !v, !v, !v
    }
    %ends = arith.mulf %last, %total : !v
    %spread = mw.broadcast %ends [1] : !v -> !m
    %y = arith.mulf %all, %spread : !m)",
                          "!m", R"(
    func.func private @step(%x: !v, %w: !v) -> !v {
      %product = arith.mulf %x, %w : !v
      %y = math.cos %product : !v
      return %y : !v
    })");
}

TEST(ReferenceGradient, OfAttention) {
  // More queries than one batch of rows.
  std::string arguments = R"(
    %q: tensor<2x66x4x3xf64>, %k: tensor<2x66x2x3xf64>, %v: tensor<2x66x2x2xf64>,
    %slopes: tensor<4xf64>, %bias: tensor<66x2x66xf64>, %gain: tensor<2xf64>,
    %real: tensor<2x66xi1>, %ids: tensor<2x66xi32>, %n: tensor<2xi32> {mw.range = array<i64: 40, 60>})";
  for (std::string clauses : {"", "causal window 9 scale 0.7 softcap 1.5",
                              "alibi(%slopes : tensor<4xf64>) lengths(%n : tensor<2xi32>)",
                              "causal padding(%real : tensor<2x66xi1>) "
                              "documents(%ids : tensor<2x66xi32>)",
                              R"(causal softcap 2.0 alibi(%slopes : tensor<4xf64>)
      with(%bias "khq" : tensor<66x2x66xf64>, %gain "g" : tensor<2xf64>)
      score(%s: f64, %b: f64, %g: f64) {
        %scaled = arith.mulf %s, %g : f64
        %wave = math.sin %scaled : f64
        %sum = arith.addf %wave, %b : f64
        mw.yield %sum : f64
      } dropout(%b: f64, %g: f64) {
        %zero = arith.constant 0.0 : f64
        %kept = arith.cmpf ogt, %b, %zero : f64
        %factor = arith.select %kept, %g, %zero : f64
        mw.yield %factor : f64
      })"})
    expectFiniteDifferences(arguments,
                            "%y = mw.attention %q, %k, %v " + clauses +
                                " : tensor<2x66x4x3xf64>, tensor<2x66x2x3xf64>, "
                                "tensor<2x66x2x2xf64> -> tensor<2x66x4x2xf64>",
                            "tensor<2x66x4x2xf64>");
}

/// The gradients of the sum of %y by %a and by %b.
std::vector<std::vector<double>> gradientsAt(StringRef body, std::vector<double> a,
                                             std::vector<double> b = {0, 0, 0, 0}) {
  std::vector<std::vector<double>> results =
      differentiated("%a: !v, %b: !v", body, "!v", /*weighted=*/false)
          .run({vector(std::move(a)), vector(std::move(b))});
  return {results[1], results[2]};
}

TEST(ReferenceGradient, SharesAmongTies) {
  EXPECT_THAT(gradientsAt("%y = arith.maximumf %a, %b : !v", {-1, 0, 1, 0}),
              ElementsAre(ElementsAre(0, 0.5, 1, 0.5), ElementsAre(1, 0.5, 0, 0.5)));
  EXPECT_THAT(gradientsAt("%y = arith.minimumf %a, %b : !v", {-1, 0, 1, 0})[0],
              ElementsAre(1, 0.5, 0, 0.5));
  EXPECT_THAT(gradientsAt("%y = math.absf %a : !v", {-1, 0, 1, -0.0})[0], ElementsAre(-1, 0, 1, 0));
  EXPECT_THAT(gradientsAt("%max = mw.reduce max %a [0] : !v -> !s\n"
                          "%y = mw.broadcast %max [] : !s -> !v",
                          {3, 1, 3, 2})[0],
              ElementsAre(2, 0, 2, 0));
}

TEST(ReferenceGradient, SelectGivesExactlyZeroToTheOtherSide) {
  EXPECT_THAT(gradientsAt("%less = arith.cmpf olt, %a, %b : !v\n"
                          "%chosen = arith.select %less, %a, %b : tensor<4xi1>, !v\n"
                          "%y = math.sqrt %chosen : !v",
                          {0, 1, 0, 1}, {1, 0, 1, 0})[0],
              ElementsAre(HUGE_VAL, 0, HUGE_VAL, 0));
}

TEST(ReferenceGradient, NothingPassesBetweenAQueryAndAnUnseenKey) {
  // The first two tokens are padding, and hold NaN. %b is the values.
  EXPECT_THAT(gradientsAt(R"(
    %real = arith.constant dense<[[false, false, true, true]]> : tensor<1x4xi1>
    %x = mw.reshape %a : !v -> tensor<1x4x1x1xf64>
    %v = mw.reshape %b : !v -> tensor<1x4x1x1xf64>
    %o, %max, %sum = mw.attention %x, %x, %v causal softcap 9.0 padding(%real : tensor<1x4xi1>)
        : tensor<1x4x1x1xf64>, tensor<1x4x1x1xf64>, tensor<1x4x1x1xf64>
        -> tensor<1x4x1x1xf64>, tensor<1x4x1xf64>, tensor<1x4x1xf64>
    %outputs = mw.reshape %o : tensor<1x4x1x1xf64> -> !v
    %sums = mw.reshape %sum : tensor<1x4x1xf64> -> !v
    %y = arith.addf %outputs, %sums : !v)",
                          {NAN, NAN, 0, 0}, {NAN, NAN, 2, 3}),
              ElementsAre(ElementsAre(0, 0, 0, 0), ElementsAre(0, 0, 1.5, 0.5)));
}

TEST(ReferenceGradient, IsAlsoByValuesInBetween) {
  EXPECT_THAT(
      TextProgram(R"(
    !s = tensor<f64>
    func.func @main(%x: !s, %unused: !s) -> (!s, !s, !s) {
      %square = arith.mulf %x, %x : !s
      %cube = arith.mulf %square, %x : !s
      %a, %b, %c = mw.gradient %cube by %x, %square, %unused : !s by !s, !s, !s -> !s, !s, !s
      return %a, %b, %c : !s, !s, !s
    })")
          .run({HostTensor::of(DType::F64, {}, {{2}}), HostTensor::of(DType::F64, {}, {{1}})}),
      ElementsAre(ElementsAre(12), ElementsAre(2), ElementsAre(0)));
}

TEST(ReferenceScatter, CombinesClampsAndFillsWhatNoIndexNames) {
  EXPECT_THAT(TextProgram(R"(
    !i = tensor<4xi8>
    !f = tensor<4xf32>
    func.func @main() -> (!f, !f, !i) {
      %ids = arith.constant dense<[2, -5, 2, 9]> : !i
      %x = arith.constant dense<[1.0, 2.0, 4.0, 8.0]> : !f
      %sum = mw.scatter sum "l,l->v" %x, %ids : !f, !i -> !f
      %max = mw.scatter max "l,l->v" %x, %ids : !f, !i -> !f
      %min = mw.scatter min "l,l->v" %ids, %ids : !i, !i -> !i
      return %sum, %max, %min : !f, !f, !i
    })")
                  .run(),
              ElementsAre(ElementsAre(2, 0, 5, 8), ElementsAre(2, -HUGE_VAL, 4, 8),
                          ElementsAre(-5, 127, 2, 9)));
}

} // namespace
} // namespace mw
