#include "support/StopSignals.h"

#include <atomic>

namespace mw {

static std::atomic<int> lastSignal;

StopSignals::StopSignals() {
  lastSignal = 0;
  struct sigaction action{};
  action.sa_handler = [](int signal) { lastSignal = signal; };
  action.sa_flags = SA_RESTART;
  for (size_t index = 0; index < kSignals.size(); ++index)
    ::sigaction(kSignals[index], &action, &earlier[index]);
}

StopSignals::~StopSignals() {
  for (size_t index = 0; index < kSignals.size(); ++index)
    ::sigaction(kSignals[index], &earlier[index], nullptr);
}

int StopSignals::received() const { return lastSignal; }

} // namespace mw
