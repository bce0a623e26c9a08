// A model as the user named it: its program, and the files that its arguments come from.
#pragma once

#include "frontends/huggingface/Import.h"
#include "jobs/execute/Execute.h"
#include "jobs/model/Annotations.h"
#include "runtime/tensors/Arguments.h"
#include "support/Request.h"

namespace mw {

namespace text {
class Corpus;
} // namespace text

struct ModelOptions : ArgumentOptions {
  /// Text IR, StableHLO, an ONNX file, a Hugging Face folder, or a hub name.
  std::string model;
  std::optional<DType> dtype;
  std::optional<int64_t> batch, length;
  /// Sizes that an ONNX graph leaves open, by their names.
  std::map<std::string, int64_t> dims;
  std::optional<double> routerLoss;
  AnnotationOptions annotations;
  std::optional<NarrowFormat> quantize;
  LoraOptions lora;

  /// Whether a language model's one result is its loss. Other models keep their results.
  bool lossOnly = false;
  /// Whether the results are followed by the gradients of the first: see `addGradients`.
  bool gradients = false;
  /// Asks for a small Hugging Face model of the same kind: see `shrink`.
  Shrinking *shrinking = nullptr;
  std::optional<Serving> serving;
  /// Asks for the loss of one micro-batch of `batch` rows. The inputs may have any number of rows.
  std::optional<HuggingFaceOptions::Training> training;
  /// Inputs that are already in memory, in place of the file.
  std::optional<TensorFile> tensors;
  /// If there is one, it has all the rows, and `tensors` only the first.
  std::shared_ptr<const text::Corpus> corpus;
  /// See `HuggingFaceOptions::merges`.
  bool merges = false;

  void declare(auto option) {
    ArgumentOptions::declare(option);
    option(
        dtype,
        Flag{"dtype", "TYPE", "Compute type: f64, f32, bf16 or f16 (default: that of the weights)"},
        readComputeType);
    option(batch, Flag{"batch", "N", "Rows, where no inputs give them"}, &Setting::count);
    option(length,
           Flag{"length", "N", "Tokens in a row, where no inputs give them: 4096, 128k, 1M"},
           &Setting::count);
    option(dims, Flag{"dim", "NAME=N", "A size that an ONNX file leaves open. May be repeated"},
           readDims);
    option(routerLoss,
           Flag{"router-loss", "C",
                "The weight of the experts' load-balancing loss (default: as the config says)"},
           &Setting::number);
    option(quantize,
           Flag{"quantize", "TYPE", "Hold the matrices in int8 or int4, with a scale for each 32"},
           [](const Setting &name) {
             return name.choiceOf<NarrowFormat>(std::array{"int8", "int4"});
           });
    lora.declare(option);
    annotations.declare(option);
  }

  static DType readComputeType(const Setting &setting);
  static std::map<std::string, int64_t> readDims(const Setting &setting);

  std::optional<TensorFile> openInputs() const {
    return inputs ? std::optional<TensorFile>(*inputs) : tensors;
  }
  bool hasAdapter() const { return adapter || lora.rank; }
  /// Whether the model is built for whatever sizes are asked for, as a Hugging Face model is.
  bool isResizable() const { return findModelFolder(model).has_value(); }
  /// Throws an InputError if `model` names nothing.
  void requireExists() const;
};

class Model {
public:
  /// Throws an InputError.
  explicit Model(ModelOptions options);

  /// The program as it was imported.
  ModuleOp module() const { return *program; }

  const ModelOptions &modelOptions() const { return options; }
  const ArgumentOptions &argumentOptions() const { return options; }

  /// Null if none were given.
  const TensorFile *givenInputs() const { return inputs ? &*inputs : nullptr; }
  /// The tensors of its checkpoint that the program does not use.
  ArrayRef<std::string> leftOverWeights() const { return leftOver; }

  /// Finds and validates every argument. Throws an InputError.
  Arguments bindArguments() const;

  /// Adds to a compilation the model's inputs and outputs that the program itself lacks.
  Compilation completed(Compilation compiled) const;

  /// The program as text IR, which compiles to the same.
  std::string print() const;

private:
  void importFolder(const std::filesystem::path &folder);
  void importOnnxFile();
  /// Returns what the framework called the arguments, if the text says.
  std::vector<std::string> readText();
  void annotateArguments(std::vector<std::string> aliases);
  void noteLeftOverWeights();

  ModelOptions options;
  std::optional<TensorFile> inputs;
  std::unique_ptr<MLIRContext> context;
  OwningOpRef<ModuleOp> program;
  std::vector<std::string> absorbedInputs, leftOver;
  std::vector<TensorSpec> empties;
};

} // namespace mw
