#include "codegen/xla/DeviceFunction.h"

#include "codegen/xla/Ops.h"
#include "ir/Program.h"
#include "support/Error.h"

namespace mw::xla {
namespace {

class FunctionWriter {
public:
  FunctionWriter(Writer &w, Mesh mesh, StringRef platform)
      : w(w), mesh(std::move(mesh)), platform(platform) {}

  Tensors writeBlock(Block &block, const Tensors &arguments) {
    bind(block.getArguments(), arguments);
    for (Operation &op : block.without_terminator())
      bind(op.getResults(), write(&op, lookUp(op.getOperands())));
    return lookUp(block.getTerminator()->getOperands());
  }

private:
  void bind(ValueRange values, const Tensors &written) {
    for (auto [value, tensor] : llvm::zip_equal(values, written))
      tensors[value] = tensor;
  }
  Tensors lookUp(ValueRange values) {
    return llvm::map_to_vector<2>(values, [&](Value each) { return tensors.at(each); });
  }

  Tensors write(Operation *op, const Tensors &x) {
    auto one = [&](Value value) { return tensors.at(value); };
    return llvm::TypeSwitch<Operation *, Tensors>(op)
        .Case([&](ScanOp scan) { return writeScan(scan); })
        .Case([&](WhileOp loop) {
          return w.loop(
              x, [](const Tensors &carries) { return carries.front(); },
              [&](const Tensors &carries) { return writeBlock(*loop.getBody(), carries); });
        })
        .Case([&](IfOp branch) {
          auto regions = llvm::map_to_vector(branch->getRegions(), [&](Region &region) {
            return w.region({}, [&](const Tensors &) { return writeBlock(region.front(), {}); });
          });
          return w.op("if", x, op->getResultTypes(), "", regions);
        })
        .Case([&](BarrierOp) {
          return w.op("optimization_barrier", x, op->getResultTypes(), "", {});
        })
        .Case<AttentionKernelOp, AttentionGradKernelOp>(
            [&](auto kernel) { return writeAttention(w, kernel, one, platform); })
        .Case([&](GroupedMatmulOp grouped) -> Tensors {
          return {writeGroupedMatmul(w, grouped, one)};
        })
        // XLA starts a collective as early as it can by itself.
        .Case([&](StartOp start) -> Tensors {
          return {writeCollective(w, mesh, start.getCollective(mesh), x[0])};
        })
        .Case<WaitOp, CopyOp>([&](auto) { return x; })
        .Default([&](Operation *) -> Tensors {
          Tensor result =
              op->getNumResults() == 1 ? writePlain(op, x, typeOf(op->getResult(0))) : Tensor();
          if (!result)
            throw InputError(formatLocation(op->getLoc()) + ": --target xla cannot write " +
                             op->getName().getStringRef().str());
          return {w.convert(result, elementOf(op->getResult(0)))};
        });
  }

  /// The result may hold another type than the op's.
  Tensor writePlain(Operation *op, const Tensors &x, RankedTensorType type) {
    Dims shape = type.getShape();
    return llvm::TypeSwitch<Operation *, Tensor>(op)
        .Case([&](DeviceIdOp) { return w.deviceNumber(); })
        .Case([&](IotaOp iota) {
          return w.iota(shape, iota.getDim(),
                        type.getElementType().isInteger(64) ? type.getElementType() : Type());
        })
        .Case([&](BroadcastOp each) { return w.broadcast(x[0], shape, each.getDims()); })
        .Case([&](TransposeOp each) { return w.transpose(x[0], each.getPermutation()); })
        .Case([&](ReshapeOp) { return w.reshape(x[0], shape); })
        .Case([&](ReverseOp each) {
          return w.op("reverse", x, type, "dimensions = " + arrayOf(each.getDims()));
        })
        .Case([&](SliceOp each) { return w.slice(x[0], each.getOffsets(), shape); })
        .Case([&](PadOp each) {
          return w.pad(
              x[0], each.getOffsets(), shape,
              w.constant(DenseElementsAttr::get(type.clone(Dims()), Attribute(each.getFill()))));
        })
        .Case([&](EinsumOp each) { return w.einsum(each.getSpec(), x[0], x[1]); })
        .Case([&](ReduceOp each) {
          return w.reduce(toCombiner(each.getReduction()), x[0], each.getDims());
        })
        .Case([&](CumsumOp each) { return writeCumsum(each, x[0]); })
        .Case([&](GatherOp each) { return writeGather(w, each.getSpec(), x[0], x[1]); })
        .Case([&](ScatterOp each) {
          Combiner how = toCombiner(each.getReduction());
          Type wide = getAccumulatorType(type.getElementType());
          Tensor indices =
              w.clamp(w.convert(x[1], w.types.getI64Type()), 0, shape[each.getIndexedDim()] - 1);
          return writeScatter(w, each.getSpec(), how, w.broadcast(w.identity(how, wide), shape),
                              w.convert(x[0], wide), indices);
        })
        .Case([&](UpdateOp each) {
          return writeScatter(w, each.getSpec(), std::nullopt, x[2], x[0], x[1]);
        })
        .Case([&](SortKernelOp) {
          return w.slice(writeSort(w, x[0])[1], Shape(shape.size()), shape);
        })
        .Default([&](Operation *) {
          return isa<arith::ArithDialect, math::MathDialect>(op->getDialect())
                     ? writeElementwise(w, op, x)
                     : Tensor();
        });
  }

  /// A window as long as the dimension, which XLA rewrites to a tree of short ones.
  Tensor writeCumsum(CumsumOp op, const Tensor &x) {
    Tensor terms = w.convert(x, getAccumulatorType(x.element())), zero = w.like(terms, 0);
    int64_t dim = op.getDimAttr().getInt(), size = x.shape()[dim];
    Shape padding = withSize(Shape(2 * x.rank()), 2 * dim + (op.getReverse() ? 1 : 0), size - 1);
    auto table = DenseElementsAttr::get(RankedTensorType::get({x.rank(), 2}, w.types.getI64Type()),
                                        ArrayRef(padding));
    std::string window = llvm::formatv("window_dimensions = {0}, padding = {1}",
                                       arrayOf(withSize(Shape(x.rank(), 1), dim, size)), table);
    return w
        .op("reduce_window", {terms, zero}, terms.type, window,
            w.combiner(Combiner::Sum, terms.element()))
        .front();
  }

  Tensors writeScan(ScanOp scan) {
    Tensors inits = lookUp(scan.getInits());
    for (Value stack : scan.getStacks())
      inits.push_back(w.constant(shapeOf(stack), elementOf(stack), 0));
    return w.repeat(scan.getTripCount(), inits, [&](const Tensor &counter, const Tensors &carries) {
      Tensor index = scan.getReverse() ? w.sub(w.index(scan.getTripCount() - 1), counter) : counter;
      Tensors arguments(ArrayRef(carries).take_front(scan.getNumCarries()));
      for (const Tensor &stack : lookUp(scan.getSliced()))
        arguments.push_back(
            w.reshape(w.dynamicSlice(stack, 0, index, 1), stack.shape().drop_front()));
      Tensors next = writeBlock(*scan.getBody(), arguments);
      for (auto [part, stack] : llvm::drop_begin(llvm::zip(next, carries), scan.getNumCarries()))
        part = w.dynamicUpdate(stack, w.reshape(part, withSize(stack.shape(), 0, 1)), 0, index);
      return next;
    });
  }

  Writer &w;
  Mesh mesh;
  StringRef platform;
  DenseMap<Value, Tensor> tensors;
};

} // namespace

void defineDeviceFunction(Writer &w, StringRef name, func::FuncOp program, StringRef platform) {
  FunctionWriter writer(w, getMesh(program), platform);
  w.define(name, program.getArgumentTypes(), "",
           [&](const Tensors &arguments) { return writer.writeBlock(program.front(), arguments); });
}

} // namespace mw::xla
