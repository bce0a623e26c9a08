// Overlaps tensor parallelism's reductions with the matmuls that make their terms.

#include "ir/Phase.h"
#include "ir/Program.h"
#include "ir/TensorBuilder.h"
#include "ir/Types.h"
#include "machine/Machine.h"
#include "passes/Passes.h"

namespace mw {

#define GEN_PASS_DEF_SPLITSUMS
#include "passes/Passes.h.inc"

/// The longest dimension that is not sharded and that divides into so many parts.
static std::optional<size_t> chooseDim(const Collective &collective, int64_t parts) {
  const Shape &shape = collective.from.shape;
  std::optional<size_t> best;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    if (collective.from.sharding.dims[dim].empty() && collective.to.sharding.dims[dim].empty() &&
        shape[dim] % parts == 0 && (!best || shape[dim] > shape[*best]))
      best = dim;
  return best;
}

static bool isHidden(StartOp start, WaitOp wait) {
  return std::any_of(start->getIterator(), wait->getIterator(),
                     [](Operation &op) { return isa<Contraction>(op) || isLoop(&op); });
}

static void split(WaitOp wait, StartOp start, EinsumOp einsum, size_t dim, int64_t parts) {
  Mesh mesh = getMesh(start);
  Collective collective = start.getCollective(mesh);
  int64_t length = collective.to.shape[dim] = collective.from.shape[dim] /= parts;
  Subscripts subscripts = einsum.getSubscripts();
  TensorBuilder b(start);
  auto partOf = [&](Value operand, StringRef letters, int64_t part) {
    size_t own = letters.find(subscripts.result[dim]);
    return own == StringRef::npos ? operand : b.sliceAlong(operand, own, part * length, length);
  };

  SmallVector<Value> futures;
  for (int64_t part = 0; part < parts; ++part) {
    Value left = partOf(einsum.getLhs(), subscripts.lhs, part);
    Value right = partOf(einsum.getRhs(), subscripts.rhs, part);
    Value terms = b.einsum(einsum.getSpec(), left, right, elementOf(einsum));
    futures.push_back(StartOp::create(b, terms, collective, mesh, start.getCause()));
  }
  b.setInsertionPoint(wait);
  wait.replaceAllUsesWith(
      b.join(llvm::map_to_vector(futures,
                                 [&](Value future) -> Value { return WaitOp::create(b, future); }),
             dim));
  wait.erase();
  start.erase();
  einsum.erase();
}

namespace {

struct SplitSums : impl::SplitSumsBase<SplitSums> {
  Machine machine = Machine::nominal();

  void runOnOperation() override {
    Mesh mesh = getMesh(getOperation());
    getOperation().walk([&](WaitOp wait) {
      auto start = wait.getFuture().getDefiningOp<StartOp>();
      auto einsum = start ? start.getInput().getDefiningOp<EinsumOp>() : nullptr;
      // A weight's gradient is not needed soon, so its transfer overlaps other work as it is.
      if (!einsum || !einsum->hasOneUse() || einsum->getBlock() != start->getBlock() ||
          phaseOf(einsum.getOperation()) == Phase::Gradient)
        return;
      Collective collective = start.getCollective(mesh);
      if (collective.from.sharding.partial.empty() || isHidden(start, wait))
        return;
      int64_t parts =
          machine.partsToOverlap(sentBytes(mesh, collective, getDType(einsum.getType())));
      if (std::optional<size_t> dim = parts > 1 ? chooseDim(collective, parts) : std::nullopt)
        split(wait, start, einsum, *dim, parts);
    });
  }
};

} // namespace

std::unique_ptr<Pass> createSplitSums(const Machine &machine) {
  auto pass = std::make_unique<SplitSums>();
  pass->machine = machine;
  return pass;
}

} // namespace mw
