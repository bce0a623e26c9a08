#include "jobs/report/OtherSystems.h"

#include "support/Spelling.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

namespace mw {

static std::string quotedList(std::vector<std::string> words, char quote) {
  for (std::string &word : words)
    word.insert(0, 1, quote).push_back(quote);
  return join(words, ", ");
}

std::string spellForMaxText(const Mesh &mesh, const Rules &rules, int64_t devicesPerHost) {
  const std::map<std::string, std::string> axes{
      {"dp", "data"}, {"tp", "tensor"}, {"sp", "context"}, {"ep", "expert"}};
  const std::map<std::string, std::vector<std::string>> names{
      {"batch", {"activation_batch"}},
      {"length", {"activation_length"}},
      {"heads", {"heads", "q_heads", "activation_heads"}},
      {"kv_heads", {"kv_heads", "activation_kv_heads"}},
      {"mlp", {"mlp", "activation_mlp"}},
      {"vocab", {"vocab", "activation_vocab"}},
      {"expert", {"exp", "activation_exp"}},
      {"cache_length", {"cache_sequence"}}};
  auto theirs = [&](const std::string &axis) { return axes.contains(axis) ? axes.at(axis) : axis; };

  // MaxText gives these two whatever devices are left, unless it is told.
  std::map<std::string, int64_t> degrees{{"ici_fsdp", 1}, {"dcn_data", 1}};
  for (const auto &[name, size] : std::views::reverse(mesh.dimensions())) {
    int64_t within = std::gcd(size, devicesPerHost);
    devicesPerHost /= within;
    for (auto [level, degree] : {std::pair("ici_", within), {"dcn_", size / within}})
      if (degree > 1)
        degrees[level + theirs(name)] = degree;
  }
  std::string text;
  for (const auto &[key, degree] : degrees)
    text += "  " + key + "_parallelism: " + std::to_string(degree) + "\n";

  text += "  logical_axis_rules:\n";
  std::vector<std::string> lines;
  for (const Rule &rule : rules) {
    std::vector<std::string> used;
    // Flax passes over a rule of which any axis is taken, so `rest` is a list of ever fewer.
    bool isRest = rule.axes == std::vector<std::string>{Rule::kRest};
    for (const std::string &axis : rule.axes)
      if (mesh.find(axis))
        used.push_back(theirs(axis));
    for (const char *axis : {"sp", "fsdp", "tp"})
      if (isRest && mesh.find(axis))
        used.push_back(theirs(axis));
    for (; !used.empty(); used.resize(isRest ? used.size() - 1 : 0))
      for (const std::string &name :
           names.contains(rule.name) ? names.at(rule.name) : std::vector{rule.name})
        if (std::string line = "    - ['" + name + "', [" + quotedList(used, '\'') + "]]\n";
            std::ranges::count(lines, line) == 0)
          lines.push_back(line);
  }
  return text + join(lines, "");
}

std::string spellForEasyLm(const Mesh &mesh, const Rules &rules) {
  if (mesh.find(kExpertMeshAxis))
    return "  EasyLM has no axis for experts\n";
  bool isLwm = mesh.find("sp").has_value();
  std::vector<std::string> sizes;
  for (const char *axis : {"dp", "fsdp", "tp", "sp"})
    sizes.push_back(std::to_string(mesh.find(axis).value_or(Axis()).size));
  sizes.resize(isLwm ? 4 : 3);
  std::string text =
      "  --mesh_dim='" + join(sizes, ",") + "'" + (isLwm ? "  (in LWM, which adds sp)\n" : "\n");

  const std::pair<const char *, std::vector<std::string>> weights[] = {
      {"transformer/wte/embedding", {"vocab", "embed"}},
      {"attention/(wq|wk|wv)/kernel", {"embed", "heads"}},
      {"attention/wo/kernel", {"heads", "embed"}},
      {"feed_forward/(w1|w3)/kernel", {"embed", "mlp"}},
      {"feed_forward/w2/kernel", {"mlp", "embed"}},
      {"lm_head/kernel", {"embed", "vocab"}}};
  for (const auto &[pattern, names] : weights) {
    std::vector<std::string> dims;
    for (const Splits &splits :
         resolveRules(rules, mesh, names, Shape(2, mesh.deviceCount())).sharding.dims) {
      std::vector<std::string> used;
      for (const Split &split : splits) {
        const std::string &axis = mesh.dimensions()[split.axis.index].name;
        used.push_back(axis == "tp" && !isLwm ? "mp" : axis);
      }
      dims.push_back(used.empty()       ? "None"
                     : used.size() == 1 ? quotedList(used, '"')
                                        : "(" + quotedList(used, '"') + ")");
    }
    text += std::string("  (\"") + pattern + "\", PS(" + join(dims, ", ") + ")),\n";
  }
  return text;
}

} // namespace mw
