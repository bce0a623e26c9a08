// Looks for the fastest choices that fit a budget.
#pragma once

#include "jobs/plan/Trials.h"

namespace mw {

/// The best trial of each mesh that was tried: those that fit by their estimated times, and then
/// the others by their peaks. So a budget of 0 asks for the leanest.
///
/// It climbs from a few usual meshes and from `start`, by moving a prime factor from one axis to
/// another or by changing one other choice. What the user's options fix is left alone, and so is
/// the count of micro-batches unless it `mayAccumulate`. Throws an InputError if no choices suit
/// the program.
std::vector<const Trial *> search(Trials &trials, int64_t budget, bool mayAccumulate,
                                  const std::optional<Choices> &start = std::nullopt);

} // namespace mw
