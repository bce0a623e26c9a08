#include "ir/Phase.h"

#include "ir/Ops.h"

namespace mw {

constexpr std::array<llvm::StringLiteral, 4> kPhases{"forward", "recomputed", "backward",
                                                     "gradient"};

StringRef toString(Phase phase) { return kPhases[static_cast<size_t>(phase)]; }

Phase phaseOf(Operation *op) {
  auto name = dyn_cast_if_present<StringAttr>(op->getDiscardableAttr(kPhaseAttr));
  const auto *found = name ? llvm::find(kPhases, name.getValue()) : kPhases.end();
  return found == kPhases.end() ? Phase::Forward : static_cast<Phase>(found - kPhases.begin());
}

Phase phaseOf(Value value) {
  Operation *op = value.getDefiningOp();
  return op ? phaseOf(op) : Phase::Forward;
}

static void setPhaseAttr(Operation *op, Phase phase) {
  if (!isa<arith::ConstantOp>(op) &&
      llvm::any_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType, FutureType>))
    op->setDiscardableAttr(kPhaseAttr, StringAttr::get(op->getContext(), toString(phase)));
}

void moveToPhase(Operation *op, Phase phase) {
  op->walk([&](Operation *each) {
    setPhaseAttr(each, phase);
    each->setLoc(labelWithPhase(each->getLoc(), phase));
  });
}

namespace {

/// A clone keeps the phase that it has.
struct PhaseListener final : OpBuilder::Listener {
  explicit PhaseListener(Phase phase) : phase(phase) {}

  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    if (!op->getDiscardableAttr(kPhaseAttr))
      setPhaseAttr(op, phase);
  }

  Phase phase;
};

} // namespace

OpBuilder::Listener *getPhaseListener(Phase phase) {
  static std::array listeners{PhaseListener(Phase::Recomputed), PhaseListener(Phase::Backward),
                              PhaseListener(Phase::Gradient)};
  return phase == Phase::Forward ? nullptr : &listeners[static_cast<size_t>(phase) - 1];
}

Location labelWithPhase(Location location, Phase phase) {
  if (auto labelled = dyn_cast<FusedLocWith<StringAttr>>(location);
      labelled && llvm::is_contained(kPhases, labelled.getMetadata().getValue()))
    location = labelled.getLocations().front();
  if (phase == Phase::Forward)
    return location;
  MLIRContext *context = location.getContext();
  return FusedLoc::get(context, {location}, StringAttr::get(context, toString(phase)));
}

} // namespace mw
