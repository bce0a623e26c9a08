#include "passes/schedule/Work.h"

#include "ir/Types.h"

namespace mw {

/// A kernel reads no more elements of a tensor than it has points, which matters for a lookup.
static double bytesTouched(KernelOpInterface op) {
  int64_t points = INT64_MAX;
  if (auto map = dyn_cast<MapKernelOp>(*op))
    points = elementCount(map.getDomain());
  else if (auto scatter = dyn_cast<ScatterKernelOp>(*op); scatter && scatter.getInto())
    points = elementCount(scatter.getDomain());
  double total = 0;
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
  Work::Kind kind = kindOf(op);
  DType dtype = kind == Work::Kind::Map ? DType::F32 : getDType(op->getOperand(0).getType());
  return {kind, dtype, flops, bytesTouched(op)};
}

} // namespace mw
