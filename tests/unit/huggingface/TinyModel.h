// A tiny Hugging Face folder that a test can alter, import and evaluate.
#pragma once

#include "frontends/huggingface/Import.h"
#include "ir/Program.h"
#include "reference/Evaluator.h"
#include "runtime/tensors/Arguments.h"
#include "runtime/tensors/StoredParts.h"
#include "tests/unit/support/Refusal.h"
#include "tests/unit/support/ScratchFolder.h"

#include "mlir/IR/Verifier.h"

#include <cmath>

namespace mw {

using Tensors = std::map<std::string, HostTensor>;

inline HostTensor integers(Shape shape, const std::vector<double> &values) {
  return HostTensor::of(DType::I64, std::move(shape), values);
}

/// The configs, the weights and the tokens are mirrored in record_transformers.py.
struct TinyModel {
  static constexpr int64_t kVocabulary = 11;

  /// Writes only the config. `fields` is a JSON object whose fields override the tiny ones.
  explicit TinyModel(const std::string &family, const std::string &fields = "{}") {
    configure(family, fields);
  }

  void configure(const std::string &family, const std::string &fields) const {
    std::string sizes = family == "gpt2"
                            ? R"("n_embd":32,"n_layer":3,"n_head":4,"n_positions":16)"
                            : R"("hidden_size":32,"intermediate_size":12,"num_hidden_layers":3,)"
                              R"("num_attention_heads":4,"num_key_value_heads":2,)"
                              R"("max_position_embeddings":64)";
    folder.write("config.json", R"({"vocab_size":11,"model_type":")" + family + "\"," + sizes +
                                    (fields == "{}" ? "" : ",") + fields.substr(1));
  }

  static HostTensor tokens() {
    std::vector<double> ids(24);
    for (size_t index = 0; index < ids.size(); ++index)
      ids[index] = static_cast<double>((index * index + index / 3) % kVocabulary);
    return integers({2, 12}, ids);
  }

  static HostTensor fill(const std::string &name, const Shape &shape) {
    double phase = 0;
    for (auto [place, letter] : llvm::enumerate(name))
      phase += static_cast<double>((place + 1) * letter);
    bool isGain = shape.size() == 1 && name.ends_with("weight");
    std::vector<double> values(elementCount(shape));
    for (double index = 0; double &value : values) {
      value = (isGain ? 1 : 0) + 0.3 * std::sin(phase + 0.37 * index * index);
      ++index;
    }
    return HostTensor::of(DType::F64, shape, values);
  }

  /// Every weight that the model asks for.
  Tensors weights() const {
    Tensors all;
    for (const TensorSpec &spec : arguments()) {
      if (!spec.storedShape)
        continue;
      for (const StoredPart &part : storedParts(spec))
        all[part.tensor] = fill(part.tensor, *spec.storedShape);
    }

    return all;
  }

  void save(const Tensors &tensors) const {
    writeSafetensors(folder / "model.safetensors", tensors);
  }

  TensorFile fileOf(const Tensors &inputs) const {
    writeSafetensors(folder / "inputs", inputs);
    return TensorFile(folder / "inputs");
  }

  OwningOpRef<ModuleOp> import(const HuggingFaceOptions &options = {}) const {
    OwningOpRef<ModuleOp> module = importHuggingFace(context(), folder.path(), options);
    if (failed(verify(*module)))
      throw std::logic_error("the imported module does not verify");
    return module;
  }

  std::vector<TensorSpec> arguments(const HuggingFaceOptions &options = {}) const {
    return getArgumentSpecs(getEntry(*import(options)));
  }

  /// The elements of each result.
  static std::vector<std::vector<double>> run(ModuleOp module, const ArgumentSources &sources) {
    Arguments bound(getArgumentSpecs(getEntry(module)), sources);
    std::vector<HostTensor> tensors;
    for (size_t index = 0; index < bound.size(); ++index)
      tensors.push_back(bound.whole(index));
    std::vector<std::vector<double>> results;
    for (const HostTensor &result : evaluate(getEntry(module), tensors))
      results.push_back(result.toDoubles());
    return results;
  }

  std::vector<std::vector<double>> run(const Tensors &inputs, bool lossOnly = false) const {
    TensorFile file = fileOf(inputs);
    Checkpoint checkpoint(folder.path());
    return run(*import({.inputs = &file, .lossOnly = lossOnly}), {&file, &checkpoint});
  }

  std::vector<double> logits() const { return run({{"input_ids", tokens()}}).front(); }

  static MLIRContext &context() {
    static std::unique_ptr<MLIRContext> shared = createContext();
    return *shared;
  }

  ScratchFolder folder;
};

} // namespace mw
