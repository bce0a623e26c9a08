// Gives logical names to a graph that came without any.
//
// The attentions name their own dimensions, and these names spread along factors. What is still
// unnamed in a matmul of tokens and a weight is then named by its place:
//
//   tokens x weight -> heads     sums over `embed`, as heads x weight gives it
//   embed x weight -> another    gives `mlp` if a later weight sums over it, and else `vocab`

#include "ir/Program.h"
#include "ir/TensorBuilder.h"
#include "passes/Passes.h"
#include "passes/propagate/Claims.h"
#include "passes/propagate/Seeds.h"

#include "llvm/ADT/StringSet.h"

namespace mw {

#define GEN_PASS_DEF_NAMEAXES
#include "passes/Passes.h.inc"

namespace {

using Names = std::vector<std::string>;

/// What an attention's operand calls the dimensions that the user has not named.
Names defaultNames(unsigned number) {
  return number == 0 ? Names{"batch", "length", "heads", "heads", "kv"}
                     : Names{"batch", "length", "kv_heads", "kv"};
}

/// An einsum of tokens and a weight, by the dimensions of the weight.
struct Projection {
  Value weight;
  SmallVector<size_t> summed, kept;
};

class Namer {
public:
  explicit Namer(func::FuncOp function)
      : function(function), groups(collectFactorGroups(function)) {
    for (Value argument : function.getArguments())
      annotations.try_emplace(argument, rankOf(argument));
    for (FactorGroup &group : groups) {
      for (Value tensor : group.tensors)
        annotations.try_emplace(tensor, rankOf(tensor));
      // The parts of a fused projection are not the dimension that they are sliced from.
      for (TensorFactors &tensor : group.rule.tensors)
        for (DimFactors &dim : tensor)
          if (dim.size() == 1 && group.rule.factors[dim[0]].kind == FactorKind::Windowed)
            dim.clear();
    }
  }

  void run(ArrayRef<AttentionOp> attentions) {
    for (const Seed &seed : collectSeeds(function))
      if (seed.axes)
        annotations[seed.value].names = seed.axes.strings();
    spread();
    for (AttentionOp op : attentions)
      for (OpOperand &operand : op->getOpOperands().take_front(3))
        nameOperand(operand);
    spread();

    auto isHeads = [&](StringRef name) { return headNames.contains(name); };

    std::vector<Projection> projections = findProjections();
    for (const Projection &each : projections) {
      if (has(each.weight, each.kept, isHeads))
        name(each.weight, each.summed, "embed");
      if (has(each.weight, each.summed, isHeads))
        name(each.weight, each.kept, "embed");
    }
    spread();
    auto isEmbed = [](StringRef name) { return name == "embed"; };
    for (const Projection &each : projections)
      if (has(each.weight, each.kept, isEmbed))
        name(each.weight, each.summed, "mlp");
    spread();
    for (const Projection &each : projections)
      if (has(each.weight, each.summed, isEmbed))
        name(each.weight, each.kept, "vocab");
    spread();

    annotateArguments();
    for (AttentionOp op : attentions)
      for (OpOperand &operand : op->getOpOperands().take_front(3))
        operand.set(TensorBuilder(op).constrain(operand.get(), annotations[operand.get()].names));
  }

private:
  /// A name of the user's stays, but for that of the last dimension, which came from a reshape.
  void nameOperand(OpOperand &operand) {
    Names &names = annotations[operand.get()].names;
    names.back().clear();
    for (auto [name, usual] : llvm::zip(names, defaultNames(operand.getOperandNumber())))
      if (name.empty())
        name = usual;
    tokenNames.insert_range(ArrayRef(names).take_front(2));
    headNames.insert(names[2]);
  }

  void spread() {
    for (bool changed = true; std::exchange(changed, false);) {
      auto visit = [&](const FactorGroup &group) {
        changed |= !spreadNames(group, annotations).empty();
      };
      llvm::for_each(groups, visit);
      llvm::for_each(llvm::reverse(groups), visit);
    }
  }

  bool has(Value tensor, ArrayRef<size_t> dims, function_ref<bool(StringRef)> matches) {
    return llvm::any_of(dims, [&](size_t dim) { return matches(annotations[tensor].names[dim]); });
  }

  /// Names the largest of `dims`, if none of them has a name.
  void name(Value tensor, ArrayRef<size_t> dims, StringRef name) {
    if (dims.empty() || has(tensor, dims, [](StringRef each) { return !each.empty(); }))
      return;
    size_t largest = std::ranges::max(dims, {}, [&](size_t dim) { return shapeOf(tensor)[dim]; });
    annotations[tensor].names[largest] = name;
  }

  bool holdsTokens(Value tensor) {
    return llvm::any_of(annotations[tensor].names,
                        [&](StringRef name) { return tokenNames.contains(name); });
  }

  std::vector<Projection> findProjections() {
    std::vector<Projection> all;
    function.walk([&](EinsumOp op) {
      if (holdsTokens(op.getLhs()) == holdsTokens(op.getRhs()))
        return;
      bool isLeft = holdsTokens(op.getRhs());
      Subscripts subscripts = op.getSubscripts();
      Projection &each = all.emplace_back(Projection{isLeft ? op.getLhs() : op.getRhs()});
      for (auto [dim, letter] : llvm::enumerate(isLeft ? subscripts.lhs : subscripts.rhs))
        (subscripts.result.contains(letter) ? each.kept : each.summed).push_back(dim);
    });
    return all;
  }

  /// An argument with no name that a rule would shard is left to follow its users. So is a vector:
  /// a norm's gain is too small to be worth sharding by itself.
  void annotateArguments() {
    SmallVector<DictionaryAttr> all;
    for (BlockArgument argument : function.getArguments()) {
      NamedAttrList attributes(function.getArgAttrDict(argument.getArgNumber()));
      const Names &names = annotations[argument].names;
      int64_t named = llvm::count_if(names, [](const std::string &name) { return !name.empty(); });
      if (!attributes.get(kAxesAttr) && named > 1)
        attributes.set(kAxesAttr, AxesAttr::get(argument.getContext(), ArrayRef(names)));
      all.push_back(attributes.getDictionary(argument.getContext()));
    }
    function.setAllArgAttrs(all);
  }

  func::FuncOp function;
  std::vector<FactorGroup> groups;
  Annotations annotations;
  /// What the attentions call their batch and length, and their heads.
  llvm::StringSet<> tokenNames, headNames;
};

struct NameAxes : impl::NameAxesBase<NameAxes> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    bool isBare = collectSeeds(function).empty();
    if (!isBare && !function->hasAttr(kInferAxesAttr))
      return;
    SmallVector<AttentionOp> attentions;
    function.walk([&](AttentionOp op) { attentions.push_back(op); });
    if (!attentions.empty())
      Namer(function).run(attentions);
    else if (isBare && getMesh(function).deviceCount() > 1)
      emitRemark(function.getLoc(),
                 "nothing is sharded, since the program has no annotation and no "
                 "attention; name an argument's dimensions with --axes");
  }
};

} // namespace
} // namespace mw
