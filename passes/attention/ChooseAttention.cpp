// Chooses each attention's form, and puts its length in zigzag order where that evens out the work.

#include "ir/Program.h"
#include "ir/Types.h"
#include "passes/Passes.h"
#include "passes/attention/Forms.h"
#include "passes/attention/KeySchedule.h"
#include "passes/propagate/FactorGroup.h"
#include "support/Spelling.h"

namespace mw {

#define GEN_PASS_DEF_CHOOSEATTENTION
#include "passes/Passes.h.inc"

namespace {

/// Whether contiguous parts of the queries would have clearly unequal work, as under a causal mask.
bool isLopsided(AttentionOp op, const Splits &queries) {
  constexpr int64_t kMostParts = 16;
  SmallVector<double> fractions =
      unmaskedFractions(op, std::min(groupSize(axesOf(queries)), kMostParts));
  double mean =
      std::reduce(fractions.begin(), fractions.end()) / static_cast<double>(fractions.size());
  return *llvm::max_element(fractions) > 1.15 * mean;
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

/// Puts the length of an attention in zigzag order if its mask calls for that. All that has the
/// same length follows, so that nothing has to move on the way into or out of the attention.
class Balancer {
public:
  Balancer(func::FuncOp function, Annotations &annotations)
      : classes(connectDims(function, Products::Apart)), annotations(annotations) {}

  void balance(AttentionOp op, AttentionChoice &choice) {
    Splits queries = choice[ScoreDim::Query];
    if (choice.form == AttentionForm::Standard || choice.stripe > 0 || queries.empty() ||
        !isLopsided(op, queries))
      return;
    AttentionChoice balanced = choice;
    zigzag(balanced[ScoreDim::Query], queries);
    zigzag(balanced[ScoreDim::Key], queries);
    if (followMask(op, balanced))
      return;
    choice = balanced;
    reorder({op.getQuery(), 1}, queries);
    reorder({op.getKey(), 1}, queries);
  }

  bool hasReordered() const { return !reordered.empty(); }

private:
  void reorder(TensorDim length, const Splits &queries) {
    SmallVector<Splits> &done = reordered[classes.getOrInsertLeaderValue(length)];
    if (llvm::is_contained(done, queries))
      return;
    done.push_back(queries);
    for (auto [member, dim] : classes.members(length))
      if (Annotation &annotation = annotations[member]; !annotation.outright)
        zigzag(annotation.sharding.dims[dim], queries);
  }

  DimClasses classes;
  Annotations &annotations;
  /// By the leader of each class. The layers of a model all have one length.
  DenseMap<TensorDim, SmallVector<Splits>> reordered;
};

struct ChooseAttention : impl::ChooseAttentionBase<ChooseAttention> {
  using Base::Base;

  Machine machine = Machine::nominal();

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    Mesh mesh = getMesh(function);
    FailureOr<Annotations> annotations = takeAnnotations(function, mesh);
    if (failed(annotations))
      return signalPassFailure();

    Balancer balancer(function, *annotations);
    DenseMap<Operation *, AttentionChoice> choices;
    SmallVector<AttentionOp> forward;
    DenseMap<Attribute, Operation *> ofOrigin;
    SmallVector<std::pair<Operation *, Operation *>> followers;
    WalkResult walk = function.walk([&](AnyAttention any) -> WalkResult {
      Attribute origin = any->getAttr(kOriginAttr);
      Operation *first =
          origin ? ofOrigin.try_emplace(origin, any).first->second : any.getOperation();
      if (!isa<AttentionOp>(first))
        return any->emitOpError("comes after no attention of the same ") << kOriginAttr;
      if (first == any)
        forward.push_back(cast<AttentionOp>(first));
      followers.emplace_back(any, first);
      return success();
    });
    auto chooseFor = [&](AttentionOp op) {
      FailureOr<AttentionChoice> choice = choose(op, *annotations, mesh);
      if (succeeded(choice))
        balancer.balance(op, choices.insert_or_assign(op, *choice).first->second);
      return succeeded(choice);
    };
    if (walk.wasInterrupted() || !llvm::all_of(forward, chooseFor))
      return signalPassFailure();
    // A window needs no zigzag order, but follows it if a later layer does.
    for (AttentionOp op : forward)
      if (choices.at(op).halo && balancer.hasReordered() && !chooseFor(op))
        return signalPassFailure();

    for (auto [op, first] : followers)
      setAttentionChoice(op, choices.at(first), mesh);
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
    auto planned = forms.plan(*asked);
    if (auto *reason = std::get_if<std::string>(&planned))
      return op.emitError() << "this attention cannot run as " << form << ": " << *reason;
    return std::get<AttentionChoice>(planned);
  }

  /// A single query is sent to the keys, however few they are, so that a cache never moves.
  static AttentionChoice fastest(const AttentionForms &forms, bool decodes) {
    using enum AttentionForm;
    if (decodes && forms.isLengthSharded())
      return std::get<AttentionChoice>(forms.plan(SplitKv));
    auto best = std::get<AttentionChoice>(forms.plan(forms.isLengthSharded() ? Ring : Blockwise));
    for (AttentionForm other : {AllGather, Ulysses, Hybrid, SplitKv}) {
      auto planned = forms.plan(other);
      auto *choice = std::get_if<AttentionChoice>(&planned);
      if (choice && forms.seconds(*choice) < forms.seconds(best))
        best = *choice;
    }
    if (best.form == Ring && (best.halo || best.stripe > 0))
      best.form = best.halo ? Halo : Striped;
    return best;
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
