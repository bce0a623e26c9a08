#include "frontends/huggingface/Departures.h"

#include "frontends/families/Families.h"

#include "llvm/Support/FormatVariadic.h"

namespace mw {

/// Transformers starts a document wherever a position is not the last one plus 1, but only without
/// a mask. This describes the first place at which `findDocuments` decides otherwise, or is "".
static std::string describeOtherPacking(const TensorFile &inputs) {
  const StoredTensor *positions = inputs.find("position_ids"),
                     *mask = inputs.find("attention_mask");
  if (!positions || positions->shape.size() != 2)
    return "";
  int64_t length = positions->shape[1];
  if (mask && (mask->shape.size() != 2 || mask->shape[1] != length))
    return "";
  std::vector<double> values = positions->read().toDoubles();
  std::vector<double> real = mask ? mask->read().toDoubles() : std::vector<double>();
  if (values.empty())
    return "";

  bool hasBegun = false;
  for (int64_t index = 0; index < std::ssize(mask ? real : values); ++index) {
    int64_t row = index / length, column = index % length;
    double position = values[index % std::ssize(values)];
    hasBegun = hasBegun && column > 0;
    if (mask && real[index] == 0)
      continue;
    if (mask && hasBegun && position == 0)
      return llvm::formatv(
          "'position_ids' restart at [{0}, {1}], which starts a document that sees no other; "
          "transformers ignores restarts when there is an 'attention_mask'",
          row, column);
    if (!mask && hasBegun && position > values[index - 1] + 1)
      return llvm::formatv("'position_ids' skip forward at [{0}, {1}], and the document goes on; "
                           "transformers, when it runs without a cache, starts another there",
                           row, column);
    hasBegun = true;
  }
  return "";
}

/// The fields that ask for dropout within a language model.
static std::vector<std::string> findDropoutFields(const Config &config) {
  std::vector<std::string> fields;
  for (const char *key :
       {"attention_dropout", "hidden_dropout", "attn_pdrop", "embd_pdrop", "resid_pdrop"})
    if (config.number(key).value_or(0) > 0)
      fields.push_back("'" + config.nameOf(key) + "'");
  return fields;
}

void noteDepartures(Location location, const Config &config, const HuggingFaceOptions &options) {
  Config text = findTextConfig(config);
  if (text.nameOf("") != config.nameOf(""))
    emitWarning(location)
        << "this multimodal model runs as its text model, which 'text_config' describes";
  bool trains = options.training && !options.training->byToken;
  if (trains && options.training->dropout == 0)
    if (std::vector<std::string> fields = findDropoutFields(text); !fields.empty())
      emitWarning(location) << "dropout is off, whatever the config says in " << join(fields, ", ")
                            << "; pass --dropout to train with it";
  if (trains && text.number("router_jitter_noise").value_or(0) > 0)
    emitWarning(location) << "'" << text.nameOf("router_jitter_noise")
                          << "' is not followed: routers see no noise";
  if (std::string packing = options.inputs ? describeOtherPacking(*options.inputs) : "";
      !packing.empty())
    emitWarning(location) << packing;
}

} // namespace mw
