// Reconciles a model with the tensors that its checkpoint really has.
#pragma once

#include "frontends/huggingface/Config.h"
#include "frontends/nn/LanguageModel.h"
#include "runtime/tensors/Checkpoint.h"

namespace mw {

/// As in transformers, either name serves for a tied weight, and two different ones are not tied.
void resolveTiedEmbeddings(LanguageModel &model, const Checkpoint &checkpoint);

/// The embedding's type, else the config's, else f32. Norms and buffers often have other types.
/// `checkpoint` may be null.
DType findStoredType(const Config &config, const LanguageModel &model,
                     const Checkpoint *checkpoint);

/// How the config says that the checkpoint is quantized. Throws an InputError for other methods
/// than FP8 in blocks and MXFP4.
Narrowing readNarrowing(const Config &config);

/// The name of a weight, with the prefix that it has in the checkpoint.
std::string storedNameOf(const std::string &weight, const Checkpoint &checkpoint);
/// Gives each weight of `function` that name.
void adoptStoredNames(func::FuncOp function, const Checkpoint &checkpoint);

} // namespace mw
