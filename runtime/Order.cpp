#include "runtime/Order.h"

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

  /// Whatever its number of turns, a body must leave in flight what it found so.
  void walk(const Schedule &body) {
    const std::set<size_t> before = inFlight;
    for (const Step &each : body) {
      if (const auto *start = std::get_if<step::Start>(&each);
          start && !inFlight.insert(start->transfer).second)
        complain(start->transfer, " starts again before it is waited for");
      if (const auto *wait = std::get_if<step::Wait>(&each);
          wait && inFlight.erase(wait->transfer) == 0)
        complain(wait->transfer, " is waited for, but has not been started");
      if (const auto *loop = std::get_if<step::Loop>(&each))
        walk(loop->body);
      if (const auto *open = std::get_if<step::While>(&each))
        walk(open->body);
    }
    for (size_t transfer : inFlight)
      if (!before.contains(transfer))
        complain(transfer, " is never waited for");
    for (size_t transfer : before)
      if (!inFlight.contains(transfer))
        complain(transfer, " is started once, but waited for in a loop");
  }
};

} // namespace

std::string findDisorder(const Executable &executable) {
  Verifier verifier{executable};
  verifier.walk(executable.schedule);
  return verifier.fault;
}

} // namespace mw
