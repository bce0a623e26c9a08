#include "runtime/cuda/LocalDevices.h"

#include "support/Error.h"
#include "support/Shape.h"

namespace mw::cuda {

void LocalDevices::meet() {
  std::unique_lock lock(mutex);
  int64_t complete = roundUp(++arrivals, count);
  if (arrivals == complete)
    changed.notify_all();
  changed.wait(lock, [&] { return arrivals >= complete || firstError; });
  if (firstError)
    throw RunError(*firstError);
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
