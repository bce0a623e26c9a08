// Chooses each op's layout, writes shardings into the types, and reshards operands that differ.
//
// A result keeps the sharding that its op's layout gives it, partial or not, and moves only when a
// user needs it otherwise. What propagation found serves as each tensor's claim on its ops.

#include "ir/DeadCode.h"
#include "ir/Program.h"
#include "ir/State.h"
#include "ir/TensorBuilder.h"
#include "passes/Passes.h"
#include "passes/Tensors.h"
#include "passes/attention/AttentionChoice.h"
#include "passes/reshard/Accumulation.h"
#include "passes/reshard/Reasons.h"
#include "passes/reshard/ShardedType.h"
#include "passes/stages/Stages.h"
#include "sharding/AxisSets.h"

namespace mw {

#define GEN_PASS_DEF_INSERTRESHARDS
#include "passes/Passes.h.inc"

namespace {

/// The shardings of the codes and the scales from which `tensor` could be widened again under
/// `wanted`. Empty if it is not dequantized, or if `wanted` splits a group.
SmallVector<Sharding> narrowShardingsFor(Value tensor, const Sharding &wanted) {
  auto op = tensor.getDefiningOp<DequantizeOp>();
  if (!op || !wanted.partial.empty() ||
      !llvm::all_of(ArrayRef(wanted.dims).take_back(2), std::mem_fn(&Splits::empty)))
    return {};
  FactorRule rule = op.getFactorRule();
  return {shardingOf(rule.tensors[0], wanted.dims, rule),
          shardingOf(rule.tensors[1], wanted.dims, rule)};
}

/// The sharding of a stack that `loop` slices or makes.
Sharding stacked(Sharding slice, Operation *loop, const Mesh &mesh) {
  slice.dims.insert(slice.dims.begin(), stageSplitsOf(loop, mesh));
  return slice;
}

/// Whether a loop makes `stack` only for other loops to read, as for the backward pass.
bool goesFromLoopToLoop(Value stack) {
  auto changesRank = [](const std::optional<DataFlowEdge> &edge) {
    return edge && edge->changesRank();
  };
  return isa<OpResult>(stack) && changesRank(edgeInto(stack)) &&
         llvm::all_of(stack.getUses(), [&](OpOperand &use) {
           return isLoop(use.getOwner()) && changesRank(edgeFrom(use));
         });
}

/// The op before which `tensor` moves for `user`. What a loop uses from outside moves once, before
/// the loop; what a branch uses moves only if the branch is taken.
Operation *placeToMove(Value tensor, Operation *user) {
  while (user->getBlock() != tensor.getParentBlock() && isLoop(user->getParentOp()))
    user = user->getParentOp();
  return user;
}

class Resharder {
public:
  Resharder(const Mesh &mesh, Annotations annotations)
      : mesh(mesh), annotations(std::move(annotations)) {}

  void run(func::FuncOp function) {
    for (BlockArgument argument : function.getArguments())
      assign(argument, annotations[argument].sharding);
    visitBlock(function.front());

    Operation *terminator = function.front().getTerminator();
    for (OpOperand &result : terminator->getOpOperands()) {
      Sharding made = shardingOf(result.get(), mesh);
      Value old = getUpdatedArgument(function, result.getOperandNumber());
      if (old || !made.partial.empty())
        made = annotations[old ? old : result.get()].sharding;
      require(result, made, {terminator, "the result"});
    }
    function.setFunctionType(FunctionType::get(
        function.getContext(), function.front().getArgumentTypes(), terminator->getOperandTypes()));
    function.walk([](ConstrainOp op) {
      op.replaceAllUsesWith(op.getInput());
      op.erase();
    });
    eraseDeadOps(function);
  }

private:
  void assign(Value tensor, const Sharding &sharding) {
    retype(tensor, shardedType(tensor, sharding, mesh));
  }

  void visitBlock(Block &block) {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block.without_terminator()))) {
      if (auto flow = dyn_cast<DataFlowOpInterface>(op))
        visitDataFlow(flow);
      else if (std::optional<FactorRule> rule = getFactorRule(op))
        visitOp(op, {getTensors(op), *rule});
    }
  }

  void visitOp(Operation *op, const FactorGroup &group) {
    OpLayout layout = chooseLayout(op, group);
    if (isLinear(op) && isAccumulated(op->getResult(0)))
      carryTerms(op, group.rule, layout);
    // What was gathered of one layer's weights is not kept for the backward pass.
    if (isa<AnyAttention>(op))
      for (Value argument : std::exchange(copiedArguments, {}))
        copies.erase(argument);
    SmallVector<std::string> names = collectFactorNames(group, annotations);

    Demand demand{op, describe(op), &layout, names};
    for (auto [index, sharding] : llvm::enumerate(layout.shardings(op, group.rule))) {
      if (index < op->getNumOperands()) {
        if (isAccumulator(op->getOperand(index)))
          assign(op->getOperand(index), sharding);
        require(op->getOpOperand(index), sharding, demand);
        continue;
      }
      assign(group.tensors[index], sharding);
      if (!sharding.partial.empty())
        partialReasons[group.tensors[index]] =
            layout.carried.empty() ? whyPartial(demand, group.rule, mesh) : reasonOfTerms(op);
    }
  }

  std::string reasonOfTerms(Operation *op) {
    for (Value operand : op->getOperands())
      if (auto found = partialReasons.find(originOf(operand)); found != partialReasons.end())
        return found->second;
    return "";
  }

  //===----------------------------------------------------------------------------------------===//
  // Loops, branches and barriers
  //===----------------------------------------------------------------------------------------===//

  void visitDataFlow(DataFlowOpInterface op) {
    SmallVector<DataFlowEdge> edges = op.getDataFlowEdges();
    Demand demand{op, describe(op)};
    for (OpOperand &operand : op->getOpOperands())
      if (operand.get() == op.getPredicate())
        require(operand, Sharding::replicated(0), demand);
    for (const DataFlowEdge &edge : edges)
      if (edge.operand)
        enter(edge, demand);

    for (Region &region : op->getRegions()) {
      visitBlock(region.front());
      for (const DataFlowEdge &edge : edges)
        if (!edge.yields.empty())
          leave(edge, *edge.yields[region.getRegionNumber()], demand);
      // A gathered weight is not worth its memory for as long as a loop takes.
      if (isLoop(op))
        copies.clear();
      for (auto &[tensor, own] : copies)
        llvm::erase_if(own, [&](Value copy) { return region.isAncestor(copy.getParentRegion()); });
    }
  }

  /// Shards the operand of `edge`, and the value that takes it over.
  void enter(const DataFlowEdge &edge, const Demand &demand) {
    OpOperand &operand = *edge.operand;
    Value target = edge.targets().front();
    Sharding wanted = annotations[target].sharding;
    if (edge.kind == DataFlowEdge::Kind::Slice) {
      if (goesFromLoopToLoop(operand.get())) {
        wanted = shardingOf(operand.get(), mesh);
        wanted.dims.erase(wanted.dims.begin());
      }
      require(operand, stacked(wanted, demand.user, mesh), demand);
      target.setType(ScanOp::sliceType(operand.get().getType()));
      return;
    }
    // A barrier is no reason to move a tensor.
    if (Sharding has = shardingOf(operand.get(), mesh);
        edge.kind == DataFlowEdge::Kind::Forward && has.partial.empty() && !isRemade(operand.get()))
      wanted = has;
    assign(target, wanted);
    require(operand, wanted, demand);
  }

  /// Shards `yielded`, which is on `edge`, and the edge's result.
  void leave(const DataFlowEdge &edge, OpOperand &yielded, const Demand &demand) {
    Sharding sharding = annotations[edge.result].sharding;
    if (edge.kind == DataFlowEdge::Kind::Stack) {
      sharding = toStack(yielded.get(), edge.result);
    } else if (edge.kind == DataFlowEdge::Kind::Carry) {
      // An accumulator has taken the sharding of the values added to it.
      sharding = shardingOf(edge.argument, mesh);
      require(*edge.operand, sharding, demand);
    }
    if (!sharding.partial.empty())
      partialReasons[edge.result] = partialReasons.lookup(yielded.get());
    require(yielded, sharding, {yielded.getOwner(), demand.who});
    assign(edge.result, edge.changesRank() ? stacked(sharding, demand.user, mesh) : sharding);
  }

  /// The sharding in which `slice` goes into `stack`. What is kept for the backward pass is sharded
  /// as a matmul or an attention needed it, and will again. Only for a matmul may it then be
  /// larger: gathered keys would undo what a sharded length saves.
  Sharding toStack(Value slice, Value stack) {
    Sharding found = annotations[slice].sharding;
    if (isAccumulated(stack))
      return keepTerms(slice, found);
    if (!goesFromLoopToLoop(stack))
      return found;
    for (Value copy : copies.lookup(slice)) {
      bool noLarger = elementCount(layoutOf(copy, mesh).localShape()) <=
                      elementCount(Layout{shapeOf(slice).vec(), found}.localShape());
      if (llvm::any_of(copy.getUsers(), [&](Operation *user) {
            return isa<Contraction>(user) || (isa<AttentionOp>(user) && noLarger);
          }))
        return shardingOf(copy, mesh);
    }
    return found;
  }

  //===----------------------------------------------------------------------------------------===//
  // Layouts
  //===----------------------------------------------------------------------------------------===//

  OpLayout chooseLayout(Operation *op, const FactorGroup &group) {
    if (isa<ConstrainOp>(op)) {
      const Annotation &asked = annotations[op->getResult(0)];
      return {asked.sharding.dims, asked.causes, {}};
    }
    if (std::optional<AttentionChoice> choice = getAttentionChoice(op, mesh))
      return {choice->splits, std::vector<Cause>(choice->splits.size()), {}};

    SmallVector<OpLayout> layouts = candidateLayouts(group, annotations);
    if (std::optional<OpLayout> onTerms = layoutOnTerms(op, group))
      layouts.insert(layouts.begin(), *onTerms);
    if (layouts.size() == 1)
      return layouts.front();

    auto costs = llvm::map_to_vector(
        layouts, [&](const OpLayout &layout) { return cost(op, group, layout); });
    return layouts[llvm::min_element(costs) - costs.begin()];
  }

  /// The layout in which a linear op works on partial sums as they are, if its operands are such.
  std::optional<OpLayout> layoutOnTerms(Operation *op, const FactorGroup &group) {
    if (!isLinear(op) || isa<PadOp>(op))
      return std::nullopt;
    Sharding terms = shardingOf(op->getOperand(0), mesh);
    if (terms.partial.empty() || terms.combiner != Combiner::Sum ||
        llvm::any_of(op->getOperands(), [&](Value operand) {
          return !operand.hasOneUse() || shardingOf(operand, mesh) != terms;
        }))
      return std::nullopt;
    OpLayout layout = OpLayout::read(group.rule, {terms});
    layout.carried = terms.partial;
    return layout;
  }

  /// Has a linear op keep the partial axes that its operands share and its layout leaves free.
  void carryTerms(Operation *op, const FactorRule &rule, OpLayout &layout) {
    for (auto [factor, splits] : llvm::zip(rule.factors, layout.splits))
      if (factor.kind == FactorKind::Windowed && !splits.empty())
        return;
    std::optional<std::vector<Axis>> shared;
    for (Value operand : op->getOperands()) {
      if (isAccumulator(operand))
        continue;
      std::vector<Axis> own = keepTerms(operand, {layout.splits, {}}).partial;
      shared = !shared || *shared == own ? own : std::vector<Axis>();
    }
    layout.carried = shared.value_or(std::vector<Axis>());
  }

  /// `whole`, but partial over those axes of a sum that it has no use for.
  Sharding keepTerms(Value sum, Sharding whole) {
    Sharding has = shardingOf(sum, mesh);
    std::vector<Axis> used = whole.usedAxes();
    if (has.combiner == Combiner::Sum)
      whole.setPartial(has.partial, Combiner::Sum);
    std::erase_if(whole.partial, [&](Axis axis) { return conflicts(used, axis); });
    return whole;
  }

  /// The bytes sent, and then, to break ties, the size of a device's part of the work.
  std::pair<int64_t, double> cost(Operation *op, const FactorGroup &group, const OpLayout &layout) {
    int64_t bytes = 0;
    for (auto [index, tensor, sharding] :
         llvm::enumerate(group.tensors, layout.shardings(op, group.rule))) {
      if (index >= op->getNumOperands())
        bytes += reshardBytes(mesh, tensor, sharding, annotations[tensor].sharding);
      else if (!isRemade(tensor))
        bytes += bytesToMove(tensor, sharding);
    }
    double work = 1;
    for (auto [factor, splits] : llvm::zip(group.rule.factors, layout.splits))
      work *= static_cast<double>(localSize(factor.size, splits));
    return {bytes, work};
  }

  //===----------------------------------------------------------------------------------------===//
  // Reshards
  //===----------------------------------------------------------------------------------------===//

  /// Among `tensor` and its resharded copies, the one from which `wanted` costs least, and the
  /// bytes.
  std::pair<Value, int64_t> nearestCopy(Value tensor, const Sharding &wanted) {
    std::pair<Value, int64_t> best{tensor,
                                   reshardBytes(mesh, tensor, shardingOf(tensor, mesh), wanted)};
    if (!wanted.partial.empty())
      return best;
    for (Value copy : copies.lookup(tensor)) {
      Sharding has = shardingOf(copy, mesh);
      int64_t bytes = reshardBytes(mesh, tensor, has, wanted);
      if (bytes < best.second || has == wanted)
        best = {copy, bytes};
    }
    return best;
  }

  int64_t bytesToMove(Value tensor, const Sharding &wanted) {
    SmallVector<Sharding> narrow = narrowShardingsFor(tensor, wanted);
    int64_t bytes = narrow.empty() ? nearestCopy(tensor, wanted).second : 0;
    for (auto [index, sharding] : llvm::enumerate(narrow))
      bytes += nearestCopy(originOf(tensor.getDefiningOp()->getOperand(index)), sharding).second;
    return bytes;
  }

  Value originOf(Value tensor) const { return origins.lookup_or(tensor, tensor); }

  void require(OpOperand &operand, const Sharding &wanted, const Demand &demand) {
    Value tensor = operand.get();
    if (shardingOf(tensor, mesh) == wanted)
      return;
    bool remakes = isRemade(tensor) || !narrowShardingsFor(tensor, wanted).empty();
    operand.set(remakes ? remake(tensor, wanted, demand) : move(tensor, wanted, demand));
  }

  Value remake(Value tensor, const Sharding &wanted, const Demand &demand) {
    Operation *op = OpBuilder(demand.user).clone(*tensor.getDefiningOp());
    assign(op->getResult(0), wanted);
    if (auto broadcast = dyn_cast<BroadcastOp>(op)) {
      Value input = broadcast.getInput();
      broadcast.getInputMutable().set(originOf(input));
      FactorRule rule = broadcast.getFactorRule();
      require(broadcast.getInputMutable(), shardingOf(rule.tensors.front(), wanted.dims, rule),
              {op, demand.who, demand.layout, demand.factorNames});
    }
    for (auto [operand, sharding] :
         llvm::zip(op->getOpOperands(), narrowShardingsFor(tensor, wanted))) {
      operand.set(originOf(operand.get()));
      require(operand, sharding, {op, demand.who, demand.layout, demand.factorNames});
    }
    origins[op->getResult(0)] = tensor;
    return op->getResult(0);
  }

  Value move(Value tensor, const Sharding &wanted, const Demand &demand) {
    Value source = nearestCopy(tensor, wanted).first;
    Sharding has = shardingOf(source, mesh);
    if (has == wanted)
      return source;

    std::string cause = whyMoved(annotations[tensor], has, wanted, demand, mesh);
    TensorBuilder b(placeToMove(tensor, demand.user));
    b.setOrigin(demand.user);
    if (!has.partial.empty()) {
      cause = partialReasons.lookup(tensor) + (cause.empty() ? "" : "; ") + cause;
      b.setOriginOf(tensor);
      // Partial sums are sent as soon as they are made: their transfer can overlap other work, and
      // may shrink.
      if (source.getDefiningOp())
        b.setInsertionPointAfterValue(source);
    }
    Value copy = ReshardOp::create(b, shardedType(tensor, wanted, mesh), source, cause);
    if (wanted.partial.empty())
      copies[tensor].push_back(copy);
    if (isa<BlockArgument>(tensor) && isa<func::FuncOp>(tensor.getParentBlock()->getParentOp()))
      copiedArguments.push_back(tensor);
    origins[copy] = tensor;
    return copy;
  }

  const Mesh &mesh;
  Annotations annotations;
  DenseMap<Value, SmallVector<Value>> copies;
  /// The function's arguments that have been resharded since the last attention.
  SmallVector<Value> copiedArguments;
  /// The tensor that a moved or remade one stands for.
  DenseMap<Value, Value> origins;
  DenseMap<Value, std::string> partialReasons;
};

struct InsertReshards : impl::InsertReshardsBase<InsertReshards> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    Mesh mesh = getMesh(function);
    FailureOr<Annotations> annotations = takeAnnotations(function, mesh);
    if (failed(annotations))
      return signalPassFailure();
    Resharder(mesh, std::move(*annotations)).run(function);
  }
};

} // namespace
} // namespace mw
