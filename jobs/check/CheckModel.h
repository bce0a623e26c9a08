// The `check` command: decides which programs to check, in which forms, and at which size.
#pragma once

#include "jobs/check/Check.h"
#include "jobs/model/Model.h"
#include "support/Request.h"

namespace mw {

struct ModelCheckOptions {
  CheckOptions check;
  /// Puts a small model of the same kind, with random weights, in the place of a Hugging Face
  /// model.
  bool shrink = false;
  /// Whether to check each form of attention that applies: `--attention all`.
  bool allForms = false;

  void declare(auto option) {
    option(check.tolerance,
           Flag{"tolerance", "X", "The error allowed, over a result's largest magnitude"},
           &Setting::number);
    option(shrink,
           Flag{"shrink", nullptr, "Check a small model of the same kind, with random weights"},
           &Setting::isOn);
  }
};

/// With gradients, a language model's logits are checked too, and all beside the baseline. Throws
/// an InputError or a RunError.
ModelCheck checkModel(ModelOptions model, CompileOptions compiler, ModelCheckOptions options);

} // namespace mw
