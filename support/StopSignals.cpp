#include "support/StopSignals.h"

#include <atomic>

namespace mw {

static std::atomic<int> lastSignal;

StopSignals::StopSignals() {
  lastSignal = 0;
  struct sigaction action{};
  action.sa_handler = [](int signal) {
    if (signal != SIGPIPE && (signal != SIGHUP || lastSignal == 0))
      lastSignal = signal;
  };
  action.sa_flags = SA_RESTART;
  for (size_t index = 0; index < kSignals.size(); ++index)
    ::sigaction(kSignals[index], &action, &earlier[index]);
}

StopSignals::~StopSignals() {
  for (size_t index = 0; index < kSignals.size(); ++index)
    ::sigaction(kSignals[index], &earlier[index], nullptr);
}

int StopSignals::take() const { return lastSignal.exchange(0); }

} // namespace mw
