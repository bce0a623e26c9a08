// Lets small collectives share a launch of NCCL with their neighbours.

#include "ir/Program.h"
#include "ir/Types.h"
#include "passes/Passes.h"
#include "sharding/CollectiveAlgorithm.h"

#include <list>

namespace mw {

#define GEN_PASS_DEF_GROUPCOLLECTIVES
#include "passes/Passes.h.inc"

namespace {

/// A collective whose whole tile is no larger takes little more than its latency. The limit is on
/// the whole tile so that the groups do not depend on the number of devices.
constexpr int64_t kSmallCollectiveBytes = 1 << 20;
/// The results of a group are all in memory at once.
constexpr size_t kMostInGroup = 16;

/// Starts that follow each other directly. Only the last may be large.
struct StartGroup {
  SmallVector<StartOp> starts;
  /// Of the last.
  Collective collective;
  CollectiveAlgorithm algorithm;
  bool isSmall;

  /// The first op that needs any of the results.
  Operation *firstWait() {
    Operation *first = starts.front()->getBlock()->getTerminator();
    for (StartOp start : starts)
      for (Operation *user : start->getUsers())
        if (Operation *outer = first->getBlock()->findAncestorOpInBlock(*user);
            outer->isBeforeInBlock(first))
          first = outer;
    return first;
  }

  bool hasInputsAt(Operation *place) {
    return llvm::all_of(starts, [&](StartOp start) {
      Operation *producer = start.getInput().getDefiningOp();
      return !producer || producer->getBlock() != place->getBlock() ||
             producer->isBeforeInBlock(place);
    });
  }

  bool hasRoomFor(const StartGroup &small) const {
    return starts.size() + small.starts.size() <= kMostInGroup &&
           canGroup(small.algorithm, small.collective, algorithm, collective);
  }

  void absorb(StartGroup &small) {
    for (StartOp start : small.starts) {
      start->moveBefore(starts.front());
      start->setAttr(kGroupsWithNextAttr, UnitAttr::get(start.getContext()));
    }
    starts.insert(starts.begin(), small.starts.begin(), small.starts.end());
  }
};

/// A group ends as a whole, so a kernel that needs only `small` would have to wait for `large` too.
bool wouldHoldUpKernel(StartGroup &small, StartGroup &large) {
  Operation *from = small.firstWait(), *to = large.firstWait();
  return from->isBeforeInBlock(to) &&
         std::any_of(from->getIterator(), to->getIterator(), [](Operation &op) {
           return isa<KernelOpInterface>(op) || isControlFlow(&op);
         });
}

/// `groups` are in their order, with no control flow among them. Transfers run in order, so joining
/// an earlier group delays nothing.
void mergeGroups(std::list<StartGroup> groups) {
  for (auto small = groups.begin(); small != groups.end();) {
    auto findPartner = [&]() -> StartGroup * {
      for (auto earlier = std::make_reverse_iterator(small);
           earlier != groups.rend() && small->hasInputsAt(earlier->starts.front()); ++earlier)
        if (earlier->hasRoomFor(*small))
          return &*earlier;
      Operation *wait = small->firstWait();
      for (auto later = std::next(small);
           later != groups.end() && later->starts.back()->isBeforeInBlock(wait); ++later)
        if (later->hasRoomFor(*small) && (later->isSmall || !wouldHoldUpKernel(*small, *later)))
          return &*later;
      return nullptr;
    };
    if (StartGroup *partner = small->isSmall ? findPartner() : nullptr) {
      partner->absorb(*small);
      small = groups.erase(small);
    } else {
      ++small;
    }
  }
}

struct GroupCollectives : impl::GroupCollectivesBase<GroupCollectives> {
  using GroupCollectivesBase::GroupCollectivesBase;

  void runOnOperation() override {
    Mesh mesh = getMesh(getOperation());
    CollectiveMode mode = ordered ? CollectiveMode::Ordered : CollectiveMode::Native;
    std::vector<std::list<StartGroup>> stretches;
    getOperation().walk([&](Block *block) {
      bool isOpen = false;
      for (Operation &op : *block) {
        isOpen &= !isControlFlow(&op);
        auto start = dyn_cast<StartOp>(op);
        if (!start)
          continue;
        if (!std::exchange(isOpen, true))
          stretches.emplace_back();
        Collective collective = start.getCollective(mesh);
        DType dtype = getDType(start.getInput().getType());
        stretches.back().push_back({{start},
                                    collective,
                                    chooseAlgorithm(collective, dtype, mode),
                                    largerTileBytes(collective, dtype) <= kSmallCollectiveBytes});
      }
    });
    for (std::list<StartGroup> &groups : stretches)
      mergeGroups(std::move(groups));
  }
};

} // namespace
} // namespace mw
