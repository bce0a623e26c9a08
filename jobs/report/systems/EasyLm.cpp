#include "jobs/report/systems/OtherSystems.h"
#include "support/Spelling.h"

namespace mw {

std::string spellForEasyLm(const Recipe &recipe) {
  const Mesh &mesh = recipe.report.mesh;
  if (recipe.ep > 1 || recipe.pp > 1)
    return recipe.ep > 1 ? "  EasyLM has no axis for experts\n" : "  EasyLM has no pipelines\n";
  bool isLwm = mesh.find("sp").has_value();
  std::vector<std::string> sizes;
  for (const char *axis : {"dp", "fsdp", "tp", "sp"})
    sizes.push_back(std::to_string(mesh.sizeOf(axis)));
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
         resolveRules(recipe.rules, mesh, names, Shape(2, mesh.deviceCount())).sharding.dims) {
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
