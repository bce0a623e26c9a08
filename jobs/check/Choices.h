// Tells a near tie from a fault, where a compiled top_k chooses otherwise than the reference's.
//
// One other choice of expert changes everything after it. So the reference is given the program's
// choices, and each is then judged by the scores that the reference has at that point.
#pragma once

#include "jobs/check/Culprit.h"

namespace mw {

struct FollowedChoices {
  CheckResult::OtherChoices differences;
  /// The program with its choices as further arguments, all its arguments, and its results in f64.
  OwningOpRef<ModuleOp> program;
  std::vector<HostTensor> inputs, expected;
};

/// Nothing if every top_k chooses as the reference does.
std::optional<FollowedChoices> followChoicesOf(ModuleOp program, std::span<const HostTensor> inputs,
                                               double tolerance, Executor execute);

} // namespace mw
