#include "passes/reshard/Reasons.h"

#include "passes/attention/AttentionChoice.h"
#include "support/Spelling.h"

namespace mw {

static std::string inBrackets(const Cause &cause) {
  return cause.text.empty() ? "" : " (" + cause.text + ")";
}

static std::string factorLabel(const Demand &demand, size_t factor) {
  return demand.factorNames[factor].empty() ? "a dimension" : demand.factorNames[factor];
}

std::string describe(Operation *op) {
  if (std::optional<AttentionForm> form = getAttentionForm(op))
    return toString(*form).str() + " attention";
  if (isa<ConstrainOp>(op))
    return "the constraint";
  if (isControlFlow(op))
    return isLoop(op) ? "the loop" : "the branch";
  return "the " + op->getName().stripDialect().str();
}

std::string whyPartial(const Demand &producer, const FactorRule &rule, const Mesh &mesh) {
  std::vector<std::string> reasons;
  for (auto [index, factor, splits] : llvm::enumerate(rule.factors, producer.layout->splits)) {
    if (factor.kind == FactorKind::Scanned && !splits.empty())
      reasons.push_back(
          llvm::formatv("{0} ends on one device of [{1}]", producer.who, toString(splits, mesh)));
    bool indexed = factor.kind == FactorKind::Indexed;
    if (splits.empty() || (!indexed && factor.kind != FactorKind::Reduced))
      continue;
    StringRef verb = rule.combiner == Combiner::Sum ? "sums over" : "reduces";
    reasons.push_back(llvm::formatv("{0} {1} {2}, which is on [{3}]{4}", producer.who,
                                    indexed ? "looks up" : verb, factorLabel(producer, index),
                                    toString(splits, mesh),
                                    inBrackets(producer.layout->causes[index])));
  }
  return join(reasons, "; ");
}

/// ", since it has heads on [tp] (...)" if the op has another use for an axis of `lost`.
static std::string whoTook(const Splits &lost, const Splits &kept, const Demand &demand,
                           const Mesh &mesh) {
  if (!demand.layout)
    return "";
  Sharding wanted{{suffixAfter(kept, lost).value_or(lost)}, {}};
  for (auto [index, splits] : llvm::enumerate(demand.layout->splits))
    if (splits != kept &&
        llvm::any_of(splits, [&](const Split &split) { return !wanted.isFree(split.axis); }))
      return llvm::formatv(", since it has {0} on [{1}]{2}", factorLabel(demand, index),
                           toString(splits, mesh), inBrackets(demand.layout->causes[index]));
  return "";
}

std::string whyMoved(const Annotation &annotation, const Sharding &from, const Sharding &to,
                     const Demand &demand, const Mesh &mesh) {
  std::vector<std::string> reasons;
  for (auto [dim, before, after] : llvm::enumerate(from.dims, to.dims)) {
    if (suffixAfter(before, after))
      continue;
    reasons.push_back(llvm::formatv("{0} is on [{1}]{2}, but {3} needs it {4}{5}",
                                    annotation.label(dim), toString(before, mesh),
                                    inBrackets(annotation.causes[dim]), demand.who,
                                    after.empty() ? "whole" : "on [" + toString(after, mesh) + "]",
                                    whoTook(before, after, demand, mesh)));
  }
  return join(reasons, "; ");
}

} // namespace mw
