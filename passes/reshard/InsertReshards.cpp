// Chooses each op's layout, writes shardings into the types, and reshards operands that differ.
//
// A result keeps the sharding that its op's layout gives it, partial or not, and moves only when a
// user needs it otherwise. What propagation found serves as each tensor's claim on its ops.

#include "ir/Program.h"
#include "passes/DeadCode.h"
#include "passes/Passes.h"
#include "passes/attention/AttentionChoice.h"
#include "passes/reshard/Reasons.h"
#include "passes/reshard/ShardedType.h"

namespace mw {

#define GEN_PASS_DEF_INSERTRESHARDS
#include "passes/Passes.h.inc"

namespace {

/// Whether a tensor is better made again under another sharding than moved.
bool isRemade(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return op && (isGenerated(op) || isa<BroadcastOp>(op));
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
      require(result, made.partial.empty() ? made : annotations[result.get()].sharding,
              {terminator, "the result"});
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
      if (auto scan = dyn_cast<ScanOp>(op))
        visitScan(scan);
      else if (std::optional<FactorRule> rule = getFactorRule(op))
        visitOp(op, {getTensors(op), *rule});
    }
  }

  void visitOp(Operation *op, const Tie &tie) {
    OpLayout layout = chooseLayout(op, tie);
    SmallVector<std::string> names = collectFactorNames(tie, annotations);
    Demand demand{op, describe(op), &layout, names};
    for (auto [index, sharding] : llvm::enumerate(layout.shardings(op, tie.rule))) {
      if (index < op->getNumOperands()) {
        require(op->getOpOperand(index), sharding, demand);
        continue;
      }
      assign(tie.tensors[index], sharding);
      if (!sharding.partial.empty())
        partialReasons[tie.tensors[index]] = layout.carried.empty()
                                                 ? whyPartial(demand, tie.rule, mesh)
                                                 : partialReasons.lookup(tie.tensors.front());
    }
  }

  void visitScan(ScanOp scan) {
    auto stacked = [&](Value slice) {
      Sharding sharding = annotations[slice].sharding;
      sharding.dims.insert(sharding.dims.begin(), Splits{});
      return sharding;
    };
    for (auto [operand, argument] :
         llvm::zip(scan->getOpOperands(), scan.getBody()->getArguments())) {
      bool carried = argument.getArgNumber() < scan.getNumCarries();
      require(operand, carried ? annotations[argument].sharding : stacked(argument),
              {scan, describe(scan)});
      assign(argument, annotations[argument].sharding);
    }

    visitBlock(*scan.getBody());
    for (auto [index, next, result] :
         llvm::enumerate(scan.getYield()->getOpOperands(), scan.getResults())) {
      bool carried = index < scan.getNumCarries();
      Value model = carried ? scan.getCarries()[index] : next.get();
      assign(result, carried ? annotations[model].sharding : stacked(model));
      require(next, Sharding(annotations[model].sharding), {scan.getYield(), describe(scan)});
    }
    // A gathered weight is not worth its memory for as long as a loop takes.
    copies.clear();
  }

  //===----------------------------------------------------------------------------------------===//
  // Layouts
  //===----------------------------------------------------------------------------------------===//

  OpLayout chooseLayout(Operation *op, const Tie &tie) {
    if (isa<ConstrainOp>(op)) {
      const Annotation &asked = annotations[op->getResult(0)];
      return {asked.sharding.dims, asked.causes, {}};
    }
    if (std::optional<AttentionChoice> choice = getAttentionChoice(op, mesh))
      return {choice->splits, std::vector<Cause>(choice->splits.size()), {}};

    SmallVector<OpLayout> layouts = candidateLayouts(tie, annotations);
    if (std::optional<OpLayout> onTerms = layoutOnTerms(op, tie))
      layouts.insert(layouts.begin(), *onTerms);
    if (layouts.size() == 1)
      return layouts.front();

    auto costs =
        llvm::map_to_vector(layouts, [&](const OpLayout &layout) { return cost(op, tie, layout); });
    return layouts[llvm::min_element(costs) - costs.begin()];
  }

  /// The layout in which a linear op works on partial sums as they are, if its operands are such.
  std::optional<OpLayout> layoutOnTerms(Operation *op, const Tie &tie) {
    if (!isLinear(op))
      return std::nullopt;
    Sharding terms = shardingOf(op->getOperand(0), mesh);
    if (terms.partial.empty() || terms.combiner != Combiner::Sum ||
        llvm::any_of(op->getOperands(), [&](Value operand) {
          return !operand.hasOneUse() || shardingOf(operand, mesh) != terms;
        }))
      return std::nullopt;
    OpLayout layout = OpLayout::read(tie.rule, {terms});
    layout.carried = terms.partial;
    return layout;
  }

  /// The bytes sent, and to break ties the size of a device's share of the work.
  std::pair<int64_t, double> cost(Operation *op, const Tie &tie, const OpLayout &layout) {
    int64_t bytes = 0;
    for (auto [index, tensor, sharding] :
         llvm::enumerate(tie.tensors, layout.shardings(op, tie.rule))) {
      if (index >= op->getNumOperands())
        bytes += reshardBytes(mesh, tensor, sharding, annotations[tensor].sharding);
      else if (!isRemade(tensor))
        bytes += nearestCopy(tensor, sharding).second;
    }
    double work = 1;
    for (auto [factor, splits] : llvm::zip(tie.rule.factors, layout.splits))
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

  void require(OpOperand &operand, const Sharding &wanted, const Demand &demand) {
    Value tensor = operand.get();
    if (shardingOf(tensor, mesh) != wanted)
      operand.set(isRemade(tensor) ? remake(tensor, wanted, demand) : move(tensor, wanted, demand));
  }

  Value remake(Value tensor, const Sharding &wanted, const Demand &demand) {
    Operation *op = OpBuilder(demand.user).clone(*tensor.getDefiningOp());
    assign(op->getResult(0), wanted);
    if (auto broadcast = dyn_cast<BroadcastOp>(op)) {
      Value input = broadcast.getInput();
      broadcast.getInputMutable().set(origins.lookup_or(input, input));
      FactorRule rule = broadcast.getFactorRule();
      require(broadcast.getInputMutable(), shardingOf(rule.tensors.front(), wanted.dims, rule),
              {op, demand.who, demand.layout, demand.factorNames});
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
    Location location = demand.user->getLoc();
    if (!has.partial.empty()) {
      cause = partialReasons.lookup(tensor) + (cause.empty() ? "" : "; ") + cause;
      location = tensor.getLoc();
    }
    // What a loop uses from outside moves once, before the loop.
    OpBuilder builder(tensor.getParentBlock()->findAncestorOpInBlock(*demand.user));
    Value copy =
        ReshardOp::create(builder, location, shardedType(tensor, wanted, mesh), source, cause);
    if (wanted.partial.empty())
      copies[tensor].push_back(copy);
    origins[copy] = tensor;
    return copy;
  }

  const Mesh &mesh;
  Annotations annotations;
  DenseMap<Value, SmallVector<Value>> copies;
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
