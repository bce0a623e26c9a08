#include "runtime/Threads.h"

#include "support/Error.h"

#include <system_error>

namespace mw {

Threads::Threads(int64_t count, const std::function<void(int)> &body, std::function<void()> stop)
    : stop(std::move(stop)) {
  threads.reserve(count);
  try {
    for (int number = 0; number < count; ++number)
      threads.emplace_back(body, number);
  } catch (const std::system_error &error) {
    stopAndJoin();
    throw RunError("cannot start " + std::to_string(count) + " threads: " + error.what() +
                   "; use a smaller mesh or fewer --threads");
  }
}

void Threads::stopAndJoin() {
  stop();
  for (std::thread &thread : threads)
    thread.join();
}

} // namespace mw
