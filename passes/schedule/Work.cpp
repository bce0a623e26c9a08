#include "passes/schedule/Work.h"

#include "ir/Types.h"

namespace mw {

/// A kernel reads no more elements of a tensor than it has points, which matters for a lookup.
double bytesTouched(KernelOpInterface op) {
  double total = 0;
  if (auto group = dyn_cast<KernelGroupOp>(*op)) {
    for (KernelOpInterface kernel : group.getKernels())
      total += bytesTouched(kernel);
    return total;
  }
  int64_t points = INT64_MAX;
  if (auto map = dyn_cast<MapKernelOp>(*op))
    points = elementCount(map.getDomain());
  else if (auto scatter = dyn_cast<ScatterKernelOp>(*op); scatter && scatter.getInto())
    points = elementCount(scatter.getDomain());
  for (Value buffer : op.getBuffers()) {
    int64_t elements = std::min(typeOf(buffer).getNumElements(), points);
    total += static_cast<double>(elements * byteWidth(getDType(buffer.getType())));
  }
  return total;
}

static Work::Kind kindOf(Operation *kernel) {
  if (isa<AttentionKernelOp, AttentionGradKernelOp>(kernel))
    return Work::Kind::Attention;
  return isa<MatmulKernelOp>(kernel) ? Work::Kind::Matmul : Work::Kind::Map;
}

Work workOf(KernelOpInterface op, double flops) {
  // A group is priced as its matmuls are, if it has any.
  Operation *main = op;
  op->walk([&](MatmulKernelOp matmul) { main = matmul; });
  Work::Kind kind = kindOf(main);
  DType dtype = kind == Work::Kind::Map ? DType::F32 : getDType(main->getOperand(0).getType());
  return {kind, dtype, flops, bytesTouched(op)};
}

} // namespace mw
