// Reading `--mesh` and `--rules`.
#include "sharding/Parse.h"

#include "tests/unit/support/Refusal.h"
#include "tests/unit/support/ScratchFolder.h"

namespace mw {
namespace {

TEST(ParseMesh, ReadsEverySpelling) {
  EXPECT_EQ(parseMesh("dp=2,tp=4", 8).str(), "dp=2,tp=4");
  EXPECT_EQ(parseMesh("\xEF\xBB\xBF DP = 2 , Mp=4,\r\n").str(), "dp=2,tp=4");
  EXPECT_EQ(parseMesh("1,-1,2,1", 8).str(), "dp=1,fsdp=4,tp=2,sp=1");
  EXPECT_EQ(parseMesh("!1,1,2,2").str(), "dp=1,fsdp=1,tp=2,sp=2");
  EXPECT_EQ(parseMesh("1,2,3").str(), "dp=1,fsdp=2,tp=3");
  EXPECT_EQ(parseMesh("dp:1,fsdp:-1,mp:2", 6).str(), "dp=1,fsdp=3,tp=2");
}

TEST(ParseMesh, NamesWhatIsWrong) {
  for (auto [text, words] : std::vector<std::pair<std::string, std::string>>{
           {"", "name the axes"},
           {"2,2", "name the axes"},
           {"dp=0", "the size of dp is '0'; use 1 or more"},
           {"1,-2,1", "the size of fsdp is '-2'"},
           {"dp=two", "not a whole number"},
           {"dp=2.5", "not a whole number"},
           {"dp=", "not a whole number"},
           {"dp=2,4", "'4' is not an axis with its size"},
           {"dp=2,,tp=2", "'' is not an axis with its size"},
           {"d p=2", "'d p' is not the name"},
           {"tp=2,mp=2", "tp is given twice"},
           {"dp=99999999999999999999", "at most 1048576 devices"},
           {"65536,65536,65536,65536", "too many"},
           {"-1,-1,2", "both dp and fsdp are -1"},
           {"dp=-1", "add --devices"}})
    EXPECT_THAT([&] { parseMesh(text); }, isRefusedWith(words)) << text;
  EXPECT_THAT([] { parseMesh("dp=2,tp=2", 8); }, isRefusedWith("to 4, but --devices is 8"));
  EXPECT_THAT([] { parseMesh("dp=-1,tp=3", 8); }, isRefusedWith("does not divide --devices 8"));
  EXPECT_THAT([] { parseMesh("dp=-1", 0); }, isRefusedWith("--devices 0"));
}

TEST(ParseRules, ReadsAList) {
  ParsedRules parsed = parseRules(" Batch = DP + fsdp, heads -> mp, kv=None,\r\n");
  EXPECT_EQ(parsed.rules, (Rules{{"batch", {"dp", "fsdp"}}, {"heads", {"tp"}}, {"kv", {}}}));
  EXPECT_FALSE(parsed.general);
  EXPECT_TRUE(parseRules("Default").general);
}

TEST(ParseRules, NamesWhatIsWrong) {
  for (auto [text, words] : std::vector<std::pair<std::string, std::string>>{
           {"megatorn", "did you mean 'megatron'?"},
           {"", "expected one of default"},
           {"batch=dp,fsdp", "'fsdp' is not a rule"},
           {"batch=", "write batch=none"},
           {"batch=dp+", "'' is not the name"},
           {"batch=dp+dp", "uses dp twice"},
           {"absent.yml", "cannot read the file 'absent.yml'"}})
    EXPECT_THAT([&] { parseRules(text); }, isRefusedWith(words)) << text;
}

TEST(ParseRules, TranslatesAMaxTextFile) {
  ScratchFolder folder;
  ParsedRules parsed = parseRules(folder.write("base.yml", "\xEF\xBB\xBFsteps: 10\r\n"
                                                           "logical_axis_rules: [\r\n"
                                                           "  ['embed', 'fsdp'], # weights\r\n"
                                                           "  ['activation_batch', ['data',]],\r\n"
                                                           "  ['activation_length', 'context'],\r\n"
                                                           "  ['activation_heads', ['tensor']],\r\n"
                                                           "  ['q_heads', ['tensor']],\r\n"
                                                           "  ['kv_head_dim', []],\r\n"
                                                           "]\r\n"));
  EXPECT_TRUE(parsed.general);
  EXPECT_EQ(parsed.rules, (Rules{{"batch", {"dp", "data"}},
                                 {"length", {"sp", "context"}},
                                 {"heads", {"tp", "tensor"}},
                                 {"kv", {}},
                                 {"embed", {"fsdp"}}}));
}

TEST(ParseRules, ReadsJson) {
  ScratchFolder folder;
  std::string table = R"([["embed", ["fsdp"]], ["kv", null]])";
  for (const std::string &text : {table, R"({"logical_axis_rules": )" + table + "}"})
    EXPECT_EQ(parseRules(folder.write("rules.json", text)).rules,
              (Rules{{"embed", {"fsdp"}}, {"kv", {}}}));
}

TEST(ParseRules, NamesThePlaceOfAFaultInAFile) {
  ScratchFolder folder;
  for (auto [text, words] : std::vector<std::pair<std::string, std::string>>{
           {"", "no list called logical_axis_rules"},
           {"steps: 10", "no list called logical_axis_rules"},
           {"base_config: other.yml", "its base_config, other.yml, is not there"},
           {"logical_axis_rules:\n  - [batch, dp, fsdp]", "bad.yml:2:5: a rule is"},
           {"logical_axis_rules: [[batch, [[dp]]]]", "bad.yml:1:22: a rule is"},
           {"logical_axis_rules: [[batch, dp]", "not valid YAML or JSON"}})
    EXPECT_THAT([&] { parseRules(folder.write("bad.yml", text)); }, isRefusedWith(words)) << text;
  EXPECT_THAT([&] { parseRules(folder.path()); }, isRefusedWith("cannot read"));
}

} // namespace
} // namespace mw
