// The files that come with a model's weights: its configuration and its tokenizer.
#pragma once

#include "frontends/huggingface/TextLimits.h"
#include "jobs/model/Model.h"
#include "jobs/tokenizer/GenerationConfig.h"
#include "jobs/tokenizer/Tokenizer.h"

namespace mw {

/// A file that a checkpoint of the model carries along.
struct CompanionFile {
  std::string name, contents;
  /// Whether weights with another such file are of another model.
  bool definesModel;
};

/// These look in a Hugging Face model's own folder. For a program, they look in the folder that
/// `--weights` names, or else in that of an ONNX file. All throw an InputError.
std::optional<std::filesystem::path> findCompanionFolder(const ModelOptions &model);
std::vector<CompanionFile> readCompanionFiles(const ModelOptions &model);
TextLimits readTextLimits(const ModelOptions &model);
text::GenerationConfig readGenerationConfig(const ModelOptions &model);
text::Tokenizer openTokenizer(const ModelOptions &model);

/// The tensors of `checkpoint` that are no weights of `arguments`. Copies of tied weights, and
/// tables that old versions of transformers saved, do not count.
std::vector<std::string> findLeftOverWeights(const Checkpoint &checkpoint,
                                             ArrayRef<TensorSpec> arguments);

} // namespace mw
