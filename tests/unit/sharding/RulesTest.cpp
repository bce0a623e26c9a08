// How rule tables resolve.
#include "sharding/Parse.h"

#include <gtest/gtest.h>

namespace mw {
namespace {

/// The sharding, and then the note of each outcome that has one.
std::string resolve(std::string_view rules, std::string_view meshText,
                    const std::vector<std::string> &names, const Shape &shape) {
  Mesh mesh = parseMesh(meshText);
  ResolvedRules resolved = resolveRules(parseRules(rules).rules, mesh, names, shape);
  std::string text = toString(resolved.sharding, mesh);
  for (const RuleOutcome &outcome : resolved.outcomes)
    if (!outcome.note.empty())
      text += (outcome.fired ? " | fired: " : " | skipped: ") + outcome.note;
  return text;
}

TEST(Rules, TheEarlierRuleTakesTheAxis) {
  EXPECT_EQ(resolve("y=a,x=a", "a=2", {"x", "y"}, {4, 4}), "[], [a] | skipped: a is taken by y");
}

TEST(Rules, ATupleIsAllOrNothing) {
  EXPECT_EQ(resolve("y=b,x=a+b", "a=2,b=2", {"x", "y"}, {4, 4}),
            "[], [b] | skipped: b is taken by y");
}

TEST(Rules, ARuleToNothingBlocksLaterOnes) {
  EXPECT_EQ(resolve("x=none,x=a", "a=2", {"x"}, {4}), "[] | skipped: x -> none came first");
}

TEST(Rules, AbsentAxesBlockNothing) {
  EXPECT_EQ(resolve("x=c+b,x=c+a", "a=2,b=1", {"x", ""}, {4, 4}),
            "[a], [] | skipped: the mesh does not extend along c or b");
}

TEST(Rules, ASmallDimensionLeavesASubAxis) {
  EXPECT_EQ(resolve("kv_heads=tp,length=tp", "tp=16", {"length", "kv_heads"}, {64, 8}),
            "[tp:(8)2], [tp:(1)8] | fired: takes only tp:(1)8, since the size is 8"
            " | fired: takes what is left, tp:(8)2");
  EXPECT_EQ(resolve("x=a,y=a", "a=2", {"x", "y"}, {1, 4}),
            "[], [a] | skipped: a size of 1 cannot be sharded");
}

TEST(Rules, TheRestGoesToTheNextDimensionOfTheSameName) {
  EXPECT_EQ(resolve("x=a+b", "a=2,b=2", {"x", "x", "x"}, {2, 4, 4}),
            "[a], [b], [] | fired: takes only a, since the size is 2"
            " | fired: takes what is left, b | skipped: a is taken by x");
}

TEST(Rules, PaddingIsNoted) {
  EXPECT_EQ(resolve("x=a", "a=2", {"x"}, {9}), "[a] | fired: 9 is padded to 10");
  EXPECT_EQ(resolve("x=a", "a=8", {"x"}, {3}),
            "[a:(1)4] | fired: takes only a:(1)4, since the size is 3; 3 is padded to 4");
}

std::string shardingUnder(std::string_view preset, const std::vector<std::string> &names) {
  std::string text = resolve(preset, "2,2,2,2", names, Shape(names.size(), 16));
  return text.substr(0, text.find(" |"));
}

TEST(Rules, Presets) {
  std::vector<std::string> residual{"batch", "length", "embed"}, weight{"embed", "mlp"};
  EXPECT_EQ(shardingUnder("default", residual), "[dp, fsdp], [sp, tp], []");
  EXPECT_EQ(shardingUnder("default", {"batch", "length", "mlp"}), "[dp, fsdp], [sp], [tp]");
  EXPECT_EQ(shardingUnder("default", weight), "[fsdp], [tp]");
  EXPECT_EQ(shardingUnder("megatron", residual), "[dp, fsdp], [sp], []");
  EXPECT_EQ(shardingUnder("fully-sharded", residual), "[dp, fsdp], [sp, tp], []");
  EXPECT_EQ(shardingUnder("fully-sharded", weight), "[fsdp, sp], [tp]");
  EXPECT_EQ(shardingUnder("fsdp", weight), "[fsdp], []");
  EXPECT_EQ(shardingUnder("data", weight), "[], []");
}

} // namespace
} // namespace mw
