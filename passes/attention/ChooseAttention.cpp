// Chooses each attention's form, and puts its length in zigzag order where that evens out the work.

#include "ir/Program.h"
#include "ir/Types.h"
#include "passes/Passes.h"
#include "passes/attention/Forms.h"
#include "passes/attention/MaskAnalysis.h"
#include "passes/propagate/FactorGroup.h"
#include "support/Spelling.h"

namespace mw {

#define GEN_PASS_DEF_CHOOSEATTENTION
#include "passes/Passes.h.inc"

namespace {

/// Whether contiguous parts of the queries would have clearly unequal work, as under a causal mask.
bool isLopsided(AttentionOp op, const Splits &queries) {
  constexpr int64_t kMostParts = 16;
  SmallVector<double> shares = unmaskedShares(op, std::min(groupSize(axesOf(queries)), kMostParts));
  double mean = std::reduce(shares.begin(), shares.end()) / static_cast<double>(shares.size());
  return *llvm::max_element(shares) > 1.15 * mean;
}

/// If `splits` begins with `prefix`, puts that part in zigzag order.
void zigzag(Splits &splits, Splits prefix) {
  std::optional<Splits> rest = suffixAfter(prefix, splits);
  if (!rest)
    return;
  for (Split &split : prefix)
    split.placement = Placement::Zigzag;
  llvm::append_range(prefix, *rest);
  splits = canonical(prefix);
}

struct ChooseAttention : impl::ChooseAttentionBase<ChooseAttention> {
  using Base::Base;

  Machine machine = Machine::nominal();

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    Mesh mesh = getMesh(function);
    FailureOr<Annotations> annotations = takeAnnotations(function, mesh);
    if (failed(annotations))
      return signalPassFailure();

    DimClasses classes = connectDims(function, Products::Apart);
    DenseMap<Attribute, AttentionChoice> ofOrigin;
    WalkResult walk = function.walk([&](AnyAttention any) -> WalkResult {
      Attribute origin = any->getAttr(kOriginAttr);
      if (auto made = ofOrigin.find(origin); made != ofOrigin.end()) {
        setAttentionChoice(any, made->second, mesh);
        return success();
      }
      auto op = dyn_cast<AttentionOp>(*any);
      if (!op)
        return any->emitOpError("comes after no attention of the same ") << kOriginAttr;
      FailureOr<AttentionChoice> choice = choose(op, *annotations, mesh);
      if (failed(choice))
        return failure();
      balance(op, *choice, classes, *annotations);
      setAttentionChoice(op, *choice, mesh);
      if (origin)
        ofOrigin[origin] = *choice;
      return success();
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    writeAnnotations(function, *annotations, mesh);
  }

  FailureOr<AttentionChoice> choose(AttentionOp op, const Annotations &annotations,
                                    const Mesh &mesh) {
    if (!op.isNormal())
      return op.emitOpError("still has its clauses; run -mw-normalise first");
    AttentionForms forms(op, annotations, mesh, machine, block);
    if (form == "auto")
      return fastest(forms, /*decodes=*/op.getSize(ScoreDim::Query) == 1);

    std::optional<AttentionForm> asked = parseAttentionForm(form);
    if (!asked)
      return op.emitError() << "'" << form << "' is not a form of attention";
    auto laid = forms.lay(*asked);
    if (auto *reason = std::get_if<std::string>(&laid))
      return op.emitError() << "this attention cannot run as " << form << ": " << *reason;
    return std::get<AttentionChoice>(laid);
  }

  /// One query goes to its keys however few they are, so that a cache never moves.
  static AttentionChoice fastest(const AttentionForms &forms, bool decodes) {
    using enum AttentionForm;
    if (decodes && forms.isLengthCut())
      return std::get<AttentionChoice>(forms.lay(SplitKv));
    auto best = std::get<AttentionChoice>(forms.lay(forms.isLengthCut() ? Ring : Blockwise));
    for (AttentionForm other : {AllGather, Ulysses, Hybrid, SplitKv}) {
      auto laid = forms.lay(other);
      auto *choice = std::get_if<AttentionChoice>(&laid);
      if (choice && forms.seconds(*choice) < forms.seconds(best))
        best = *choice;
    }
    return best;
  }

  /// Everything that shares the length follows it into zigzag order, so that nothing has to move on
  /// the way into or out of the attention.
  static void balance(AttentionOp op, AttentionChoice &choice, const DimClasses &classes,
                      Annotations &annotations) {
    Splits queries = choice[ScoreDim::Query];
    if (choice.form == AttentionForm::Standard || queries.empty() || !isLopsided(op, queries))
      return;
    zigzag(choice[ScoreDim::Query], queries);
    zigzag(choice[ScoreDim::Key], queries);
    for (Value tensor : {op.getQuery(), op.getKey()})
      for (auto [member, dim] : classes.members({tensor, 1}))
        if (Annotation &annotation = annotations[member]; !annotation.outright)
          zigzag(annotation.sharding.dims[dim], queries);
  }
};

} // namespace

std::unique_ptr<Pass> createChooseAttention(const ChooseAttentionOptions &options,
                                            const Machine &machine) {
  auto pass = std::make_unique<ChooseAttention>(options);
  pass->machine = machine;
  return pass;
}

} // namespace mw
