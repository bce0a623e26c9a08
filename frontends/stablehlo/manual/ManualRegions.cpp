#include "frontends/stablehlo/manual/ManualRegions.h"

#include "frontends/stablehlo/Messages.h"
#include "frontends/stablehlo/manual/DeviceDims.h"
#include "ir/Letters.h"
#include "ir/OpProperties.h"
#include "ir/Program.h"

namespace mw::stablehlo {
namespace {

/// Gives the ops of a region their device dimensions, in place.
class Vectoriser {
public:
  Vectoriser(Operation *region, const Mesh &mesh)
      : region(region), mesh(mesh), b(region),
        dims(mesh, axesOf(region->getAttrOfType<ShardingAttr>(kManualAxes).on(mesh).dims.front())) {
  }

  void run() {
    auto shardingAt = [&](StringRef list, size_t index) {
      return cast<ShardingAttr>(region->getAttrOfType<ArrayAttr>(list)[index]).on(mesh);
    };
    Block &body = region->getRegion(0).front();
    for (auto [index, argument, operand] :
         llvm::enumerate(body.getArguments(), region->getOperands())) {
      Value parts = dims.enter(b, operand, shardingAt(kManualInputs, index));
      if (shapeOf(parts).drop_front(dims.count()) != shapeOf(argument))
        refuseAt(b.getLoc(), "a shard_map's body does not take the local shards of its operands");
      argument.replaceAllUsesWith(parts);
    }
    visit(body);

    b.setInsertionPoint(region);
    b.setLoc(region->getLoc());
    Operation *yield = body.getTerminator();
    region->getBlock()->getOperations().splice(region->getIterator(), body.getOperations(),
                                               body.begin(), yield->getIterator());
    for (auto [index, result, parts] :
         llvm::enumerate(region->getResults(), yield->getOperands())) {
      Value whole = dims.leave(b, parts, shardingAt(kManualOutputs, index));
      if (whole.getType() != result.getType())
        refuseAt(b.getLoc(), "a shard_map's body does not give the local shards of its results");
      result.replaceAllUsesWith(whole);
    }
    region->erase();
  }

private:
  void visit(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
      b.setInsertionPoint(&op);
      b.setLoc(op.getLoc());
      llvm::TypeSwitch<Operation *>(&op)
          .Case<ScanOp, WhileOp, IfOp>([&](auto each) { visitRegions(each); })
          .Default([&](Operation *each) {
            each->isRegistered() ? visitPlain(each) : visitCollective(each);
          });
    }
  }

  Shape uniform() const { return Shape(dims.count(), 1); }
  bool isUniform(Value tensor) const { return dims.of(tensor) == uniform(); }

  Shape unionOf(ValueRange tensors) const {
    Shape sizes = uniform();
    for (Value tensor : tensors)
      for (auto [size, own] : llvm::zip(sizes, shapeOf(tensor)))
        size = std::max(size, own);
    return sizes;
  }

  static void addDims(Value value, Shape sizes, size_t at = 0) {
    Shape shape = shapeOf(value).vec();
    shape.insert(shape.begin() + static_cast<int64_t>(at), sizes.begin(), sizes.end());
    value.setType(typeOf(value).clone(shape));
  }

  void spreadOperands(Operation *op, const Shape &sizes) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(op);
    for (OpOperand &operand : op->getOpOperands())
      operand.set(dims.spread(b, operand.get(), sizes));
  }

  /// Has the later users of `value` take what `change` makes of it.
  void adapt(Value value, function_ref<Value(Value)> change) {
    auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
    b.setInsertionPointAfterValue(value);
    Value changed = change(value);
    for (OpOperand *use : uses)
      use->set(changed);
  }

  void visitCollective(Operation *op) {
    Value result;
    if (op->getName().getStringRef() != kPartitionId) {
      result = dims.communicate(b, op);
    } else {
      result = dims.deviceNumbers(b);
      // An outer region adds what its own axes decide.
      for (Operation *outer = region->getParentOp(); outer; outer = outer->getParentOp())
        if (outer->getName().getStringRef() == kManualRegion) {
          result = b.add(result,
                         b.broadcast(OpBuilder(region).clone(*op)->getResult(0), dims.all(), {}));
          break;
        }
    }
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  }

  /// Letters for the device dimensions that `spec` does not use.
  std::string freeLetters(StringRef spec) const {
    std::string letters;
    for (char letter : StringRef("ZYXWVUTSRQPONMLKJIHGFEDCBAzyxwvutsrqponmlkjihgfedcba"))
      if (std::ssize(letters) < dims.count() && !spec.contains(letter))
        letters += letter;
    return letters;
  }

  /// Moves the dimensions that an attribute lists, and with `keepsFirst` lists the device
  /// dimensions before them.
  DenseI64ArrayAttr shifted(ArrayRef<int64_t> list, bool keepsFirst) {
    auto all = llvm::to_vector(llvm::seq(keepsFirst ? dims.count() : 0));
    for (int64_t dim : list)
      all.push_back(dim + dims.count());
    return b.getDenseI64ArrayAttr(all);
  }

  void visitPlain(Operation *op) {
    if (op->getNumRegions() > 0 || isa<GroupedMatmulOp>(op))
      refuseAt(op->getLoc(), op->getName().getStringRef() + " is not supported inside a shard_map");
    Shape sizes = unionOf(op->getOperands());
    spreadOperands(op, sizes);
    for (Value result : op->getResults()) {
      addDims(result, sizes);
      if (!isSupportedTensor(result.getType()))
        refuseAt(op->getLoc(), "with a dimension for each manual axis, a tensor has over 16 "
                               "dimensions or 2^48 elements");
    }
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](arith::ConstantOp each) {
          each.setValueAttr(cast<DenseElementsAttr>(each.getValue()).reshape(typeOf(each)));
        })
        .Case<EinsumOp, GatherOp, ScatterOp, UpdateOp>([&](auto each) {
          auto [lhs, rhs, result] = Subscripts(each.getSpec());
          std::string first = freeLetters(each.getSpec());
          each.setSpec(spell(first + lhs.str(), first + rhs.str(), first + result.str()));
        })
        .Case<IotaOp, ConcatOp, CumsumOp, SoftmaxOp, SortOp, TopKOp, RollOp>(
            [&](auto each) { each.setDim(each.getDim() + dims.count()); })
        .Case<ReduceOp, ReverseOp>(
            [&](auto each) { each.setDimsAttr(shifted(each.getDims(), false)); })
        .Case([&](BroadcastOp each) { each.setDimsAttr(shifted(each.getDims(), true)); })
        .Case([&](TransposeOp each) {
          each.setPermutationAttr(shifted(each.getPermutation(), true));
        })
        .Case<SliceOp, PadOp>([&](auto each) {
          Shape offsets(dims.count());
          llvm::append_range(offsets, each.getOffsets());
          each.setOffsets(offsets);
        })
        .Case([&](ConstrainOp each) { visitConstraint(each, sizes); });
  }

  void visitConstraint(ConstrainOp op, const Shape &sizes) {
    // Logical names would ask for the manual axes again.
    if (!op.getShardingAttr()) {
      op.replaceAllUsesWith(op.getInput());
      return op.erase();
    }
    op.setShardingAttr(ShardingAttr::get(
        op.getContext(), dims.prefixed(op.getShardingAttr().on(mesh), sizes), mesh));
    if (auto open = op->getAttrOfType<DenseI64ArrayAttr>(kOpenAttr))
      op->setAttr(kOpenAttr, shifted(open, false));
  }

  /// Moves a stack's first dimension before its device dimensions, or back.
  Value moveIterations(Value stack, bool toFront) {
    SmallVector<int64_t> order = allDimsOf(stack);
    std::rotate(order.begin(), order.begin() + (toFront ? dims.count() : 1),
                order.begin() + dims.count() + 1);
    return b.transpose(stack, order);
  }

  /// Carries are taken to differ on all devices.
  void visitRegions(ScanOp scan) {
    for (auto [init, carry] : llvm::zip(scan.getInitsMutable(), scan.getCarries())) {
      init.set(dims.spread(b, init.get(), dims.all()));
      carry.setType(init.get().getType());
    }
    for (auto [stack, slice] : llvm::zip(scan.getSlicedMutable(), scan.getSlices())) {
      addDims(slice, dims.of(stack.get()));
      stack.set(moveIterations(stack.get(), /*toFront=*/true));
    }
    visit(*scan.getBody());
    spreadOperands(scan.getYield(), dims.all());
    for (Value result : scan.getResults().take_front(scan.getNumCarries()))
      addDims(result, dims.all());
    for (Value stack : scan.getStacks()) {
      addDims(stack, dims.all(), 1);
      adapt(stack, [&](Value made) { return moveIterations(made, /*toFront=*/false); });
    }
  }

  Value onAnyDevice(Value condition) {
    return b.reduce(Reduction::Max, condition, llvm::to_vector(llvm::seq(dims.count())));
  }

  Value selectByDevice(Value condition, Value ifTrue, Value ifFalse) {
    ifTrue = dims.spread(b, ifTrue, dims.all());
    ifFalse = dims.spread(b, ifFalse, dims.all());
    condition = b.broadcast(dims.spread(b, condition, dims.all()), shapeOf(ifTrue),
                            llvm::to_vector(llvm::seq(dims.count())));
    return b.select(condition, ifTrue, ifFalse);
  }

  /// It runs while any device would go on, and the others keep their carries.
  void visitRegions(WhileOp old) {
    spreadOperands(old, dims.all());
    SmallVector<Value> inits{onAnyDevice(old.getInits().front())};
    llvm::append_range(inits, old.getInits());
    auto loop = WhileOp::create(b, inits);
    Block::BlockArgListType carries = loop.getCarries().drop_front();
    Block &body = *loop.getBody();
    body.getOperations().splice(body.end(), old.getBody()->getOperations());
    for (auto [argument, carry] : llvm::zip(old.getCarries(), carries))
      argument.replaceAllUsesWith(carry);
    visit(body);

    Operation *yield = body.getTerminator();
    b.setInsertionPoint(yield);
    for (auto [next, carry] : llvm::zip(yield->getOpOperands(), carries))
      next.set(selectByDevice(carries.front(), next.get(), carry));
    yield->insertOperands(0, onAnyDevice(yield->getOperand(0)));
    old.replaceAllUsesWith(loop.getResults().drop_front());
    old.erase();
  }

  /// Where devices may disagree, both branches run.
  void visitRegions(IfOp branch) {
    Value condition = branch->getOperand(0);
    for (Region &each : branch->getRegions())
      visit(each.front());
    b.setInsertionPoint(branch);
    std::array yields{branch.getThenRegion().front().getTerminator(),
                      branch.getElseRegion().front().getTerminator()};
    if (isUniform(condition)) {
      branch->setOperand(0, b.reshape(condition, {}));
      for (Operation *yield : yields)
        spreadOperands(yield, dims.all());
      for (Value result : branch.getResults())
        addDims(result, dims.all());
      return;
    }
    for (Operation *yield : yields)
      branch->getBlock()->getOperations().splice(branch->getIterator(),
                                                 yield->getBlock()->getOperations(),
                                                 yield->getBlock()->begin(), yield->getIterator());
    for (auto [result, ifTrue, ifFalse] :
         llvm::zip(branch.getResults(), yields[0]->getOperands(), yields[1]->getOperands()))
      result.replaceAllUsesWith(selectByDevice(condition, ifTrue, ifFalse));
    branch.erase();
  }

  Operation *region;
  const Mesh &mesh;
  TensorBuilder b;
  DeviceDims dims;
};

} // namespace

void dissolveManualRegions(func::FuncOp function, const Mesh &mesh) {
  SmallVector<Operation *> regions;
  function.walk([&](Operation *op) {
    if (op->getName().getStringRef() == kManualRegion)
      regions.push_back(op);
  });
  for (Operation *region : regions)
    Vectoriser(region, mesh).run();
  function.walk([](Operation *op) {
    if (!op->isRegistered())
      refuseAt(op->getLoc(), op->getName().getStringRef() + " can only stand inside a shard_map");
  });
}

} // namespace mw::stablehlo
