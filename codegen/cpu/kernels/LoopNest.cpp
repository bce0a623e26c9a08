// Chooses the axis along which a kernel is vectorised.
#include "codegen/cpu/kernels/LoopNest.h"

#include "codegen/cpu/emit/RegionEvaluator.h"

namespace mw::cpu {

/// Rows shorter than this leave so many lanes idle that gathering across rows is quicker, provided
/// that the kernel is large enough to repay the longer code.
static constexpr int64_t kShortestRow = 4, kFewestPointsToGather = 1024;

LoopNest::LoopNest(ArrayRef<int64_t> domain, ArrayRef<ArrayRef<int64_t>> accesses, size_t begin,
                   size_t end, int lanes, int64_t limit) {
  bool mayGather = LoopAxis::range(domain, begin, end).size() >= kFewestPointsToGather;

  size_t split = end;
  for (; split > begin; --split) {
    LoopAxis longer = LoopAxis::range(domain, split - 1, end);
    bool even = llvm::all_of(accesses, [&](auto strides) { return longer.stride(strides); });
    if (!even && !(mayGather && inner.size() < kShortestRow))
      break;
    inner = longer;
  }
  outer = LoopAxis::range(domain, begin, split);
  chunkLength = evenChunk(inner.size(), limit, lanes);
}

std::pair<Point, Span> LoopNest::chunk(const Point &base, Expr index) const {
  Digits digits(index);
  Span span = Span::chunk(inner, chunkLength, digits.take(ceilDiv(inner.size(), chunkLength)));
  return {base.with(outer, digits.rest()), span};
}

double LoopNest::pointCost(Region &body, int lanes) const {
  double vectorCost = 4;
  for (Operation &step : body.getOps())
    vectorCost += isa<math::MathDialect>(step.getDialect()) ? 16 : 1;
  for (ArrayRef<int64_t> strides : stridesIn(body)) {
    std::optional<int64_t> step = inner.laneStride(strides, lanes);
    vectorCost += step && std::abs(*step) <= 1 ? 2 : 2 * lanes;
  }
  return vectorCost / static_cast<double>(std::min<int64_t>(inner.size(), lanes));
}

int64_t LoopNest::chunkCost(Region &body, int lanes) const {
  auto points = static_cast<double>(std::min(chunkLength, inner.size()));
  return std::llround(pointCost(body, lanes) * points);
}

} // namespace mw::cpu
