// A model as the user named it: its program, and the files that its arguments come from.
#pragma once

#include "frontends/huggingface/Import.h"
#include "jobs/execute/Execute.h"
#include "runtime/tensors/Arguments.h"

namespace mw {

struct ModelOptions {
  /// Text IR, StableHLO, an ONNX file, a Hugging Face folder, or a hub name.
  std::string model;
  std::optional<std::filesystem::path> inputs, weights;
  std::optional<DType> dtype;
  std::optional<int64_t> batch, length;
  /// Sizes that an ONNX graph leaves open, by their names.
  std::map<std::string, int64_t> dims;
  /// Logical names for the dimensions of arguments, by the arguments' names.
  std::map<std::string, std::vector<std::string>> axes;
  uint64_t seed = 0;
  bool randomWeights = false;
  /// Whether a language model's one result is its loss. Other models keep their results.
  bool lossOnly = false;
  /// Whether the results are followed by the gradients of the first: see `addGradients`.
  bool gradients = false;
  /// Asks for a small Hugging Face model of the same kind: see `shrink`.
  Shrinking *shrinking = nullptr;
  std::optional<Serving> serving;
  /// Inputs that are already in memory, in place of the file.
  std::optional<TensorFile> tensors;

  std::optional<TensorFile> openInputs() const {
    return inputs ? std::optional<TensorFile>(*inputs) : tensors;
  }
};

/// The folder of a model that `job` takes only from Hugging Face. Throws an InputError.
std::filesystem::path requireModelFolder(const ModelOptions &model, const std::string &job);

class Model {
public:
  /// Throws an InputError.
  explicit Model(ModelOptions options);

  /// The program as it was imported.
  ModuleOp module() const { return *program; }

  ArgumentOptions argumentOptions() const;

  /// Finds and validates every argument. Throws an InputError.
  Arguments bindArguments() const;

  /// Gives what was compiled from the program the inputs and outputs that the program itself lacks.
  Compilation completed(Compilation compiled) const;

  /// The program as text IR, which compiles to the same.
  std::string print() const;

private:
  void importFolder(const std::filesystem::path &folder);
  void importOnnxFile();
  void readText();
  void nameAxes();

  ModelOptions options;
  std::optional<TensorFile> inputs;
  std::unique_ptr<MLIRContext> context;
  OwningOpRef<ModuleOp> program;
  std::vector<std::string> absorbedInputs;
  std::vector<TensorSpec> empties;
};

} // namespace mw
