// Binding a program's arguments to files, or to a seed.
#include "runtime/tensors/Arguments.h"

#include "runtime/tensors/Safetensors.h"
#include "tests/unit/support/Refusal.h"
#include "tests/unit/support/ScratchFolder.h"

#include <cmath>
#include <set>

namespace mw {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pair;

HostTensor tensor(DType dtype, Shape shape, const std::vector<double> &values) {
  return HostTensor::of(dtype, std::move(shape), values);
}

/// The mean and the standard deviation.
std::pair<double, double> moments(const HostTensor &tensor) {
  double sum = 0, squares = 0, count = static_cast<double>(tensor.size());
  for (double value : tensor.toDoubles()) {
    sum += value;
    squares += value * value;
  }
  return {sum / count, std::sqrt(squares / count - sum * sum / (count * count))};
}

class ArgumentsTest : public testing::Test {
protected:
  Arguments bind(const TensorSpec &spec, const std::map<std::string, HostTensor> &tensors) {
    writeSafetensors(folder / "file", tensors);
    TensorFile inputs(folder / "file");
    Checkpoint checkpoint(folder / "file");
    return {{spec}, {.inputs = spec.isWeight() ? nullptr : &inputs, .checkpoint = &checkpoint}};
  }

  ScratchFolder folder;
  TensorSpec labels{"labels", DType::I32, {2, 2}, {}, {{0, 10, -100}}};
  TensorSpec stack{"layers.{}.weight", DType::F32, {2, 2, 1}, Shape{2}};
};

TEST_F(ArgumentsTest, InputsConvertWithinTheirKind) {
  HostTensor whole =
      bind(labels, {{"labels", tensor(DType::I64, {2, 2}, {0, 9, -100, 1})}}).whole(0);
  EXPECT_EQ(whole.dtype, DType::I32);
  EXPECT_THAT(whole.toDoubles(), ElementsAre(0, 9, -100, 1));
  whole = bind({"x", DType::BF16, {1}}, {{"x", tensor(DType::F64, {1}, {257})}}).whole(0);
  EXPECT_THAT(whole.toDoubles(), ElementsAre(256));
}

TEST_F(ArgumentsTest, WrongInputsAreRefused) {
  HostTensor good = tensor(DType::I64, {2, 2}, {0, 1, 2, 3});
  EXPECT_REFUSED(bind(labels, {}), "has no tensor 'labels'");
  EXPECT_REFUSED(bind(labels, {{"lables", good}}), "did you mean 'labels'?");
  EXPECT_REFUSED(bind(labels, {{"labels", tensor(DType::I64, {4}, {0, 1, 2, 3})}}),
                 "has shape [4], but the model expects [2, 2]");
  EXPECT_REFUSED(bind(labels, {{"labels", good.as(DType::F32)}}), "save it as integers");
  EXPECT_REFUSED(bind(labels, {{"labels", tensor(DType::I64, {2, 2}, {0, 1, 10, 3})}}),
                 "holds 10 at [1, 0], but its values must be from 0 to 9, or -100");
}

TEST_F(ArgumentsTest, IntegersMustFitTheirType) {
  EXPECT_REFUSED(bind({"x", DType::Bool, {2}}, {{"x", tensor(DType::I64, {2}, {1, 2})}}),
                 "holds 2 at [1], but its values must be from 0 to 1");
  EXPECT_REFUSED(bind({"x", DType::I32, {}}, {{"x", tensor(DType::I64, {}, {0x1p31})}}),
                 "from -2147483648 to 2147483647");
}

TEST_F(ArgumentsTest, AStackedWeightHasAPieceForEachLayer) {
  Arguments arguments = bind(stack, {{"layers.0.weight", tensor(DType::BF16, {2}, {1, 2})},
                                     {"layers.1.weight", tensor(DType::F16, {2}, {3, 4})}});
  ASSERT_EQ(arguments.slices(0), 2);
  EXPECT_EQ(arguments.slice(0, 1).dtype, DType::F16);
  EXPECT_EQ(arguments.whole(0).shape, stack.shape);
  EXPECT_THAT(arguments.whole(0).toDoubles(), ElementsAre(1, 2, 3, 4));
}

TEST_F(ArgumentsTest, AMissingWeightIsNeverRandom) {
  EXPECT_REFUSED(bind(stack, {{"layers.0.weight", tensor(DType::F32, {2}, {1, 2})}}),
                 "no weight 'layers.1.weight'");
  EXPECT_REFUSED(Arguments({stack}, {}), "--random-weights");
}

TEST_F(ArgumentsTest, DrawsDependOnTheSeedAndTheNameAlone) {
  TensorSpec x{"x", DType::F32, {16}}, y{"y", DType::F32, {16}};
  auto draw = [](std::vector<TensorSpec> specs, uint64_t seed) {
    Arguments arguments(std::move(specs), {.seed = seed, .randomWeights = true});
    return arguments.whole(arguments.size() - 1).toDoubles();
  };
  EXPECT_EQ(draw({x}, 1), draw({y, x}, 1));
  EXPECT_NE(draw({x}, 1), draw({x}, 2));
  EXPECT_NE(draw({x}, 1), draw({y}, 1));
  std::vector<double> layers = draw({stack}, 1);
  EXPECT_NE(layers[0], layers[2]);
}

TEST_F(ArgumentsTest, DrawsHaveTheirDistributions) {
  Arguments arguments({{"x", DType::F32, {40000}},
                       {"matrix", DType::F32, {400, 100}, Shape{400, 100}},
                       {"norm.weight", DType::F32, {1000}, Shape{1000}},
                       {"norm.bias", DType::F32, {1000}, Shape{1000}},
                       {"ids", DType::I64, {100}, {}, {{-1, 2}}},
                       {"mask", DType::Bool, {1000}}},
                      {.randomWeights = true});
  EXPECT_THAT(moments(arguments.whole(0)), Pair(DoubleNear(0, 0.02), DoubleNear(1, 0.02)));
  EXPECT_THAT(moments(arguments.whole(1)), Pair(DoubleNear(0, 0.002), DoubleNear(0.1, 0.002)));
  EXPECT_NEAR(moments(arguments.whole(2)).first, 1, 0.01);
  EXPECT_NEAR(moments(arguments.whole(3)).first, 0, 0.01);
  std::vector<double> ids = arguments.whole(4).toDoubles();
  EXPECT_THAT(std::set(ids.begin(), ids.end()), ElementsAre(-1, 0, 1));
  EXPECT_NEAR(moments(arguments.whole(5)).first, 0.5, 0.06);
}

} // namespace
} // namespace mw
