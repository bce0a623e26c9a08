// A program that takes the next tokens of each row, updates its state, and gives logits.
#pragma once

#include "jobs/model/Model.h"

namespace mw {

/// What generation needs to know of the program, read from its signature alone. Arguments and
/// results are given by their numbers.
struct DecodeStep {
  /// An input that takes each token's index along a dimension of some state.
  struct Slots {
    size_t input, state, dim;
  };

  /// Throws an InputError that says what the program lacks.
  explicit DecodeStep(const ModelOptions &options);

  Model model;

  size_t tokens = 0;
  std::optional<size_t> positions;
  std::vector<Slots> slots;
  /// The weights and the state, which stay on the devices.
  std::vector<size_t> resident;
  /// Of each row's last token, or of all its tokens.
  size_t logits = 0;

  /// It takes `chunk` tokens of each of `batch` rows.
  int64_t batch = 1, chunk = 1;
  /// The tokens that it takes are below this.
  int64_t vocabulary = 0;
  /// What the positions must stay below, if the program says.
  std::optional<int64_t> capacity;
  /// Whether it leaves its state as it is for a token at position -1.
  bool takesPadding = false;
};

} // namespace mw
