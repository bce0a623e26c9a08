#include "sharding/MaxText.h"

#include "support/Error.h"
#include "support/Paths.h"
#include "support/Spelling.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace mw {

using Synonym = std::pair<std::string_view, std::string_view>;

constexpr Synonym kMeshAxes[] = {{"data", "dp"},   {"tensor", "tp"},   {"model", "tp"},
                                 {"mp", "tp"},     {"sequence", "sp"}, {"context", "sp"},
                                 {"expert", "ep"}, {"stage", "pp"}};

/// `activation_embed` and `activation_kv` are left out: MaxText shards them differently from the
/// weights' `embed` and `kv`, and here one name serves both.
constexpr Synonym kLogicalAxes[] = {{"activation_batch", "batch"},
                                    {"activation_batch_no_exp", "batch"},
                                    {"activation_length", "length"},
                                    {"activation_length_no_exp", "length"},
                                    {"activation_heads", "heads"},
                                    {"activation_kv_heads", "kv_heads"},
                                    {"activation_mlp", "mlp"},
                                    {"activation_vocab", "vocab"},
                                    {"cache_sequence", "cache_length"},
                                    {"embed_no_exp", "embed"},
                                    {"q_heads", "heads"},
                                    {"exp", "expert"},
                                    {"activation_exp", "expert"},
                                    {"kv_head_dim", "kv"}};

static std::string translate(std::span<const Synonym> synonyms, const std::string &word) {
  auto found = std::ranges::find(synonyms, word, &Synonym::first);
  return found == synonyms.end() ? word : std::string(found->second);
}

static std::string locate(const std::string &path, const YAML::Mark &mark) {
  if (mark.is_null())
    return path + ": ";
  return path + ":" + std::to_string(mark.line + 1) + ":" + std::to_string(mark.column + 1) + ": ";
}

/// Adds our name for a mesh axis and MaxText's, so that the mesh may use either.
static void addAxis(Rule &rule, const YAML::Node &node) {
  std::string theirs = lowercase(trim(node.Scalar()));
  if (theirs == "none")
    return;
  for (const std::string &axis : {translate(kMeshAxes, theirs), theirs})
    if (std::ranges::count(rule.axes, axis) == 0)
      rule.axes.push_back(axis);
}

/// Leaves the name as MaxText has it. Reads [name, axis], [name, [axis, ...]] or [name, null].
static Rule readRule(const YAML::Node &entry, const std::string &path) {
  auto malformed = [&] {
    return InputError(locate(path, entry.Mark()) +
                      "a rule is a name and its mesh axes, such as ['batch', ['data', 'fsdp']]");
  };
  if (!entry.IsSequence() || entry.size() != 2 || !entry[0].IsScalar() || entry[1].IsMap())
    throw malformed();
  Rule rule{lowercase(trim(entry[0].Scalar())), {}};
  if (entry[1].IsScalar())
    addAxis(rule, entry[1]);
  for (const YAML::Node &axis : entry[1]) {
    if (!axis.IsScalar())
      throw malformed();
    addAxis(rule, axis);
  }
  return rule;
}

/// What MaxText's base.yml says of the names and the axes that we have.
static Rules usualBaseRules() {
  Rules rules{{"activation_batch", {"dp", "data", "fsdp", "ep", "expert"}},
              {"activation_length", {"sp", "context", "ep", "expert"}},
              {"activation_length_no_exp", {"sp", "context"}},
              {"embed", {"fsdp", "sp", "context", "ep", "expert"}},
              {"embed_no_exp", {"fsdp", "sp", "context"}},
              {"exp", {"ep", "expert"}}};
  for (const char *name : {"heads", "kv_heads", "mlp", "vocab"})
    for (const char *prefix : {"activation_", ""})
      rules.push_back({prefix + std::string(name), {"tp", "tensor"}});
  return rules;
}

static Rules readMerged(const std::filesystem::path &path, int depth);

/// The rules that a file's own are merged onto. A model's file names no base, and has the base.yml
/// of its folder or of the one above. A file that is only a table has none.
static std::optional<Rules> readBase(const YAML::Node &root, const std::filesystem::path &path,
                                     int depth) {
  if (!root.IsMap() || root["override_logical_axis_rules"].as<bool>(false))
    return std::nullopt;
  bool describesModel =
      (root["base_emb_dim"] || root["decoder_block"] || root["model_name"]) && !root["mesh_axes"];
  auto name = root["base_config"].as<std::string>("");
  if (name.empty() || root["base_config"].IsNull())
    name = describesModel && path.filename() != "base.yml" ? "base.yml" : "";
  if (name.empty())
    return std::nullopt;
  for (const std::filesystem::path &folder : {path.parent_path(), path.parent_path() / ".."})
    if (isPresent(folder / name))
      return readMerged(folder / name, depth + 1);
  if (std::filesystem::path(name).filename() != "base.yml")
    throw InputError(path.string() + ": its base_config, " + name + ", is not there");
  return usualBaseRules();
}

/// As in MaxText, a file's rules for a name replace all of its base's for that name.
static Rules readMerged(const std::filesystem::path &path, int depth) try {
  constexpr int kLongestChain = 16;
  std::ifstream file(path, std::ios::binary);
  if (!file || isFolder(path))
    throw InputError("--rules: cannot read the file '" + path.string() + "'");
  if (depth > kLongestChain)
    throw InputError(path.string() + ": its base_config leads back to itself");
  const YAML::Node root = YAML::Load(file),
                   table = root.IsMap() ? root["logical_axis_rules"] : root;
  std::optional<Rules> base = readBase(root, path, depth);
  if (table.IsDefined() ? !table.IsSequence() : !base)
    throw InputError(path.string() + ": there is no list called logical_axis_rules");
  Rules merged = base.value_or(Rules()), own;
  for (const YAML::Node &entry : table)
    own.push_back(readRule(entry, path));
  // One name here stands for several there, and follows the file that gives any of them.
  std::erase_if(merged, [&](const Rule &rule) {
    return std::ranges::any_of(own, [&](const Rule &each) {
      return translate(kLogicalAxes, each.name) == translate(kLogicalAxes, rule.name);
    });
  });
  merged.insert(merged.end(), own.begin(), own.end());
  return merged;
} catch (const YAML::Exception &error) {
  throw InputError(locate(path, error.mark) + "not valid YAML or JSON: " + error.msg);
}

Rules readMaxTextRules(const std::string &path) {
  Rules table = readMerged(path, 0), rules, last;
  bool hasActivationNames = std::ranges::any_of(
      table, [](const Rule &rule) { return rule.name.starts_with("activation_"); });
  for (Rule &rule : table) {
    rule.name = translate(kLogicalAxes, rule.name);
    // In such a table `embed` applies to weights only. It goes last, so that the activations' rules
    // take their axes first.
    Rules &list = hasActivationNames && rule.name == "embed" ? last : rules;
    if (std::ranges::count(list, rule) == 0)
      list.push_back(rule);
  }
  rules.insert(rules.end(), last.begin(), last.end());
  return rules;
}

} // namespace mw
