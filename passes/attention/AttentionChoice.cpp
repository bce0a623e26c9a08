#include "passes/attention/AttentionChoice.h"

namespace mw {

constexpr llvm::StringLiteral kFormAttr = "mw.form";
constexpr llvm::StringLiteral kBlockAttr = "mw.block";
constexpr llvm::StringLiteral kCauseAttr = "mw.cause";
constexpr llvm::StringLiteral kFactorsAttr = "mw.factors";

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
  return AttentionChoice{*form, block.getInt(), factors.on(mesh).dims, cause ? cause.str() : ""};
}

} // namespace mw
