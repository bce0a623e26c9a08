// Groups a device's ops into kernels.
//
// Kernels are built beside the ops that they replace, which stay as they are until the end and are
// then dead. So every decision is taken on the graph as it came.

#include "ir/DeadCode.h"
#include "ir/Letters.h"
#include "passes/Passes.h"
#include "passes/experts/ExpertSharding.h"
#include "passes/fuse/RowOrder.h"
#include "passes/fuse/ScalarEmitter.h"
#include "passes/fuse/SplitUpdates.h"

namespace mw {

#define GEN_PASS_DEF_FUSE
#include "passes/Passes.h.inc"

namespace {

/// Whether `op` gives way to kernels.
bool isFused(Operation *op) {
  return op->getNumResults() == 1 && isa<RankedTensorType>(op->getResult(0).getType()) &&
         (isPointwise(op) || isView(op) || op->hasTrait<trait::FusesOperands>() ||
          isa<ReshapeOp, DequantizeOp, Contraction>(op));
}

class Fuser {
public:
  explicit Fuser(func::FuncOp function)
      : function(function), rowOrders(orderRows(function)), plan(function) {}

  void run() {
    // Storing results in order keeps the recursion as shallow as one kernel.
    SmallVector<Operation *> ops, staying;
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops) {
      if (!isFused(op))
        staying.push_back(op);
      else if (!plan.isInlined(op))
        store(op->getResult(0));
    }

    for (Operation *op : staying) {
      if (auto attention = dyn_cast<AttentionKernelOp>(op))
        foldViews(attention);
      else if (auto gradient = dyn_cast<AttentionGradKernelOp>(op))
        foldViews(gradient);
      for (OpOperand &operand : op->getOpOperands())
        if (!isStored(operand.get()))
          operand.set(store(operand.get()));
    }
    // No later pass merges or fuses work.
    function.walk([](BarrierOp barrier) {
      barrier.replaceAllUsesWith(barrier.getInputs());
      barrier.erase();
    });
    eraseDeadOps(function);
  }

private:
  bool isStored(Value value) {
    Operation *op = value.getDefiningOp();
    return !op || !isFused(op) || aliases.contains(op);
  }

  /// A tensor in memory that has the elements and the type of `value`.
  Value store(Value value) {
    if (isStored(value))
      return value;
    if (Value known = stored.lookup(value))
      return known;
    Value made =
        llvm::TypeSwitch<Operation *, Value>(value.getDefiningOp())
            .Case([&](ReshapeOp op) { return alias(op); })
            .Case([&](Contraction op) { return matmul(op, op); })
            .Case([&](ReduceOp op) { return reduce(op); })
            .Case([&](CumsumOp op) { return accumulate(op); })
            .Case([&](ScatterOp op) { return scatter(op, op.getReduction(), Value()); })
            .Case([&](UpdateOp op) { return scatter(op, Reduction::Sum, store(op.getTable())); })
            .Default([&](Operation *op) { return map(op); });
    return stored[value] = made;
  }

  Value alias(ReshapeOp op) {
    TensorBuilder b(op);
    auto copy = ReshapeOp::create(b, op.getType(), store(op.getInput()));
    aliases.insert(copy);
    return copy;
  }

  /// Fills a kernel's region with what `body` yields.
  template <typename Body>
  void emit(Block *block, Location location, Body body) {
    auto storer = [&](Value value) { return store(value); };
    ScalarEmitter emitter(block, location, plan, storer);
    emitter.yield(body(emitter));
  }

  MapKernelOp mapKernel(Operation *root, ArrayRef<int64_t> domain,
                        function_ref<Value(ScalarEmitter &)> body) {
    TensorBuilder b(root);
    auto kernel = MapKernelOp::create(b, root->getResultTypes(), domain, nullptr);
    emit(&kernel.getBody().emplaceBlock(), root->getLoc(), body);
    return kernel;
  }

  Value map(Operation *root) {
    if (Contraction einsum = plan.findMatmul(root))
      return matmul(einsum, root);
    ArrayRef<int64_t> shape = shapeOf(root->getResult(0));
    auto body = [&](ScalarEmitter &emitter) {
      return emitter.compute(root, IndexMap::identity(shape.size()));
    };
    return mapKernel(root, shape, body).getResult(0);
  }

  /// Combines `dims` of the op's operand, which become the last of the kernel's domain.
  MapKernelOp combine(Operation *op, Reduction reduction, ArrayRef<int64_t> dims) {
    Value input = op->getOperand(0);
    SmallVector<int64_t> order = allDimsOf(input);
    std::ranges::stable_partition(order,
                                  [&](int64_t dim) { return !llvm::is_contained(dims, dim); });
    SmallVector<int64_t> domain, placeOfDim(order.size());
    for (auto [place, dim] : llvm::enumerate(order)) {
      domain.push_back(shapeOf(input)[dim]);
      placeOfDim[dim] = static_cast<int64_t>(place);
    }
    MapKernelOp kernel = mapKernel(op, domain, [&](ScalarEmitter &emitter) {
      return emitter.element(input, IndexMap::pick(domain.size(), placeOfDim));
    });
    if (!dims.empty()) {
      kernel.setReduction(reduction);
      kernel.setReducedDims(dims.size());
    }
    return kernel;
  }

  Value reduce(ReduceOp op) { return combine(op, op.getReduction(), op.getDims()).getResult(0); }

  Value accumulate(CumsumOp op) {
    assert(op.getDim() + 1 == rankOf(op) && "normalising puts the dimension last");
    MapKernelOp kernel = combine(op, Reduction::Sum, op.getDimAttr().getInt());
    kernel.setCumulative(true);
    return kernel.getResult(0);
  }

  /// The domain is that of the updates, with the dimensions that the result lacks first.
  template <typename Op>
  Value scatter(Op op, Reduction reduction, Value into) {
    auto [updates, indices, result] = Subscripts(op.getSpec());
    std::string letters = updates.str();
    auto others = std::ranges::stable_partition(
        letters, [&](char letter) { return !result.contains(letter); });
    Shape strides = rowMajorStrides(shapeOf(op)), domain, access;
    for (char letter : letters) {
      domain.push_back(shapeOf(op.getUpdates())[updates.find(letter)]);
      access.push_back(result.contains(letter) ? strides[result.find(letter)] : 0);
    }

    TensorBuilder b(op);
    auto kernel =
        ScatterKernelOp::create(b, op.getType(), reduction, domain, letters.size() - others.size(),
                                AccessAttr::get(op.getContext(), access, 0), into);
    emit(&kernel.getBody().emplaceBlock(), op.getLoc(), [&](ScalarEmitter &emitter) {
      auto mapOf = [&](StringRef word) {
        return IndexMap::pick(domain.size(), placesIn(letters, word));
      };
      size_t dim = op.getIndexedDim();
      return SmallVector<Value>{emitter.element(op.getUpdates(), mapOf(updates)),
                                emitter.offset(op.getIndices(), mapOf(indices), shapeOf(op)[dim],
                                               strides[dim], /*dropsOutside=*/into != nullptr)};
    });
    return kernel;
  }

  std::pair<Value, AccessAttr> strided(Value tensor, const IndexMap &map) {
    Located found = locate(tensor, map, [&](Value value) { return store(value); });
    return {found.buffer, found.place.toAccess(tensor.getContext())};
  }

  /// The kernel that computes `root`: either `einsum` itself, or elementwise work on it.
  Value matmul(Contraction einsum, Operation *root) {
    // The factors are the result's dimensions, and then the contracted ones. A last one that is
    // dispatched picks the second operand's matrix, and is no part of the domain.
    Value product = einsum.getResult();
    FactorRule rule = *getFactorRule(einsum);
    auto domain = llvm::map_to_vector(rule.factors, [](Factor factor) { return factor.size; });
    auto grouped = dyn_cast<GroupedMatmulOp>(*einsum);
    if (grouped && !grouped.sumsRows())
      domain.pop_back();
    auto mapOf = [&](unsigned index, size_t rank) {
      return IndexMap::pick(
          rank, llvm::map_to_vector(rule.tensors[index],
                                    [](const DimFactors &dim) -> int64_t { return dim.front(); }));
    };
    auto [lhs, lhsAccess] = strided(einsum.getLhs(), mapOf(0, domain.size()));
    IndexMap rhsMap = mapOf(1, rule.factors.size());
    Value weights = lookThroughViews(einsum.getRhs(), rhsMap);
    auto narrow = grouped && grouped.sumsRows() ? nullptr : weights.getDefiningOp<DequantizeOp>();
    auto [rhs, rhsAccess] =
        narrow ? strided(narrow.getCodes(), indexOfCodes(rhsMap)) : strided(weights, rhsMap);
    SmallVector<Value, 2> grouping;
    if (grouped)
      grouping = {store(rowOrders.at(grouped).order), store(rowOrders.at(grouped).bounds)};

    TensorBuilder b(root);
    b.setOrigin(einsum);
    auto kernel = MatmulKernelOp::create(
        b, root->getResult(0).getType(), domain, domain.size() - rankOf(product), lhs, lhsAccess,
        rhs, rhsAccess, grouped ? grouped.getRowLetters().size() : 0, grouping);
    if (Attribute occupancy = einsum->getAttr(kOccupancyAttr))
      kernel->setAttr(kOccupancyAttr, occupancy);

    if (narrow) {
      Block &widening = kernel.getWidening().emplaceBlock();
      Value byte = widening.addArgument(elementOf(rhs), narrow.getLoc());
      emit(&widening, narrow.getLoc(),
           [&](ScalarEmitter &emitter) { return emitter.widen(narrow, byte, rhsMap); });
    }
    Block &epilogue = kernel.getEpilogue().emplaceBlock();
    Value sum = epilogue.addArgument(getAccumulatorType(elementOf(lhs)), einsum.getLoc());
    emit(&epilogue, root->getLoc(), [&](ScalarEmitter &emitter) {
      IndexMap point = IndexMap::identity(rankOf(product));
      emitter.define(product, point, sum);
      return root == einsum ? emitter.element(product, point) : emitter.compute(root, point);
    });
    return kernel;
  }

  /// The partitioner gives the kernel dense operands. Views among them become strides.
  template <typename Kernel>
  void foldViews(Kernel op) {
    auto fold = [&](OpOperand &operand) {
      auto [buffer, access] = strided(operand.get(), IndexMap::identity(rankOf(operand.get())));
      operand.set(buffer);
      return access;
    };
    op.setQueryAccessAttr(fold(op.getQueryMutable()));
    op.setKeyAccessAttr(fold(op.getKeyMutable()));
    op.setValueAccessAttr(fold(op.getValueMutable()));
    if constexpr (std::is_same_v<Kernel, AttentionGradKernelOp>)
      op.setOutputGradAccessAttr(fold(op.getOutputGradMutable()));
  }

  func::FuncOp function;
  DenseMap<Operation *, RowOrder> rowOrders;
  FusionPlan plan;
  DenseMap<Value, Value> stored;
  /// The reshapes of stored tensors, which stay.
  DenseSet<Operation *> aliases;
};

struct Fuse : impl::FuseBase<Fuse> {
  void runOnOperation() override {
    splitUpdatedRows(getOperation());
    Fuser(getOperation()).run();
  }
};

} // namespace
} // namespace mw
