#include "runtime/cuda/LocalDevices.h"

#include "support/Error.h"
#include "support/Shape.h"

#include <algorithm>

namespace mw::cuda {

void LocalDevices::meet() {
  std::unique_lock lock(mutex);
  int64_t complete = roundUp(++arrivals, count);
  if (arrivals == complete)
    changed.notify_all();
  waitUntil(lock, [&] { return arrivals >= complete; });
}

void LocalDevices::waitUntil(std::unique_lock<std::mutex> &lock,
                             const std::function<bool()> &holds) {
  changed.wait(lock, [&] { return holds() || firstError; });
  if (firstError)
    throw RunError(*firstError);
}

void LocalDevices::releaseWholeGroups() {
  if (std::ssize(waiters) + finished < count)
    return;
  for (auto &[device, waiter] : waiters) {
    waiter.isReleased = std::ranges::all_of(waiter.group, [&](int64_t member) {
      return waiters.contains(member) && waiters[member].transfer == waiter.transfer;
    });
    launching += waiter.isReleased ? 1 : 0;
  }
  // The collectives do not match. All are launched, so that NCCL or the watchdog reports it.
  if (launching == 0) {
    for (auto &[device, waiter] : waiters)
      waiter.isReleased = true;
    launching = std::ssize(waiters);
  }
  changed.notify_all();
}

void LocalDevices::launchTogether(int64_t device, size_t transfer, std::vector<int64_t> group,
                                  const std::function<void()> &launch) {
  std::erase_if(group, [&](int64_t member) { return member < first || member >= first + count; });
  std::unique_lock lock(mutex);
  waiters[device] = {transfer, std::move(group)};
  releaseWholeGroups();
  waitUntil(lock, [&] { return waiters[device].isReleased; });
  lock.unlock();
  launch();
  lock.lock();
  if (--launching == 0) {
    std::erase_if(waiters, [](const auto &each) { return each.second.isReleased; });
    changed.notify_all();
  }
  waitUntil(lock, [&] { return !waiters.contains(device); });
}

void LocalDevices::finishQueuing() {
  std::scoped_lock lock(mutex);
  finished = (finished + 1) % count;
  releaseWholeGroups();
}

void LocalDevices::fail(const std::string &error) {
  std::scoped_lock lock(mutex);
  firstError = firstError.value_or(error);
  changed.notify_all();
}

std::optional<std::string> LocalDevices::failure() const {
  std::scoped_lock lock(mutex);
  return firstError;
}

void LocalDevices::requireNoFailure() const {
  if (std::optional<std::string> error = failure())
    throw RunError(*error);
}

} // namespace mw::cuda
