#include "passes/schedule/Work.h"

#include "ir/Types.h"
#include "passes/experts/ExpertSharding.h"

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
  // Few rows leave most experts unread.
  if (auto matmul = dyn_cast<MatmulKernelOp>(*op); matmul && matmul.groupsRows()) {
    double rows = occupancyOf(op) * static_cast<double>(typeOf(matmul.getOrder()).getNumElements());
    double unread = std::max(1 - rows / static_cast<double>(matmul.getGroupCount()), 0.0);
    total -= unread * static_cast<double>(bytesOf(matmul.getRhs()));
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
