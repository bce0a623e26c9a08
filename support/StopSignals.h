// Lets a long job end in good order when it is told to stop.
#pragma once

#include <array>
#include <csignal>

namespace mw {

/// While one exists, SIGTERM and SIGINT do not end the process, but are noted.
class StopSignals {
public:
  StopSignals();
  StopSignals(const StopSignals &) = delete;
  StopSignals &operator=(const StopSignals &) = delete;
  ~StopSignals();

  /// The signal that has come, or 0.
  int received() const;

private:
  static constexpr std::array kSignals{SIGTERM, SIGINT};
  std::array<struct sigaction, kSignals.size()> earlier{};
};

} // namespace mw
