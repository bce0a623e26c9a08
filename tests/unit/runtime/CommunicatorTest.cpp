// Real data through each communicator.
#include "runtime/tensors/HostTensor.h"
#include "sharding/Exchange.h"
#include "sharding/Reshard.h"
#include "tests/unit/runtime/Transport.h"
#include "tests/unit/sharding/SmallMeshes.h"

#include <cmath>
#include <cstring>

namespace mw {
namespace {

/// Tiles with `value(device, global offset)` in each element, and NaN in the padding.
template <typename Value>
Tiles makeTiles(const Mesh &mesh, const Layout &layout, Value value, DType dtype = DType::F64) {
  Tiles tiles;
  for (int64_t device = 0; device < mesh.deviceCount(); ++device) {
    std::vector<double> values;
    for (int64_t offset : globalOffsets(mesh, layout, device))
      values.push_back(offset < 0 ? NAN : static_cast<double>(value(device, offset)));
    tiles.push_back(HostTensor::of(dtype, layout.localShape(), values));
  }
  return tiles;
}

/// Where NaN is expected, anything goes.
void expectSameElements(const Tiles &actual, const Tiles &expected) {
  for (size_t device = 0; device < expected.size(); ++device) {
    std::vector<double> got = actual[device].toDoubles(), wanted = expected[device].toDoubles();
    auto agree = [](double left, double right) { return left == right || std::isnan(right); };
    ASSERT_TRUE(std::ranges::equal(got, wanted, agree)) << "on device " << device;
  }
}

/// Each term of a partial value has a bit of its own, so a sum shows which terms are in it.
void checkReshard(const Mesh &mesh, const Layout &from, const Layout &to) {
  auto termOf = [&](int64_t device) {
    std::vector<int64_t> terms = mesh.group(device, from.sharding.partial);
    return int64_t{1} << (std::ranges::find(terms, device) - terms.begin());
  };
  std::vector<int64_t> terms, sums;
  for (int64_t device = 0; device < mesh.deviceCount(); ++device) {
    terms.push_back(termOf(device));
    sums.push_back(0);
    for (int64_t other : mesh.group(device, subtract(from.sharding.partial, to.sharding.partial)))
      sums.back() += termOf(other);
  }
  auto scaledBy = [](const std::vector<int64_t> &factors) {
    return [&](int64_t device, int64_t offset) { return (offset + 1) * factors[device]; };
  };

  Tiles tiles = makeTiles(mesh, from, scaledBy(terms));
  for (const Collective &step : planReshard(mesh, from.shape, from.sharding, to.sharding))
    tiles = communicate(mesh, step, tiles);
  expectSameElements(tiles, makeTiles(mesh, to, scaledBy(sums)));
}

/// Fills each tile with its device's number, and counts where the numbers end up.
void checkSentBytes(const Mesh &mesh, const Collective &exchange) {
  Tiles tiles = makeTiles(mesh, exchange.from, [](int64_t device, int64_t) { return device; });
  tiles = communicate(mesh, exchange, tiles);
  std::vector<int64_t> sent(mesh.deviceCount());
  for (size_t receiver = 0; receiver < tiles.size(); ++receiver)
    for (double sender : tiles[receiver].toDoubles())
      if (!std::isnan(sender) && static_cast<size_t>(sender) != receiver)
        sent[static_cast<size_t>(sender)] += sizeof(double);
  EXPECT_EQ(sentBytes(mesh, exchange, DType::F64), std::ranges::max(sent));
}

class EveryPair : public testing::TestWithParam<SmallMesh> {};
INSTANTIATE_TEST_SUITE_P(Communicator, EveryPair, testing::ValuesIn(smallMeshes()),
                         testing::PrintToStringParamName());

TEST_P(EveryPair, IsResharded) {
  forEachPair(GetParam(), [](const Layout &from, const Layout &to) {
    if (isSampled())
      checkReshard(GetParam().mesh, from, to);
  });
}

TEST_P(EveryPair, IsExchangedForThePriceGiven) {
  forEachPair(GetParam(), [](const Layout &from, const Layout &to) {
    if (from.sharding.partial.empty() && isSampled())
      checkSentBytes(GetParam().mesh, makeExchange(from, to, {}));
  });
}

TEST(Communicator, ReshardsTilesOfManyTasks) {
  Mesh mesh({{"a", 3}});
  Axis axis{0, 1, 3};
  Shape shape{601, 499};
  Layout rows{shape, {{{{axis, Placement::Zigzag}}, {}}}}, columns{shape, {{{}, {{axis}}}}};
  Layout partial{shape, {{{}, {}}, {axis}}};
  checkReshard(mesh, rows, columns);
  checkReshard(mesh, partial, columns);
  checkReshard(mesh, partial, {shape, partial.sharding.reduced()});
}

/// Splits that are zigzag, nested, against the mesh's order, of a sub-axis, and with padding.
TEST(Communicator, GathersAndScattersAlongAnyDimension) {
  Mesh mesh({{"a", 2}, {"b", 2}});
  Axis a{0, 1, 2}, b{1, 1, 2};
  for (const Shape &shape : {Shape{4, 16, 8}, Shape{3, 7, 5}}) {
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      for (const Splits &splits : {Splits{{a}, {b}}, Splits{{b, Placement::Zigzag}, {a}}}) {
        Layout whole{shape, Sharding::replicated(3)}, sharded = whole, moved = whole,
                                                      partial = whole;
        sharded.sharding.dims[dim] = moved.sharding.dims[(dim + 1) % 3] = splits;
        partial.sharding.setPartial({a, b}, Combiner::Sum);
        checkReshard(mesh, sharded, whole);
        checkReshard(mesh, partial, sharded);
        checkReshard(mesh, sharded, moved);
      }
    }
  }
  Axis four{0, 1, 4};
  checkReshard(Mesh({{"a", 4}}), {{3, 8}, {{{}, {{four}}}}}, {{3, 8}, {{{}, {{four.head(2)}}}}});
}

TEST(Communicator, ShiftsBetweenAnyShardingsAndLengths) {
  Mesh mesh({{"a", 2}, {"b", 2}});
  SmallMesh small{"", mesh, {}, {{11}}};
  for (const Sharding &sharding :
       allShardings(1, {{0, 1, 2}, {1, 1, 2}}, {Placement::Contiguous, Placement::Zigzag}))
    small.shardings.insert(sharding.reduced());
  forEachPair(small, [&](const Layout &from, Layout to) {
    if (!isSampled())
      return;
    for (auto [length, offset] : {std::pair{11, 1}, {11, -4}, {5, 6}, {16, 0}, {11, 20}}) {
      to.shape = {length};
      Collective shift = makeExchange(from, to, {offset});
      Tiles indices = makeTiles(mesh, from, [](int64_t, int64_t index) { return index; });
      auto shifted = [&](int64_t, int64_t index) {
        return index + offset >= 0 && index + offset < 11 ? static_cast<double>(index + offset)
                                                          : NAN;
      };
      expectSameElements(communicate(mesh, shift, indices), makeTiles(mesh, to, shifted));
      checkSentBytes(mesh, shift);
    }
  });
}

/// All-reduces one scalar from each device, and checks that all get the same bits.
double allReduce(DType dtype, Combiner combiner, const std::vector<double> &terms) {
  Mesh mesh({{"a", std::ssize(terms)}});
  std::vector<Axis> axes{{0, 1, std::ssize(terms)}};
  Collective collective{CollectiveKind::AllReduce, axes, {{}, {{}, axes, combiner}}, {}};
  auto term = [&](int64_t device, int64_t) { return terms[device]; };
  Tiles results = communicate(mesh, collective, makeTiles(mesh, collective.from, term, dtype));
  for (const HostTensor &result : results)
    EXPECT_EQ(std::memcmp(result.data.get(), results[0].data.get(), result.bytes()), 0);
  return results[0].toDoubles()[0];
}

TEST(Communicator, CombinesEveryType) {
  using enum DType;
  for (DType dtype : {U8, I8, I16, I32, I64, F16, BF16, F32, F64}) {
    double least = dtype == U8 ? 2 : -2;
    EXPECT_EQ(allReduce(dtype, Combiner::Sum, {5, least, 9}), 14 + least) << toString(dtype);
    EXPECT_EQ(allReduce(dtype, Combiner::Max, {5, 9, least}), 9) << toString(dtype);
    EXPECT_EQ(allReduce(dtype, Combiner::Min, {5, least, 9}), least) << toString(dtype);
  }
  EXPECT_EQ(allReduce(Bool, Combiner::Sum, {1, 0, 1}), 1);
  EXPECT_EQ(allReduce(Bool, Combiner::Min, {1, 0, 1}), 0);
}

TEST(Communicator, SumsFromLeftToRightInAtLeastF32) {
  if (!sumsInOrder())
    GTEST_SKIP() << "NCCL chooses the order, and rounds at every step";
  EXPECT_EQ(allReduce(DType::BF16, Combiner::Sum, {256, 1, -256, 0}), 1);
  EXPECT_EQ(allReduce(DType::F16, Combiner::Sum, {60000, 60000, -60000}), 60000);
  EXPECT_EQ(allReduce(DType::F32, Combiner::Sum, {0x1p30, 1, -0x1p30, 2}), 2);
}

TEST(Communicator, ANaNWinsFromAnyPlace) {
  for (DType dtype : {DType::F16, DType::BF16, DType::F32, DType::F64}) {
    for (size_t place = 0; place < 3; ++place) {
      std::vector<double> terms{1, 2, 3};
      terms[place] = NAN;
      EXPECT_TRUE(std::isnan(allReduce(dtype, Combiner::Max, terms)));
      EXPECT_TRUE(std::isnan(allReduce(dtype, Combiner::Min, terms)));
    }
  }
}

} // namespace
} // namespace mw
