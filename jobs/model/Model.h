// A model as the user named it: its program, and the files that its arguments come from.
#pragma once

#include "frontends/huggingface/Import.h"
#include "jobs/execute/Execute.h"
#include "runtime/tensors/Arguments.h"
#include "support/Request.h"

namespace mw {

struct ModelOptions : ArgumentOptions {
  /// Text IR, StableHLO, an ONNX file, a Hugging Face folder, or a hub name.
  std::string model;
  std::optional<DType> dtype;
  std::optional<int64_t> batch, length;
  /// Sizes that an ONNX graph leaves open, by their names.
  std::map<std::string, int64_t> dims;
  /// Logical names for the dimensions of arguments, by the arguments' names.
  std::map<std::string, std::vector<std::string>> axes;

  /// Whether a language model's one result is its loss. Other models keep their results.
  bool lossOnly = false;
  /// Whether the results are followed by the gradients of the first: see `addGradients`.
  bool gradients = false;
  /// Asks for a small Hugging Face model of the same kind: see `shrink`.
  Shrinking *shrinking = nullptr;
  std::optional<Serving> serving;
  /// Inputs that are already in memory, in place of the file.
  std::optional<TensorFile> tensors;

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
    option(axes,
           Flag{"axes", "ARG=NAMES",
                "An argument's logical axes: arg0=batch,length,_. May be repeated"},
           readAxes);
  }

  static DType readComputeType(const Setting &setting);
  static std::map<std::string, int64_t> readDims(const Setting &setting);
  static std::map<std::string, std::vector<std::string>> readAxes(const Setting &setting);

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

  const ArgumentOptions &argumentOptions() const { return options; }

  /// Finds and validates every argument. Throws an InputError.
  Arguments bindArguments() const;

  /// Adds to a compilation the model's inputs and outputs that the program itself lacks.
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
