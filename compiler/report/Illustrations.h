// What an HTML page draws of a program, beyond the figures of its report.
#pragma once

#include "sharding/Sharding.h"
#include "support/DType.h"

#include <optional>

namespace mw {

struct Illustrations {
  /// The bytes of the arena that are in use while an op runs. A loop's body appears once.
  struct Moment {
    int64_t bytes;
    std::string location;
  };
  struct Tensor {
    std::string name;
    DType dtype;
    Layout layout;
  };
  /// A long ring is sampled at evenly spaced devices and steps.
  struct Ring {
    /// At one step: whose keys a device has, and the fraction of its pairs that the mask leaves.
    struct Visit {
      std::optional<int64_t> holder;
      double fraction;
    };
    std::string location, form;
    int64_t size;
    std::vector<int64_t> members, steps;
    /// By member, and then by step.
    std::vector<std::vector<Visit>> visits;
  };

  std::vector<Moment> memory;
  std::vector<Tensor> tensors;
  std::vector<Ring> rings;
};

} // namespace mw
