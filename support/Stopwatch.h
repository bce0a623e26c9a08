// Measures time that has passed.
#pragma once

#include <chrono>

namespace mw {

class Stopwatch {
public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - begin).count(); }

  /// The seconds so far, after which it starts again.
  double lap() {
    double taken = seconds();
    begin = Clock::now();
    return taken;
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point begin = Clock::now();
};

} // namespace mw
