#include "runtime/Deadlock.h"

#include <set>

namespace mw {

namespace {

struct Verifier {
  const Executable &executable;
  std::set<size_t> inFlight;
  std::string fault;

  void complain(size_t transfer, const char *what) {
    if (fault.empty())
      fault = executable.transfers[transfer].describe(executable.mesh) + what;
  }

  /// A body may run any number of times, so it must end with the same transfers in flight.
  void walk(const Schedule &body) {
    const std::set<size_t> before = inFlight;
    for (const Step &each : body) {
      if (const auto *start = std::get_if<step::Start>(&each);
          start && !inFlight.insert(start->transfer).second)
        complain(start->transfer, " starts again before it is waited for");
      if (const auto *wait = std::get_if<step::Wait>(&each);
          wait && inFlight.erase(wait->transfer) == 0)
        complain(wait->transfer, " is waited for, but has not been started");
      for (const Schedule *inner : bodiesOf(each))
        walk(*inner);
    }
    for (size_t transfer : inFlight)
      if (!before.contains(transfer))
        complain(transfer, " is never waited for");
    for (size_t transfer : before)
      if (!inFlight.contains(transfer))
        complain(transfer, " is started once, but waited for in a loop or a branch");
  }
};

} // namespace

std::string findDeadlock(const Executable &executable) {
  Verifier verifier{executable};
  verifier.walk(executable.schedule);
  return verifier.fault;
}

} // namespace mw
