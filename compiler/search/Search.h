// Looks for the best meshes, each with its own best choices.
#pragma once

#include "compiler/search/Tuner.h"

namespace mw {

/// The best trial of up to `count` meshes, in the order of `isBetter`. Those that take over twice
/// as long as the first are left out.
///
/// It climbs from the best of `starts`. A step moves a prime factor from one mesh axis to another.
/// Throws an InputError if none of `starts` suits the program.
std::vector<const Trial *> search(Trials &trials, const SearchSpace &space, int64_t budget,
                                  ArrayRef<Choices> starts, size_t count);

} // namespace mw
