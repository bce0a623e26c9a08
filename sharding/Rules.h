// Rule tables, which turn a tensor's logical axis names into a sharding.
#pragma once

#include "sharding/Sharding.h"

namespace mw {

/// Shards the dimensions called `name` across `axes`, major first. With no axes they are
/// replicated. The one axis `rest` stands for all axes that the tensor does not use yet.
struct Rule {
  static constexpr const char *kRest = "rest";

  std::string name;
  std::vector<std::string> axes;

  bool operator==(const Rule &) const = default;

  /// "length -> sp+tp", or "kv -> none".
  std::string str() const;
};

using Rules = std::vector<Rule>;

/// What one rule did to one dimension that has its name.
struct RuleOutcome {
  size_t rule;
  size_t dim;
  bool fired;
  /// Why it was skipped ("tp is taken by heads"), or what is notable about how it fired ("takes
  /// only tp:(1)8, since the size is 8", "9 is padded to 10"). May be empty if it fired.
  std::string note;
};

struct ResolvedRules {
  Sharding sharding;
  std::vector<RuleOutcome> outcomes;
};

/// Applies `rules` in order to a tensor whose dimensions have `names` (empty for none).
///
/// A rule fires on a dimension that no earlier rule has claimed, if none of its axes is wholly used
/// in this tensor. Axes that the mesh lacks, or that have one device, are left out of a rule; a
/// rule that this empties is skipped, whereas one written with no axes claims the dimension. A rule
/// takes the smallest major part of its axes that makes the local shard as small as all of them
/// would, and leaves the rest to the next dimension of the same name and to later rules: 8 kv heads
/// take `tp:(1)8` of tp=16. If that part is nothing, as for a size of 1, the rule is skipped.
ResolvedRules resolveRules(const Rules &rules, const Mesh &mesh, std::span<const std::string> names,
                           const Shape &shape);

/// The table for any mix of dp, fsdp, tp and sp. Where two rules want one axis the earlier wins,
/// so `length` gets tp only between the layers' matmuls: these are sequence-parallel norms.
///
///   batch -> dp+fsdp, heads -> tp, kv_heads -> tp, mlp -> tp, vocab -> tp,
///   length -> sp+tp, length -> sp, embed -> fsdp, kv -> none
Rules defaultRules();

/// The table for prefill and decoding: 2D weight-stationary (arXiv 2211.05102), in which no weight
/// moves and sp also shards the widest ones. The cache takes every axis.
Rules servingRules();

/// The logical axis of experts, and the mesh axis that shards them.
inline constexpr const char *kExpertAxis = "expert", *kExpertMeshAxis = "ep";

/// One of our own tables, for a mesh that has `ep`. That axis shards the experts. Elsewhere it
/// shards the batch, or failing that the length, and it shards the other weights as `fsdp` does.
Rules withExpertAxis(const Rules &rules);

} // namespace mw
