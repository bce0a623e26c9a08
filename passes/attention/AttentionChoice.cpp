#include "passes/attention/AttentionChoice.h"

namespace mw {

constexpr llvm::StringLiteral kFormAttr = "mw.form";
constexpr llvm::StringLiteral kBlockAttr = "mw.block";
constexpr llvm::StringLiteral kCauseAttr = "mw.cause";
constexpr llvm::StringLiteral kFactorsAttr = "mw.factors";
constexpr llvm::StringLiteral kHaloAttr = "mw.halo";
constexpr llvm::StringLiteral kStripeAttr = "mw.stripe";

std::optional<AttentionForm> parseAttentionForm(StringRef name) {
  const auto *found = llvm::find(kAttentionForms, name);
  if (found == kAttentionForms.end())
    return std::nullopt;
  return static_cast<AttentionForm>(found - kAttentionForms.begin());
}

void setAttentionChoice(Operation *op, const AttentionChoice &choice, const Mesh &mesh) {
  Builder builder(op);
  op->setAttr(kFormAttr, builder.getStringAttr(toString(choice.form)));
  op->setAttr(kBlockAttr, builder.getI64IntegerAttr(choice.block));
  op->setAttr(kCauseAttr, builder.getStringAttr(choice.lengthCause));
  op->setAttr(kFactorsAttr, ShardingAttr::get(op->getContext(), Sharding{choice.splits, {}}, mesh));
  if (choice.halo)
    op->setAttr(kHaloAttr, builder.getDenseI64ArrayAttr({choice.halo->back, choice.halo->ahead}));
  if (choice.stripe > 0)
    op->setAttr(kStripeAttr, builder.getI64IntegerAttr(choice.stripe));
}

std::optional<AttentionForm> getAttentionForm(Operation *op) {
  auto name = op->getAttrOfType<StringAttr>(kFormAttr);
  return name && isa<AnyAttention>(op) ? parseAttentionForm(name) : std::nullopt;
}

std::optional<AttentionChoice> getAttentionChoice(Operation *op, const Mesh &mesh) {
  std::optional<AttentionForm> form = getAttentionForm(op);
  auto block = op->getAttrOfType<IntegerAttr>(kBlockAttr);
  auto factors = op->getAttrOfType<ShardingAttr>(kFactorsAttr);
  if (!form || !block || !factors)
    return std::nullopt;
  auto cause = op->getAttrOfType<StringAttr>(kCauseAttr);
  AttentionChoice choice{*form, block.getInt(), factors.on(mesh).dims, cause ? cause.str() : ""};
  if (auto reach = op->getAttrOfType<DenseI64ArrayAttr>(kHaloAttr); reach && reach.size() == 2)
    choice.halo = {reach[0], reach[1]};
  if (auto stripe = op->getAttrOfType<IntegerAttr>(kStripeAttr))
    choice.stripe = stripe.getInt();
  return choice;
}

} // namespace mw
