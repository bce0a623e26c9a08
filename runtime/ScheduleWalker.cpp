#include "runtime/ScheduleWalker.h"

#include <algorithm>
#include <cassert>

namespace mw {

void ScheduleWalker::allocateAll(std::span<const size_t> borrowed,
                                 const std::function<std::byte *(int64_t)> &allocate) {
  arena = allocate(allocatedBytes = executable.arenaBytes);
  for (const Executable::Argument &argument : executable.arguments) {
    allocatedBytes += tileBytes(argument);
    arguments.push_back(
        std::ranges::count(borrowed, arguments.size()) ? nullptr : allocate(tileBytes(argument)));
  }
}

std::byte *ScheduleWalker::resolve(const Address &address) const {
  assert(address.strides.size() <= loopIndices.size() && "an address needs a loop around it");
  int64_t offset = address.offset;
  for (size_t loop = 0; loop < address.strides.size(); ++loop)
    offset += address.strides[loop] * loopIndices[loop];
  return (address.argument == Address::kArena ? arena : arguments[address.argument]) + offset;
}

DeviceRecord ScheduleWalker::walk() {
  starts.assign(executable.transfers.size(), 0);
  whileIterations = launches = 0;
  walk(executable.schedule);
  return {.launches = launches, .allocatedBytes = allocatedBytes, .transferCounts = starts};
}

void ScheduleWalker::walk(const Schedule &schedule) {
  for (const Step &each : schedule) {
    if (const auto *start = std::get_if<step::Start>(&each))
      ++starts[start->transfer];
    std::visit(
        [&](const auto &step) {
          if constexpr (requires { this->execute(step); }) {
            this->execute(step);
            finished(each);
          } else if constexpr (requires { this->enter(step, each); }) {
            this->enter(step, each);
          } else {
            this->enter(step);
          }
        },
        each);
  }
}

bool ScheduleWalker::isTrue(const Address &condition) {
  return *view(condition, 1) != std::byte{0};
}

void ScheduleWalker::enter(const step::Loop &loop) {
  loopIndices.push_back(0);
  for (int64_t iteration = 0; iteration < loop.tripCount; ++iteration) {
    loopIndices.back() = loop.reverse ? loop.tripCount - 1 - iteration : iteration;
    walk(loop.body);
  }
  loopIndices.pop_back();
}

void ScheduleWalker::enter(const step::StageLoop &staged, const Step &step) {
  const StageLoop &loop = staged.loop;
  auto [first, end] = loop.indicesAt(executable.mesh.coordinate(id, staged.axis), tick);
  bool isTask = loop.over == StageLoop::Over::MicroBatch && first < end;
  if (isTask)
    finished(step);
  loopIndices.push_back(0);
  for (int64_t index = first; index < end; ++index) {
    loopIndices.back() = loop.isBackward ? first + end - 1 - index : index;
    if (loop.over == StageLoop::Over::Ticks)
      tick = index;
    walk(staged.body);
  }
  loopIndices.pop_back();
  if (isTask)
    finished(step);
}

void ScheduleWalker::enter(const step::While &loop) {
  loopIndices.push_back(0);
  while (isTrue(loop.condition) && interruption.grants(++whileIterations))
    walk(loop.body);
  loopIndices.pop_back();
}

void ScheduleWalker::enter(const step::Branch &branch) {
  walk(isTrue(branch.condition) ? branch.thenBody : branch.elseBody);
}

} // namespace mw
