// The pictures of a page, as inline SVG.
#pragma once

#include "compiler/report/Report.h"
#include "jobs/report/html/Markup.h"

namespace mw::html {

/// The resident state, and above it the arena from op to op.
Markup drawMemory(const Report &report);

/// The first two dimensions that are sharded, with each shard in the colour of the first device
/// that holds it.
Markup drawShards(const Mesh &mesh, const Layout &layout);

/// A row for each device and a column for each step, and beside them each device's total.
Markup drawRing(const Illustrations::Ring &ring);

/// The mean of the devices' work over the most.
double balanceOf(const Illustrations::Ring &ring);

/// A row for each stage, in which a backward step is twice as wide as a forward one.
Markup drawPipeline(const PipelineSchedule &schedule);

/// The parts of a time, on a scale that `longest` fills.
Markup drawEstimate(const Report::Estimate &estimate, double longest);

} // namespace mw::html
