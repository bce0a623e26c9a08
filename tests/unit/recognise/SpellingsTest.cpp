// Writes attention in many ways, and checks that recognising it finds it and changes no result.
#include "ir/TensorBuilder.h"
#include "passes/Passes.h"
#include "tests/unit/reference/TextProgram.h"

#include "llvm/Support/FormatVariadic.h"
#include "mlir/Pass/PassManager.h"

namespace mw {
namespace {

constexpr double kLowest = std::numeric_limits<float>::lowest();

/// A tensor with a letter for each dimension.
struct Term {
  Value value;
  std::string letters;
};

/// Draws one spelling. The letters are q, k, d and e, with b, c and h for dimensions that queries
/// and keys share, and g and r for those of queries alone.
class Spelling {
public:
  Spelling(func::FuncOp function, unsigned seed)
      : function(function), builder(function.front().getTerminator()), random(seed) {
    std::string shared = someOf("bch"), own = someOf("gr") + "q";
    int64_t keys = 7;
    sizes = {{'b', oneOf({1, 2})},
             {'c', 2},
             {'h', 3},
             {'g', oneOf({1, 2})},
             {'r', 2},
             {'d', 4},
             {'k', keys},
             {'q', oneOf<int64_t>({keys, keys, 5, 1, 9})},
             {'e', 3}};
    Term query = argument(shared + own + "d"), key = argument(shared + "kd");
    if (coin())
      query.value = builder.mul(query.value, 0.5);
    scores = einsum(query, key, shared + own + "k");
    for (int steps = oneOf({0, 1, 2, 3, 4}); steps > 0; --steps)
      changeScores();
    Term output = weightedSum(argument(shared + "ke"), shared + own + "e");
    function.front().getTerminator()->setOperands(output.value);
    function.setType(
        builder.getFunctionType(function.front().getArgumentTypes(), output.value.getType()));
  }

  /// Makes the results the gradients, by each float argument, of the sum of the output's squares.
  void differentiate() {
    Operation *terminator = function.front().getTerminator();
    Value output = terminator->getOperand(0);
    Value loss = builder.reduce(Reduction::Sum, builder.mul(output, output),
                                llvm::to_vector(llvm::seq(typeOf(output).getRank())));
    auto floats = llvm::filter_to_vector(function.getArguments(),
                                         [](Value each) { return elementOf(each).isFloat(); });
    terminator->setOperands(
        GradientOp::create(builder, loss, ValueRange(ArrayRef(floats))).getResults());
    function.setType(
        builder.getFunctionType(function.getArgumentTypes(), terminator->getOperandTypes()));
  }

  /// Makes most of the elements of each bias along the keys a fill, as a caller's mask has.
  void plantFills(std::vector<HostTensor> &arguments) {
    for (unsigned index : biases) {
      std::vector<double> values = arguments[index].toDoubles();
      std::ranges::replace_if(values, [](double value) { return value < 0.5; }, kLowest);
      arguments[index] = HostTensor::of(DType::F32, arguments[index].shape, values);
    }
  }

private:
  template <typename T>
  T oneOf(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  }
  bool coin() { return random() % 2 == 0; }
  std::string someOf(std::string letters) {
    std::erase_if(letters, [&](char) { return coin(); });
    return letters;
  }
  std::string shuffled(std::string letters) {
    std::shuffle(letters.begin(), letters.end(), random);
    return letters;
  }
  Shape shapeFor(StringRef letters) {
    Shape shape;
    for (char letter : letters)
      shape.push_back(sizes.at(letter));
    return shape;
  }
  static SmallVector<int64_t> places(StringRef letters, StringRef among) {
    return llvm::map_to_vector(letters, [&](char letter) -> int64_t { return among.find(letter); });
  }

  Term argument(const std::string &unordered, Type element = {}) {
    std::string letters = shuffled(unordered);
    auto type = RankedTensorType::get(shapeFor(letters), element ? element : builder.getF32Type());
    return {function.front().addArgument(type, builder.getLoc()), letters};
  }

  Term einsum(Term lhs, Term rhs, const std::string &unordered) {
    if (coin())
      std::swap(lhs, rhs);
    std::string letters = shuffled(unordered);
    return {builder.einsum(lhs.letters + "," + rhs.letters + "->" + letters, lhs.value, rhs.value),
            letters};
  }

  /// Broadcasts, perhaps by way of dimensions of size 1.
  Value spread(Term term, const std::string &letters) {
    Shape shape = shapeFor(letters), withOnes = shape;
    SmallVector<int64_t> dims = places(term.letters, letters);
    if (coin())
      return builder.broadcast(term.value, shape, dims);
    for (auto [size, letter] : llvm::zip(withOnes, letters))
      size = llvm::is_contained(term.letters, letter) ? size : 1;
    Value kept = llvm::is_sorted(dims) ? builder.reshape(term.value, withOnes)
                                       : builder.broadcast(term.value, withOnes, dims);
    return builder.broadcast(kept, shape, places(letters, letters));
  }
  Value likeScores(const Term &term) { return spread(term, scores.letters); }
  Value position(char letter) { return likeScores({builder.iota(sizes.at(letter), 0), {letter}}); }

  /// Something that changes no element.
  Term disguise(Term term) {
    std::string letters = shuffled(term.letters);
    switch (random() % 5) {
    case 0:
      return {builder.transpose(term.value, places(letters, term.letters)), letters};
    case 1:
      return {builder.constrain(term.value, std::vector<std::string>(letters.size(), "length")),
              term.letters};
    case 2:
      term.value =
          builder.convert(term.value, oneOf<Type>({builder.getBF16Type(), builder.getF64Type()}));
      return {builder.convert(term.value, builder.getF32Type()), term.letters};
    default:
      return term;
    }
  }

  Value constantTriangle(int64_t diagonal) {
    SmallVector<bool> elements;
    for (int64_t q = 0; q < sizes['q']; ++q)
      for (int64_t k = 0; k < sizes['k']; ++k)
        elements.push_back(k <= q + diagonal);
    auto type = RankedTensorType::get(shapeFor("qk"), builder.getI1Type());
    return likeScores(
        {builder.apply<arith::ConstantOp>(DenseElementsAttr::get(type, elements)), "qk"});
  }

  Value condition() {
    auto diagonal = oneOf<int64_t>({0, sizes['k'] - sizes['q'], -sizes['q'] / 2});
    switch (random() % 6) {
    case 0:
      return builder.lessEqual(position('k'), builder.add(position('q'), diagonal));
    case 1:
      return builder.less(builder.sub(position('q'), position('k')), 3.0);
    case 2:
      return constantTriangle(diagonal);
    case 3:
      return builder.both(condition(), condition());
    case 4:
      return likeScores(argument(someOf(scores.letters.substr(0, 2)), builder.getI1Type()));
    default:
      return likeScores(argument("k", builder.getI1Type()));
    }
  }

  Value masked() {
    Value sees = condition(), s = scores.value;
    Value fill =
        builder.constantLike(s, oneOf({-HUGE_VAL, kLowest, kLowest, -1e30, -65504.0, -8.0}));
    switch (random() % 4) {
    case 0:
      return builder.select(sees, s, fill);
    case 1:
      return builder.select(builder.apply<arith::XOrIOp>(sees, builder.constantLike(sees, 1)), fill,
                            s);
    case 2:
      return builder.add(builder.select(sees, builder.constantLike(s, 0), fill), s);
    default:
      Value unseen = builder.sub(builder.constantLike(s, 1), builder.convert(sees, elementOf(s)));
      return builder.add(s, builder.mul(unseen, kLowest));
    }
  }

  void changeScores() {
    scores = disguise(scores);
    Value &s = scores.value;
    switch (random() % 8) {
    case 0:
      s = builder.div(s, oneOf({4.0, -2.0}));
      return;
    case 1:
      s = builder.mul(builder.apply<math::TanhOp>(builder.div(s, 2.0)), 2.0);
      return;
    case 2: {
      Term bias = argument(someOf(scores.letters));
      if (llvm::is_contained(bias.letters, 'k'))
        biases.push_back(cast<BlockArgument>(bias.value).getArgNumber());
      s = builder.add(s, likeScores(bias));
      return;
    }
    case 3:
      s = builder.sub(s, builder.convert(builder.mul(position(scores.letters[0]), position('k')),
                                         elementOf(s)));
      return;
    default:
      s = masked();
    }
  }

  Term overKeys(Reduction reduction, const Term &term) {
    std::string rest = term.letters;
    std::erase(rest, 'k');
    return {builder.reduce(reduction, term.value, places("k", term.letters)), rest};
  }

  Term weightedSum(const Term &value, const std::string &letters) {
    scores = disguise(scores);
    if (coin()) {
      scores.value =
          builder.apply<SoftmaxOp>(scores.value.getType(), scores.value, scores.letters.find('k'));
      return einsum(disguise(scores), value, letters);
    }
    Value shifted = builder.sub(scores.value, likeScores(overKeys(Reduction::Max, scores)));
    Term weights{builder.apply<math::ExpOp>(shifted), scores.letters};
    Term sum = disguise(overKeys(Reduction::Sum, disguise(weights)));
    auto divide = [&](Term term) -> Term {
      if (coin())
        return {builder.div(term.value, spread(sum, term.letters)), term.letters};
      Value inverse = builder.div(builder.constantLike(sum.value, 1), sum.value);
      return {builder.mul(spread({inverse, sum.letters}, term.letters), term.value), term.letters};
    };
    return coin() ? einsum(disguise(divide(weights)), value, letters)
                  : divide(disguise(einsum(disguise(weights), value, letters)));
  }

  func::FuncOp function;
  TensorBuilder builder;
  std::mt19937 random;
  std::map<char, int64_t> sizes;
  Term scores;
  SmallVector<unsigned> biases;
};

std::string textOf(Operation *op) {
  std::string text;
  llvm::raw_string_ostream(text) << *op;
  return text;
}

/// Runs the pass, and gives its remarks.
std::string recognise(const TextProgram &program) {
  MLIRContext *context = program.module().getContext();
  std::string remarks;
  ScopedDiagnosticHandler handler(context,
                                  [&](Diagnostic &remark) { remarks += remark.str() + "\n"; });
  PassManager passes(context);
  passes.addNestedPass<func::FuncOp>(createRecogniseAttention());
  EXPECT_TRUE(succeeded(passes.run(program.module()))) << remarks;
  return remarks;
}

TEST(RecogniseAttention, KeepsWhatRowsWithoutKeysMean) {
  // Causal, after two pads. With q = 0 and v[j] = j, a row is the mean of the keys that count.
  for (auto [fill, empty] : {std::pair("-1.0e30", 1.5), std::pair("0xFF800000", double{NAN})}) {
    TextProgram program(llvm::formatv(R"(
    !s = tensor<4x4xf32>
    !x = tensor<4x1xf32>
    func.func @main() -> !x {{
      %q = arith.constant dense<0.0> : !x
      %v = mw.iota 0 : !x
      %sees = arith.constant dense<[[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 1, 1]]>
          : tensor<4x4xi1>
      %fill = arith.constant dense<{0}> : !s
      %products = mw.einsum "qd,kd->qk" %q, %v : !x, !x -> !s
      %s = arith.select %sees, %products, %fill : tensor<4x4xi1>, !s
      %p = mw.softmax %s along 1 : !s
      %o = mw.einsum "qk,ke->qe" %p, %v : !s, !x -> !x
      return %o : !x
    })",
                                      fill)
                            .str());
    EXPECT_EQ(recognise(program), "");
    EXPECT_THAT(textOf(program.module()), testing::HasSubstr(" mask("));
    EXPECT_THAT(program.run().front(), areNear({empty, empty, 2, 2.5}));
  }
}

/// Only queries and keys have these sizes.
bool pairsQueriesWithKeys(Type type) {
  return llvm::count_if(cast<ShapedType>(type).getShape(),
                        [](int64_t size) { return size == 5 || size == 7 || size == 9; }) > 1;
}

/// A spelling, with its arguments.
struct Trial {
  explicit Trial(unsigned seed)
      : seed(seed), spelling(program.entry(), seed), arguments(program.randomArguments(seed)) {
    spelling.plantFills(arguments);
  }

  /// Gives the program's text before and after.
  std::string expectRecognisedAndUnchanged() const {
    std::vector<std::vector<double>> before = program.run(arguments);
    std::string story = "seed " + std::to_string(seed) + "\n" + textOf(program.module());
    story += recognise(program);
    story += textOf(program.module());

    EXPECT_TRUE(program.entry().getOps<EinsumOp>().empty()) << story;
    for (auto [after, expected] : llvm::zip_equal(program.run(arguments), before))
      EXPECT_THAT(after, areNear(expected)) << story;
    return story;
  }

  unsigned seed;
  TextProgram program{"func.func @main() { return }"};
  Spelling spelling;
  std::vector<HostTensor> arguments;
};

TEST(RecogniseAttention, KeepsTheMeaningOfEverySpelling) {
  constexpr unsigned kSpellings = 500;
  unsigned first = kSpellings * GTEST_FLAG_GET(random_seed);
  for (unsigned seed = first; seed < first + kSpellings && !HasFailure(); ++seed) {
    Trial trial(seed);
    std::string story = trial.expectRecognisedAndUnchanged();
    const TextProgram &program = trial.program;
    if (llvm::any_of(program.entry().getArgumentTypes(), pairsQueriesWithKeys))
      continue;
    for (Operation &op : program.entry().front())
      EXPECT_TRUE(llvm::none_of(op.getResultTypes(), pairsQueriesWithKeys)) << story;
  }
}

TEST(RecogniseAttention, KeepsTheGradientsOfEverySpelling) {
  constexpr unsigned kSpellings = 300;
  unsigned first = kSpellings * GTEST_FLAG_GET(random_seed);
  for (unsigned seed = first; seed < first + kSpellings && !HasFailure(); ++seed) {
    Trial trial(seed);
    // A row of -inf has no gradient to keep.
    if (llvm::any_of(trial.program.run(trial.arguments).front(),
                     [](double x) { return std::isnan(x); }))
      continue;
    trial.spelling.differentiate();
    trial.expectRecognisedAndUnchanged();
  }
}

} // namespace
} // namespace mw
