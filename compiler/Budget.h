// Meets a memory budget, by lowering a program again under other choices.
#pragma once

#include "compiler/Lowering.h"

namespace mw {

/// Among the rematerialisation policies, token blocks and attention forms that `options` leave
/// open, the lowering of least estimated time whose peak is within `budget`. If there is none, the
/// one of least peak. `fastest` is what `lower` gives for the same options.
Lowering fitInto(int64_t budget, Lowering fastest, ModuleOp program, const CompileOptions &options,
                 const Target &target);

/// For a program of which `leanest` still exceeds `options.memory`: changes to the flags under
/// which it fits, the smallest first.
std::vector<std::string> findRemedies(const Report &leanest, ModuleOp program,
                                      const CompileOptions &options, const Target &target);

/// The peak and the estimated time for a range of token blocks, under each rematerialisation policy
/// that `options` leave open.
std::vector<Report::Alternative> sweep(const Report &chosen, ModuleOp program,
                                       const CompileOptions &options, const Target &target);

/// "--remat mlp --token-block 512".
std::string describeChoices(const Report &report);

} // namespace mw
