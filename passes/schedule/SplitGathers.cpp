// Overlaps tensor parallelism's gathers with the matmuls that read the tokens.

#include "ir/DeadCode.h"
#include "ir/Program.h"
#include "machine/Machine.h"
#include "passes/Passes.h"
#include "passes/block/TokenChunk.h"
#include "passes/schedule/GatheredRegion.h"

#include <deque>
#include <numeric>

namespace mw {

#define GEN_PASS_DEF_SPLITGATHERS
#include "passes/Passes.h.inc"

namespace {

/// The same `length` tokens of each device's tile, from `first` on.
class GatheredChunk final : public TokenChunk {
public:
  /// Starts its gather.
  GatheredChunk(GatheredRegion &region, int64_t first, int64_t length)
      : TokenChunk(region.gather, region.devices * length), region(region), first(first),
        length(length) {

    Value own = builder.sliceAlong(region.gather.getInput(), region.dim, first, length);
    arrival = startOnChunk(builder, region.gather, own);
  }

  Value positions() override {
    int64_t skipped = shapeOf(region.gather.getInput())[region.dim] - length;
    Value index = builder.iota(size, 0), device = builder.div(index, static_cast<double>(length));
    return builder.add(builder.add(index, builder.mul(device, static_cast<double>(skipped))),
                       static_cast<double>(first));
  }

  /// Waits for the gather, runs the region, and starts its reduce-scatters.
  void computeBefore(Operation *next) {
    builder.setInsertionPoint(next);
    define(region.gathered, region.dim, WaitOp::create(builder, arrival));
    for (const auto &[op, split] : region.ops) {
      builder.setOrigin(op);
      run(op, split);
    }
    for (auto [wait, dim] : region.scattered) {
      auto start = wait.getFuture().getDefiningOp<StartOp>();
      builder.setOrigin(start);
      sums[wait] = startOnChunk(builder, start, of(start.getInput(), dim));
    }
  }

  /// The future of its local shard of each of the region's reduce-scatters.
  DenseMap<WaitOp, Value> sums;

private:
  GatheredRegion &region;
  int64_t first, length;
  Value arrival;
};

/// Puts the tokens back in their order: by device, and then by chunk.
Value interleave(TensorBuilder &b, std::deque<GatheredChunk> &chunks, Value whole,
                 const GatheredRegion &region) {
  size_t dim = region.dimOf(whole);
  Shape byDevice = chunks.front().shapeOfChunk(whole, dim);
  byDevice[dim] /= region.devices;
  byDevice.insert(byDevice.begin() + static_cast<ptrdiff_t>(dim), region.devices);
  auto parts = llvm::map_to_vector(
      chunks, [&](GatheredChunk &chunk) { return b.reshape(chunk.of(whole, dim), byDevice); });
  return b.reshape(b.join(parts, dim + 1), shapeOf(whole));
}

void erase(GatheredRegion &region) {
  auto eraseWithStart = [](WaitOp wait) {
    Operation *start = wait.getFuture().getDefiningOp();
    wait.erase();
    start->erase();
  };
  llvm::for_each(region.scattered.keys(), eraseWithStart);
  for (Operation *op : llvm::reverse(region.ops.keys()))
    op->erase();
  eraseWithStart(region.gathered);
}

void splitInto(int64_t count, GatheredRegion &region) {
  int64_t length = shapeOf(region.gather.getInput())[region.dim] / count;
  SmallVector<Value> escaping = region.escaping();
  std::deque<GatheredChunk> chunks;
  for (int64_t index = 0; index < count; ++index)
    chunks.emplace_back(region, index * length, length);

  Operation *last = region.ops.back().first;
  for (GatheredChunk &chunk : chunks)
    chunk.computeBefore(last);
  for (Operation *dependent : llvm::reverse(region.dependents))
    dependent->moveAfter(last);

  TensorBuilder b(last);
  for (Value whole : escaping) {
    b.setOriginOf(whole);
    whole.replaceAllUsesWith(interleave(b, chunks, whole, region));
  }
  for (auto [wait, dim] : region.scattered) {
    b.setOrigin(wait);
    auto shards = llvm::map_to_vector(
        chunks, [&](GatheredChunk &chunk) -> Value { return WaitOp::create(b, chunk.sums[wait]); });
    wait.replaceAllUsesWith(b.join(shards, dim));
  }
  erase(region);
}

struct SplitGathers : impl::SplitGathersBase<SplitGathers> {
  Machine machine = Machine::nominal();

  void runOnOperation() override {
    Mesh mesh = getMesh(getOperation());
    SmallVector<StartOp> gathers;
    getOperation().walk([&](StartOp start) {
      if (start.getCollective(mesh).kind == CollectiveKind::AllGather)
        gathers.push_back(start);
    });
    for (StartOp gather : gathers)
      if (std::optional<GatheredRegion> region = findGatheredRegion(gather, mesh))
        if (int64_t count = chooseChunkCount(*region, mesh); count > 1)
          splitInto(count, *region);
    eraseDeadOps(getOperation());
  }

  /// The seconds of the region's einsums, when each is done in so many chunks.
  double multiplying(const GatheredRegion &region, int64_t count, const Mesh &mesh) const {
    auto chunks = static_cast<double>(count);
    double seconds = 0;
    for (const auto &[op, split] : region.ops) {
      if (!isa<EinsumOp>(op))
        continue;
      Work work{Work::Kind::Matmul, getDType(op->getOperand(0).getType()), 2 / chunks, 0};
      for (FactorRule rule = *getFactorRule(op); Factor factor : rule.factors)
        work.flops *= static_cast<double>(factor.size);
      for (auto [tensor, dim] : llvm::zip(getTensors(op), split))
        work.bytes += static_cast<double>(bytesOf(tensor)) / (dim ? chunks : 1);
      seconds += chunks * machine.duration(work, mesh.deviceCount()).seconds;
    }
    return seconds;
  }

  int64_t chooseChunkCount(GatheredRegion &region, const Mesh &mesh) const {
    double joining = 0;
    for (Value whole : region.escaping()) {
      // Joined, a wide tensor would exist whole, where blocks of tokens could have spared it.
      if (typeOf(whole).getNumElements() > typeOf(region.gathered).getNumElements())
        return 1;
      Work copy{Work::Kind::Map, DType::F32, 0, 2 * static_cast<double>(bytesOf(whole))};
      joining += machine.duration(copy, mesh.deviceCount()).seconds;
    }

    Collective gather = region.gather.getCollective(mesh);
    DType dtype = getDType(region.gathered.getType());
    int64_t count = std::gcd(machine.partsToOverlap(sentBytes(mesh, gather, dtype)),
                             shapeOf(region.gather.getInput())[region.dim]);
    double sending = machine.seconds(mesh, gather, dtype);
    double computing = multiplying(region, count, mesh);
    // The slower of the two goes on throughout, and one chunk of the other is exposed.
    double overlapped =
        std::max(sending, computing) + std::min(sending, computing) / static_cast<double>(count);
    return overlapped + joining < sending + multiplying(region, 1, mesh) ? count : 1;
  }
};

} // namespace

std::unique_ptr<Pass> createSplitGathers(const Machine &machine) {
  auto pass = std::make_unique<SplitGathers>();
  pass->machine = machine;
  return pass;
}

} // namespace mw
