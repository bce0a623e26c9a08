#include "sharding/Rules.h"

#include "sharding/AxisSets.h"
#include "sharding/PipelineSchedule.h"
#include "support/Spelling.h"

#include <algorithm>

namespace mw {

std::string Rule::str() const { return name + " -> " + (axes.empty() ? "none" : join(axes, "+")); }

Rules defaultRules() {
  return {{"batch", {"dp", "fsdp"}}, {"heads", {"tp"}},   {"kv_heads", {"tp"}},
          {"mlp", {"tp"}},           {"vocab", {"tp"}},   {"length", {"sp", "tp"}},
          {"length", {"sp"}},        {"embed", {"fsdp"}}, {"kv", {}}};
}

Rules withExpertAxis(const Rules &rules) {
  auto withEp = [](Rule rule) {
    rule.axes.insert(std::ranges::find(rule.axes, "tp"), kExpertMeshAxis);
    return rule;
  };
  Rules extended{{kExpertAxis, {kExpertMeshAxis}}};
  bool followsBatch = false;
  for (const Rule &rule : rules) {
    bool shards = !rule.axes.empty() && rule.axes.front() != Rule::kRest;
    bool isBatch = rule.name == "batch" || rule.name == "cache_batch";
    // These take the axis only in a tensor whose batch or experts have left it free.
    if (shards && followsBatch && (rule.name == "length" || rule.name == "embed"))
      extended.push_back(withEp(rule));
    if (rule.name != kExpertAxis)
      extended.push_back(shards && isBatch ? withEp(rule) : rule);
    followsBatch |= rule.name == "batch";
  }
  return extended;
}

Rules servingRules() {
  return {{"heads", {"tp"}},
          {"kv_heads", {"tp"}},
          {"mlp", {"tp", "sp"}},
          {"vocab", {"tp", "sp"}},
          {"embed", {"fsdp"}},
          {"batch", {"dp"}},
          {"length", {"sp", "tp"}},
          {"length", {"sp"}},
          {"cache_batch", {"dp", "fsdp"}},
          {"cache_length", {Rule::kRest}},
          {"kv", {}}};
}

/// The smallest major part of `offered` that gives as small a local shard of `size` as all of it.
static Splits usefulPart(int64_t size, const Splits &offered) {
  int64_t shortest = localSize(size, offered);
  Splits taken;
  for (const Split &split : offered) {
    if (size == shortest)
      break;
    int64_t part = 2;
    while (part < split.axis.size &&
           (split.axis.size % part != 0 || ceilDiv(size, part) > shortest))
      ++part;
    taken.push_back({split.axis.head(part)});
    size = taken.back().shardSize(size);
  }
  return taken;
}

namespace {

/// Applies rules, one after another, to one tensor.
class Resolver {
public:
  Resolver(const Mesh &mesh, std::span<const std::string> names, const Shape &shape)
      : mesh(mesh), names(names), shape(shape), claims(shape.size()),
        result{Sharding::replicated(shape.size()), {}} {}

  void apply(const Rule &rule, size_t number);
  ResolvedRules take() { return std::move(result); }

private:
  std::vector<Axis> meshAxes(const Rule &rule) const;
  std::string whyTaken(Axis axis) const;
  std::string whyBlocked(const Rule &rule, std::span<const Axis> axes) const;
  RuleOutcome shard(size_t number, size_t dim, const std::vector<Axis> &axes);

  const Mesh &mesh;
  std::span<const std::string> names;
  const Shape &shape;
  std::vector<const Rule *> claims;
  ResolvedRules result;
};

} // namespace

/// The rule's axes that have more than one device, each once.
std::vector<Axis> Resolver::meshAxes(const Rule &rule) const {
  std::vector<Axis> axes;
  if (rule.axes == std::vector<std::string>{Rule::kRest}) {
    for (const Mesh::Dimension &dimension : mesh.dimensions())
      if (dimension.size > 1 && dimension.name != kStageAxis)
        axes.push_back(*mesh.find(dimension.name));
    return subtract(axes, result.sharding.usedAxes());
  }
  for (const std::string &name : rule.axes)
    if (std::optional<Axis> axis = mesh.find(name); axis && axis->size > 1 && !covers(axes, *axis))
      axes.push_back(*axis);
  return axes;
}

std::string Resolver::whyTaken(Axis axis) const {
  std::vector<std::string> users;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    if (conflicts(axesOf(result.sharding.dims[dim]), axis) &&
        std::ranges::count(users, names[dim]) == 0)
      users.push_back(names[dim]);
  return mesh.name(axis) + " is taken by " + join(users, " and ");
}

/// Why a rule with these axes can fire on no dimension, or nothing if it can.
std::string Resolver::whyBlocked(const Rule &rule, std::span<const Axis> axes) const {
  if (axes.empty() && !rule.axes.empty())
    return rule.axes.front() == Rule::kRest
               ? "no axis is left"
               : "the mesh does not extend along " + join(rule.axes, " or ");
  std::vector<Axis> used = unite(result.sharding.usedAxes());
  for (Axis axis : axes)
    if (covers(used, axis))
      return whyTaken(axis);
  return "";
}

/// Shards a dimension across the parts of `axes` that are still free.
RuleOutcome Resolver::shard(size_t number, size_t dim, const std::vector<Axis> &axes) {
  Splits offered;
  for (Axis axis : subtract(axes, result.sharding.usedAxes()))
    offered.push_back({axis});
  if (offered.empty())
    return {number, dim, false, whyTaken(axes.front())};

  std::string size = std::to_string(shape[dim]);
  Splits taken = usefulPart(shape[dim], offered);
  if (taken.empty())
    return {number, dim, false, "a size of " + size + " cannot be sharded"};
  result.sharding.dims[dim] = taken;

  std::vector<std::string> notes;
  if (taken != offered)
    notes.push_back("takes only " + toString(taken, mesh) + ", since the size is " + size);
  else if (axesOf(taken) != axes)
    notes.push_back("takes what is left, " + toString(taken, mesh));
  if (isPadded(shape[dim], taken))
    notes.push_back(size + " is padded to " +
                    std::to_string(localSize(shape[dim], taken) * groupSize(axesOf(taken))));
  return {number, dim, true, join(notes, "; ")};
}

void Resolver::apply(const Rule &rule, size_t number) {
  if (rule.name.empty() || std::ranges::count(names, rule.name) == 0)
    return;
  std::vector<Axis> axes = meshAxes(rule);
  std::string blocked = whyBlocked(rule, axes);
  for (size_t dim = 0; dim < names.size(); ++dim) {
    if (names[dim] != rule.name)
      continue;
    RuleOutcome outcome{number, dim, false, blocked};
    if (claims[dim])
      outcome.note = claims[dim]->str() + " came first";
    else if (rule.axes.empty())
      outcome.fired = true;
    else if (blocked.empty())
      outcome = shard(number, dim, axes);
    if (outcome.fired)
      claims[dim] = &rule;
    result.outcomes.push_back(std::move(outcome));
  }
}

ResolvedRules resolveRules(const Rules &rules, const Mesh &mesh, std::span<const std::string> names,
                           const Shape &shape) {
  Resolver resolver(mesh, names, shape);
  for (size_t number = 0; number < rules.size(); ++number)
    resolver.apply(rules[number], number);
  return resolver.take();
}

} // namespace mw
