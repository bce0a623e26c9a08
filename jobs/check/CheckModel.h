// The `check` command: decides which programs to check, in which forms, and at which size.
#pragma once

#include "jobs/check/Check.h"
#include "jobs/model/Model.h"

namespace mw {

/// As `CompileOptions::attention`, asks for a check of each form that applies.
constexpr llvm::StringLiteral kAllForms = "all";

/// With gradients, a language model's logits are checked too, and all beside the baseline. `shrink`
/// puts a small model of the same kind, with random weights, in the place of a Hugging Face model.
/// Throws an InputError or a RunError.
ModelCheck checkModel(ModelOptions model, CompileOptions compiler, CheckOptions options,
                      bool shrink);

} // namespace mw
