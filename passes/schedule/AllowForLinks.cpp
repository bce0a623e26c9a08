// Gives each collective as much time as its bytes need on a machine's links.

#include "ir/Phase.h"
#include "ir/Program.h"
#include "ir/Types.h"
#include "passes/Passes.h"
#include "passes/schedule/Work.h"

namespace mw {

#define GEN_PASS_DEF_ALLOWFORLINKS
#include "passes/Passes.h.inc"

/// Each long kernel that a start or a wait passes can keep one more buffer in memory.
constexpr int kMostKernelsPassed = 3, kMostPassedBoldly = 16;
/// The part of a block's time that more buffers in memory must save.
constexpr double kLeastGain = 0.03;

/// A mask is taken to hide half of the scores.
template <typename Attention>
static double attentionFlops(Attention op) {
  ArrayRef<int64_t> sizes = op.getSizes();
  auto flops = static_cast<double>(2 * llvm::sum_of(sizes.take_back(2)));
  for (int64_t size : sizes.drop_back(2))
    flops *= static_cast<double>(size);
  return op.getMask().empty() ? flops : flops / 2;
}

static double roughFlops(Operation *kernel) {
  return llvm::TypeSwitch<Operation *, double>(kernel)
      .Case([](MatmulKernelOp op) { return static_cast<double>(op.getFlops()); })
      .Case([](AttentionKernelOp op) { return attentionFlops(op); })
      .Case([](AttentionGradKernelOp op) { return 2.5 * attentionFlops(op); })
      .Default(0.0);
}

/// Whether it sends what the block was given, and did not compute.
static bool isGatheredWeight(StartOp start) {
  return isa<BlockArgument>(start.getInput()) && !isCarry(start.getInput());
}

static bool isGroupedWithNext(Operation *op) { return op && op->hasAttr(kGroupsWithNextAttr); }

/// The first start of a weight's gradient that is shortly before `place`, or else `place`. What is
/// queued after such a start waits for all its bytes.
static Operation *beforeGradients(Operation *place) {
  Operation *op = place->getPrevNode();
  for (int passed = 0; op && !isControlFlow(op) && passed < kMostKernelsPassed;
       op = op->getPrevNode()) {
    auto start = dyn_cast<StartOp>(op);
    if (start && isGatheredWeight(start))
      break;
    place = start && phaseOf(op) == Phase::Gradient ? op : place;
    passed += isLong(op) ? 1 : 0;
  }
  return place;
}

namespace {

/// One block's kernels and collectives, with a clock for the cores and one for the links. A loop in
/// it counts as an op of no length.
class Timeline {
public:
  /// If it `isBold`, weights are gathered earlier than activations' collectives that come before
  /// them, and weights' gradients stay in flight for as long as they need.
  Timeline(Block &block, const Machine &machine, const Mesh &mesh, bool isBold)
      : block(block), machine(machine), mesh(mesh), isBold(isBold) {}

  /// The time of the kernels alone, and with their waits.
  std::pair<double, double> measure() const {
    DenseMap<Value, double> arrivals;
    double busy = 0, now = 0, linksFree = 0;
    for (Operation &op : block) {
      double seconds = computing(&op);
      busy += seconds;
      now += seconds;
      if (auto start = dyn_cast<StartOp>(op))
        arrivals[start] = linksFree = std::max(linksFree, now) + sending(start);
      else if (auto wait = dyn_cast<WaitOp>(op))
        now = std::max(now, arrivals.lookup(wait.getFuture()));
    }
    return {busy, now};
  }

  /// Transfers queue, so each must be over in time both for its wait and for the next to begin.
  void startEarlier() {
    DenseMap<Operation *, double> reached;
    double now = 0;
    for (Operation &op : block)
      reached[&op] = std::exchange(now, now + computing(&op));

    SmallVector<std::pair<StartOp, double>> deadlines;
    for (StartOp start : llvm::reverse(block.getOps<StartOp>())) {
      for (Operation *user : start->getUsers())
        now = std::min(now, reached.lookup(block.findAncestorOpInBlock(*user)));
      now -= sending(start);
      deadlines.emplace_back(start, now);
    }

    for (auto [start, deadline] : llvm::reverse(deadlines)) {
      Operation *place = start, *producer = start.getInput().getDefiningOp();
      bool overtakes = isBold && isGatheredWeight(start) && !isGroupedWithNext(start) &&
                       !isGroupedWithNext(start->getPrevNode());
      for (int passed = 0; reached[place] > deadline &&
                           passed < (overtakes ? kMostPassedBoldly : kMostKernelsPassed);) {
        Operation *before = place->getPrevNode();
        if (!before || before == producer || isControlFlow(before))
          break;
        if (auto other = dyn_cast<StartOp>(before);
            other && (!overtakes || isGatheredWeight(other)))
          break;
        passed += isLong(before) ? 1 : 0;
        place = before;
      }
      place = overtakes ? beforeGradients(place) : place;
      while (place != start && isGroupedWithNext(place->getPrevNode()))
        place = place->getNextNode();
      if (place != start)
        start->moveBefore(place);
    }
  }

  /// Puts off each wait that would hold the kernels up, as far as its first use.
  void waitLater() {
    DenseMap<Value, double> arrivals;
    double now = 0, linksFree = 0;
    for (Operation *op = &block.front(), *next; op; op = next) {
      next = op->getNextNode();
      now += computing(op);
      if (auto start = dyn_cast<StartOp>(op))
        arrivals[start] = linksFree = std::max(linksFree, now) + sending(start);
      else if (auto wait = dyn_cast<WaitOp>(op))
        if (double arrival = arrivals.lookup(wait.getFuture());
            !putOff.insert(wait).second || !sink(wait, arrival - now))
          now = std::max(now, arrival);
    }
  }

private:
  double computing(Operation *op) const {
    auto kernel = dyn_cast<KernelOpInterface>(op);
    return kernel ? machine.duration(workOf(kernel, roughFlops(op)), mesh.deviceCount()).seconds
                  : 0;
  }

  double sending(StartOp start) const {
    return machine.seconds(mesh, start.getCollective(mesh), getDType(start.getInput().getType()));
  }

  /// Moves `wait` down past kernels of about so many seconds, and says whether it could move.
  bool sink(WaitOp wait, double seconds) const {
    DenseSet<Operation *> users{block.getTerminator()};
    for (Operation *user : wait->getUsers())
      users.insert(block.findAncestorOpInBlock(*user));
    Operation *place = wait;
    int most = isBold && phaseOf(wait.getOperation()) == Phase::Gradient ? kMostPassedBoldly
                                                                         : kMostKernelsPassed;
    for (int passed = 0; seconds > 0 && passed < most;) {
      Operation *after = place->getNextNode();
      if (users.contains(after) || isControlFlow(after))
        break;
      passed += isLong(after) ? 1 : 0;
      seconds -= computing(after);
      place = after;
    }
    if (place != wait)
      wait->moveAfter(place);
    return place != wait;
  }

  Block &block;
  const Machine &machine;
  const Mesh &mesh;
  bool isBold;
  DenseSet<Operation *> putOff;
};

struct AllowForLinks : impl::AllowForLinksBase<AllowForLinks> {
  Machine machine = Machine::nominal();

  void runOnOperation() override {
    Mesh mesh = getMesh(getOperation());
    SmallVector<Block *> blocks{&getOperation().front()};
    getOperation().walk([&](DataFlowOpInterface op) {
      for (Region &region : op->getRegions())
        blocks.push_back(&region.front());
    });
    for (Block *block : blocks) {
      auto [busy, cautious] = arrange(*block, mesh, /*isBold=*/false);
      if (busy >= (1 - kLeastGain) * cautious)
        continue;
      auto order = llvm::to_vector(llvm::make_pointer_range(*block));
      if (arrange(*block, mesh, /*isBold=*/true).second >= (1 - kLeastGain) * cautious)
        for (Operation *op : order)
          op->moveBefore(block, block->end());
    }
  }

  std::pair<double, double> arrange(Block &block, const Mesh &mesh, bool isBold) const {
    Timeline timeline(block, machine, mesh, isBold);
    timeline.startEarlier();
    timeline.waitLater();
    return timeline.measure();
  }
};

} // namespace

std::unique_ptr<Pass> createAllowForLinks(const Machine &machine) {
  auto pass = std::make_unique<AllowForLinks>();
  pass->machine = machine;
  return pass;
}

} // namespace mw
