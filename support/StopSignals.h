// Lets a long job end in good order when it is told to stop.
#pragma once

#include <array>
#include <csignal>

namespace mw {

/// While one exists, SIGTERM, SIGINT and SIGHUP do not end the process, but are noted. A write to a
/// pipe that nobody reads only fails.
class StopSignals {
public:
  StopSignals();
  StopSignals(const StopSignals &) = delete;
  StopSignals &operator=(const StopSignals &) = delete;
  ~StopSignals();

  /// The signal that has come since the last call, or 0. SIGHUP gives way to the others.
  int take() const;

private:
  static constexpr std::array kSignals{SIGTERM, SIGINT, SIGHUP, SIGPIPE};
  std::array<struct sigaction, kSignals.size()> earlier{};
};

} // namespace mw
