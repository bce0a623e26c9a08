// A timeline in the Trace Event format, which Perfetto opens.
#pragma once

#include "runtime/Device.h"

namespace mw {

/// In microseconds of the system's clock, which hosts roughly share.
double traceTime();

/// A device's events as items of a JSON list, each with a comma before it. Kernels and waits are on
/// one track, and each collective lasts from its start to the end of its wait.
std::string printTraceEvents(const Executable &executable, int64_t device,
                             std::span<const TraceEvent> events);

/// The whole file, from such parts.
std::string printTrace(std::span<const std::string> parts);

} // namespace mw
