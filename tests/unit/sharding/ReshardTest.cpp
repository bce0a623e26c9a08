// The planner's steps and their prices. The runtime's tests move real data along them.
#include "sharding/Reshard.h"

#include "sharding/Exchange.h"
#include "support/Spelling.h"
#include "tests/unit/sharding/SmallMeshes.h"

#include <random>

namespace mw {
namespace {

/// The axes of the splits that, made after `coarse`, put a dimension's elements where `fine` does.
std::optional<std::vector<Axis>> addedCuts(const Mesh &mesh, int64_t size, const Splits &coarse,
                                           const Splits &fine) {
  Splits extended = coarse, added;
  for (const Split &split : fine)
    for (Axis axis : subtract({split.axis}, axesOf(coarse)))
      added.push_back({axis, split.placement});
  extended.insert(extended.end(), added.begin(), added.end());
  for (int64_t device = 0; device < mesh.deviceCount(); ++device)
    if (globalOffsets(mesh, {{size}, {{extended}}}, device) !=
        globalOffsets(mesh, {{size}, {{fine}}}, device))
      return std::nullopt;
  return axesOf(added);
}

/// For each dimension that gains or loses last splits, their axes in the order of a group.
struct Changes {
  std::vector<std::vector<int64_t>> gained, lost;
  std::vector<Axis> allGained;
};

Changes changesOf(const Mesh &mesh, const Collective &step) {
  Changes changes;
  for (size_t dim = 0; dim < step.from.shape.size(); ++dim) {
    const Splits &before = step.from.sharding.dims[dim], &after = step.to.sharding.dims[dim];
    if (before == after)
      continue;
    bool gains = groupSize(axesOf(after)) > groupSize(axesOf(before));
    auto axes =
        addedCuts(mesh, step.from.shape[dim], gains ? before : after, gains ? after : before);
    EXPECT_TRUE(axes) << "the tiles of " << toString(step.kind) << " do not nest";
    if (!axes)
      continue;
    (gains ? changes.gained : changes.lost).push_back(mesh.group(0, *axes));
    if (gains)
      changes.allGained.insert(changes.allGained.end(), axes->begin(), axes->end());
  }
  return changes;
}

void checkKind(const Mesh &mesh, const Collective &step) {
  using enum CollectiveKind;
  bool combines = step.kind == AllReduce || step.kind == ReduceScatter;
  EXPECT_EQ(unite(subtract(step.from.sharding.partial, step.to.sharding.partial)),
            combines ? unite(step.axes) : std::vector<Axis>{});
  if (step.kind == Exchange)
    return;
  Changes changes = changesOf(mesh, step);
  std::vector<std::vector<int64_t>> none, group{mesh.group(0, step.axes)};
  EXPECT_EQ(changes.lost, step.kind == AllGather || step.kind == AllToAll ? group : none);
  if (step.kind == Slice)
    EXPECT_EQ(unite(changes.allGained), unite(step.axes));
  else
    EXPECT_EQ(changes.gained, step.kind == ReduceScatter || step.kind == AllToAll ? group : none);
}

void checkPlan(const Mesh &mesh, const Layout &from, const Layout &to) {
  int64_t bound = std::max(elementCount(from.localShape()), elementCount(to.localShape()));
  Layout current = from;
  for (const Collective &step : planReshard(mesh, from.shape, from.sharding, to.sharding)) {
    EXPECT_EQ(step.from, current);
    checkKind(mesh, step);
    current = step.to;
    EXPECT_LE(elementCount(current.localShape()), bound);
    for (const Splits &splits : current.sharding.dims)
      EXPECT_EQ(splits, canonical(splits));
  }
  EXPECT_EQ(current, to);
}

class EveryPair : public testing::TestWithParam<SmallMesh> {};
INSTANTIATE_TEST_SUITE_P(Reshard, EveryPair, testing::ValuesIn(smallMeshes()),
                         testing::PrintToStringParamName());

TEST_P(EveryPair, HasStepsTrueToTheirKindsWithinTheTileBound) {
  forEachPair(GetParam(),
              [](const Layout &from, const Layout &to) { checkPlan(GetParam().mesh, from, to); });
}

int64_t busiestSender(const Mesh &mesh, const Collective &exchange) {
  std::vector<int64_t> sent(mesh.deviceCount());
  for (int64_t device = 0; device < mesh.deviceCount(); ++device)
    if (device == mesh.group(device, exchange.axes).front())
      for (const Message &message : routeMessages(mesh, exchange, device))
        sent[message.sender] += message.sender == message.receiver ? 0 : message.count;
  return std::ranges::max(sent);
}

TEST(Reshard, RandomPairsOnALargerMesh) {
  Mesh mesh({{"a", 8}, {"b", 3}});
  std::mt19937 random(1);
  auto draw = [&](bool mayBePartial) {
    std::vector<Axis> parts{{0, 1, 2}, {0, 2, 2}, {0, 4, 2}, {1, 1, 3}};
    if (random() % 2)
      std::ranges::shuffle(parts, random);
    Sharding sharding = Sharding::replicated(3);
    for (Axis part : parts) {
      Placement placement = random() % 4 ? Placement::Contiguous : Placement::Zigzag;
      if (size_t role = random() % 5; role < 3)
        sharding.dims[role].push_back({part, placement});
      else if (role == 3 && mayBePartial)
        sharding.partial.push_back(part);
    }
    sharding.partial = unite(sharding.partial);
    std::ranges::transform(sharding.dims, sharding.dims.begin(), canonical);
    return sharding;
  };
  for (int trial = 0; trial < 1000; ++trial) {
    Shape shape(3);
    std::ranges::generate(shape, [&] { return random() % 2 ? 48 : 1 + random() % 30; });
    Layout from{shape, draw(true)}, to{shape, draw(false)};
    checkPlan(mesh, from, to);

    Shape offsets(3);
    offsets[trial % 3] = trial % 2 ? static_cast<int64_t>(random() % 9) - 4 : 0;
    Collective shift = makeExchange({shape, from.sharding.reduced()}, to, offsets);
    EXPECT_EQ(sentBytes(mesh, shift, DType::U8), busiestSender(mesh, shift));
    ASSERT_FALSE(HasFailure()) << describe(mesh, from, to) << " by " << formatShape(offsets);
  }
}

constexpr Axis kA{0, 1, 4}, kB{1, 1, 4};
constexpr Split a{kA}, b{kB}, aZigzag{kA, Placement::Zigzag}, aMajor{{0, 1, 2}};

/// "all-gather a 48, slice b 0", with each step's sent bytes, on a=4,b=4.
std::string planOf(const Shape &shape, const Sharding &from, const Sharding &to) {
  Mesh mesh({{"a", 4}, {"b", 4}});
  std::vector<std::string> steps;
  for (const Collective &step : planReshard(mesh, shape, from, to)) {
    std::string text(toString(step.kind));
    for (Axis axis : step.axes)
      text += " " + mesh.name(axis);
    steps.push_back(text + " " + std::to_string(sentBytes(mesh, step, DType::U8)));
  }
  return join(steps, ", ");
}

Sharding sharded(const Splits &rows, const Splits &columns, const std::vector<Axis> &partial = {}) {
  return {{rows, columns}, partial};
}

TEST(Reshard, PrefersOneNamedCollective) {
  EXPECT_EQ(planOf({16, 16}, sharded({a}, {}), sharded({a}, {})), "");
  EXPECT_EQ(planOf({16, 16}, sharded({}, {}), sharded({a}, {b})), "slice a b 0");
  EXPECT_EQ(planOf({16, 16}, sharded({a, b}, {}), sharded({}, {})), "all-gather a b 240");
  EXPECT_EQ(planOf({16, 16}, sharded({aZigzag}, {}), sharded({}, {})), "all-gather a 192");
  EXPECT_EQ(planOf({16, 16}, sharded({a}, {}), sharded({}, {a})), "all-to-all a 48");
  EXPECT_EQ(planOf({16, 16}, sharded({}, {}, {kA}), sharded({}, {})), "all-reduce a 384");
  EXPECT_EQ(planOf({16, 16}, sharded({b}, {}, {kA}), sharded({b, a}, {})), "reduce-scatter a 48");
}

TEST(Reshard, SendsWhileTheTileIsSmall) {
  EXPECT_EQ(planOf({16, 16}, sharded({a}, {}), sharded({}, {b})), "slice b 0, all-gather a 48");
  EXPECT_EQ(planOf({16, 16}, sharded({b}, {}, {kA}), sharded({}, {})),
            "reduce-scatter a 48, all-gather b a 240");
  EXPECT_EQ(planOf({16, 16}, sharded({}, {}, {kA}), sharded({b}, {})),
            "slice b 0, all-reduce a 96");
  EXPECT_EQ(planOf({16, 16}, sharded({}, {}, {kA}), sharded({a, b}, {})),
            "slice b 0, reduce-scatter a 48, all-to-all b 12");
}

TEST(Reshard, GathersASubAxisOnlyIfTheTilesNest) {
  EXPECT_EQ(planOf({7, 4}, sharded({a}, {}), sharded({aMajor}, {})), "all-gather a:(2)2 8");
  EXPECT_EQ(planOf({5, 4}, sharded({a}, {}), sharded({aMajor}, {})), "exchange a 12");
}

TEST(Reshard, ExchangesWhatNoNamedCollectiveCanDo) {
  EXPECT_EQ(planOf({16, 16}, sharded({a}, {b}), sharded({b}, {a})), "exchange a b 16");
  EXPECT_EQ(planOf({32, 8}, sharded({b, a}, {}), sharded({b, aZigzag}, {})), "exchange a 16");
  EXPECT_EQ(planOf({16, 16}, sharded({a}, {}), sharded({b}, {})), "exchange a b 48");
}

TEST(Reshard, PricesThousandsOfDevices) {
  Mesh mesh({{"sp", 4096}});
  Split whole{{0, 1, 4096}}, zigzag{whole.axis, Placement::Zigzag};
  Shape shape{1 << 20, 4096};
  int64_t tile = int64_t{256} * 4096 * 2;
  EXPECT_EQ(reshardBytes(mesh, shape, DType::BF16, sharded({whole}, {}), sharded({zigzag}, {})),
            tile);
  EXPECT_EQ(reshardBytes(mesh, shape, DType::BF16, sharded({whole}, {}), sharded({}, {})),
            tile * 4095);
}

TEST(Reshard, AShiftSendsOnlyItsHalo) {
  Mesh mesh({{"a", 4}, {"b", 4}});
  Layout layout{{64, 40}, sharded({a}, {b})};
  Collective shift = makeExchange(layout, layout, {3, 0});
  EXPECT_EQ(shift.axes, std::vector{kA});
  EXPECT_EQ(sentBytes(mesh, shift, DType::F32), 3 * 10 * 4);
}

} // namespace
} // namespace mw
