#include "sharding/MaxText.h"

#include "support/Error.h"
#include "support/Spelling.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <yaml-cpp/yaml.h>

namespace mw {

using Synonym = std::pair<std::string_view, std::string_view>;

constexpr Synonym kMeshAxes[] = {{"data", "dp"},  {"tensor", "tp"},   {"model", "tp"},
                                 {"mp", "tp"},    {"sequence", "sp"}, {"context", "sp"},
                                 {"expert", "ep"}};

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

/// Reads [name, axis], [name, [axis, ...]] or [name, null].
static Rule readRule(const YAML::Node &entry, const std::string &path) {
  auto malformed = [&] {
    return InputError(locate(path, entry.Mark()) +
                      "a rule is a name and its mesh axes, such as ['batch', ['data', 'fsdp']]");
  };
  if (!entry.IsSequence() || entry.size() != 2 || !entry[0].IsScalar() || entry[1].IsMap())
    throw malformed();
  Rule rule{translate(kLogicalAxes, lowercase(trim(entry[0].Scalar()))), {}};
  if (entry[1].IsScalar())
    addAxis(rule, entry[1]);
  for (const YAML::Node &axis : entry[1]) {
    if (!axis.IsScalar())
      throw malformed();
    addAxis(rule, axis);
  }
  return rule;
}

static Rules readTable(const YAML::Node &root, const std::string &path) {
  YAML::Node table = root.IsMap() ? root["logical_axis_rules"] : root;
  if (!table.IsDefined() || !table.IsSequence())
    throw InputError(path + ": there is no list called logical_axis_rules; if it comes from a " +
                     "base_config, give that file");
  Rules rules, last;
  bool hasActivationNames = false;
  for (const YAML::Node &entry : table)
    hasActivationNames |=
        entry.IsSequence() && entry.size() > 0 && entry[0].Scalar().starts_with("activation_");
  for (const YAML::Node &entry : table) {
    Rule rule = readRule(entry, path);
    // In such a table `embed` applies to weights only. It goes last, so that the activations' rules
    // take their axes first.
    Rules &list = hasActivationNames && rule.name == "embed" ? last : rules;
    if (std::ranges::count(list, rule) == 0)
      list.push_back(std::move(rule));
  }
  rules.insert(rules.end(), last.begin(), last.end());
  return rules;
}

Rules readMaxTextRules(const std::string &path) {
  std::error_code ignored;
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path, ignored))
    throw InputError("--rules: cannot read the file '" + path + "'");
  try {
    return readTable(YAML::Load(file), path);
  } catch (const YAML::Exception &error) {
    throw InputError(locate(path, error.mark) + "not valid YAML or JSON: " + error.msg);
  }
}

} // namespace mw
