// The model families. Each is a function from a config to an architecture, and a line of the table
// in `readArchitecture`. The defaults are those of the family's config class in transformers.
#include "frontends/huggingface/Architecture.h"

#include "llvm/Support/FormatVariadic.h"

namespace mw {
namespace {

/// Where the defaults of the families built like Llama differ.
struct LlamaDefaults {
  int64_t vocabulary, mlpWidth, maxLength;
  std::optional<int64_t> kvHeads;
};

} // namespace

/// For sizes that lists are made from: far above any real model's, yet harmless to allocate.
static int64_t modestSize(const Config &config, const std::string &key, int64_t fallback) {
  constexpr int64_t kLargest = 1 << 20;
  int64_t size = config.size(key).value_or(fallback);
  if (size > kLargest)
    config.refuse(key, llvm::formatv("is {0}, but at most {1} is supported", size, kLargest));
  return size;
}

/// `whole` over `parts`, the value of `key`, which must divide it.
static int64_t divide(const Config &config, int64_t whole, StringRef wholeKey, int64_t parts,
                      const std::string &key) {
  if (whole % parts != 0)
    config.refuse(
        key, llvm::formatv("is {0}, which does not divide '{1}', {2}", parts, wholeKey, whole));
  return whole / parts;
}

static void readLlamaHeads(const Config &config, const LlamaDefaults &defaults,
                           Architecture &model) {
  model.heads = modestSize(config, "num_attention_heads", 32);
  model.kvHeads =
      config.isNull("num_key_value_heads")
          ? model.heads
          : config.size("num_key_value_heads").value_or(defaults.kvHeads.value_or(model.heads));
  divide(config, model.heads, "num_attention_heads", model.kvHeads, "num_key_value_heads");
  model.headSize = config.has("head_dim") ? modestSize(config, "head_dim", 0)
                                          : divide(config, model.width, "hidden_size", model.heads,
                                                   "num_attention_heads");
  if (model.headSize % 2 != 0)
    config.refuse("head_dim",
                  llvm::formatv("comes to {0}, but rope needs an even size", model.headSize));
}

static Architecture readLlamaLike(const Config &config, const LlamaDefaults &defaults) {
  Architecture model;
  model.layers = modestSize(config, "num_hidden_layers", 32);
  model.vocabulary = config.size("vocab_size").value_or(defaults.vocabulary);
  model.width = modestSize(config, "hidden_size", 4096);
  model.mlpWidth = config.size("intermediate_size").value_or(defaults.mlpWidth);
  model.maxLength = config.size("max_position_embeddings").value_or(defaults.maxLength);
  readLlamaHeads(config, defaults, model);
  model.epsilon = config.number("rms_norm_eps").value_or(1e-6);
  model.activation = readActivation(config, "hidden_act", "silu");
  model.rope = readRope(config, model.headSize, model.maxLength);
  model.windows.resize(model.layers);
  model.tied = config.flag("tie_word_embeddings").value_or(false);
  if (std::optional<int64_t> token = config.integer("pad_token_id"))
    model.paddingToken = *token < 0 ? *token + model.vocabulary : *token;

  model.body = "model";
  model.layer = "model.layers.{}";
  model.attention = model.layer + ".self_attn";
  model.mlp = model.layer + ".mlp";
  model.tokenEmbedding = {"model.embed_tokens"};
  model.attentionNorm = {model.layer + ".input_layernorm"};
  model.query = {model.attention + ".q_proj"};
  model.key = {model.attention + ".k_proj"};
  model.value = {model.attention + ".v_proj"};
  model.attentionOutput = {model.attention + ".o_proj"};
  model.mlpNorm = {model.layer + ".post_attention_layernorm"};
  model.gate = {model.mlp + ".gate_proj"};
  model.up = {model.mlp + ".up_proj"};
  model.down = {model.mlp + ".down_proj"};
  model.finalNorm = {"model.norm"};
  return model;
}

/// Gives the window to the layers that `layer_types` marks, or else to all from `firstLayer` on.
static void readWindows(const Config &config, bool enabled, int64_t firstLayer,
                        Architecture &model) {
  std::optional<int64_t> window;
  if (enabled && !config.isNull("sliding_window"))
    window = config.size("sliding_window").value_or(4096);
  std::optional<std::vector<std::string>> types = config.texts("layer_types");
  if (!types) {
    for (int64_t layer = firstLayer; layer < model.layers; ++layer)
      model.windows[layer] = window;
    return;
  }
  if (std::ssize(*types) != model.layers)
    config.refuse("layer_types", llvm::formatv("lists {0} layers, but the model has {1}",
                                               types->size(), model.layers));
  const std::map<std::string, bool> slides{{"full_attention", false}, {"sliding_attention", true}};
  for (auto [layer, type] : llvm::enumerate(*types)) {
    if (!choose(slides, type, config, "layer_types"))
      continue;
    if (!window)
      config.refuse("layer_types", "has sliding layers, but the window is null or switched off");
    model.windows[layer] = window;
  }
}

static Architecture readLlama(const Config &config) {
  Architecture model =
      readLlamaLike(config, {.vocabulary = 32000, .mlpWidth = 11008, .maxLength = 2048});
  for (Module *module : {&model.query, &model.key, &model.value, &model.attentionOutput})
    module->hasBias = config.flag("attention_bias").value_or(false);
  for (Module *module : {&model.gate, &model.up, &model.down})
    module->hasBias = config.flag("mlp_bias").value_or(false);
  return model;
}

static Architecture readMistral(const Config &config) {
  Architecture model = readLlamaLike(
      config, {.vocabulary = 32000, .mlpWidth = 14336, .maxLength = 131072, .kvHeads = 8});
  readWindows(config, /*enabled=*/true, /*firstLayer=*/0, model);
  return model;
}

static Architecture readQwen2(const Config &config) {
  Architecture model = readLlamaLike(
      config, {.vocabulary = 151936, .mlpWidth = 22016, .maxLength = 32768, .kvHeads = 32});
  for (Module *module : {&model.query, &model.key, &model.value})
    module->hasBias = true;
  readWindows(config, config.flag("use_sliding_window").value_or(false),
              config.count("max_window_layers").value_or(28), model);
  return model;
}

static Architecture readGpt2(const Config &config) {
  if (config.flag("add_cross_attention").value_or(false))
    config.refuse("add_cross_attention", "asks for an encoder's states, which is not supported");
  // The names that the other families use are accepted too, and take precedence.
  auto key = [&](const char *common, const char *own) { return config.has(common) ? common : own; };

  Architecture model;
  model.layers = modestSize(config, key("num_hidden_layers", "n_layer"), 12);
  model.vocabulary = config.size("vocab_size").value_or(50257);
  model.width = modestSize(config, key("hidden_size", "n_embd"), 768);
  model.mlpWidth = config.size("n_inner").value_or(4 * model.width);
  model.maxLength = config.size(key("max_position_embeddings", "n_positions")).value_or(1024);
  model.heads = model.kvHeads = modestSize(config, key("num_attention_heads", "n_head"), 12);
  model.headSize = divide(config, model.width, key("hidden_size", "n_embd"), model.heads,
                          key("num_attention_heads", "n_head"));
  model.normsCenter = true;
  model.epsilon = config.number("layer_norm_epsilon").value_or(1e-5);
  model.activation = readActivation(config, "activation_function", "gelu_new");
  model.windows.resize(model.layers);
  if (!config.flag("scale_attn_weights").value_or(true))
    model.scoreScale = 1;
  model.scoresShrinkWithDepth = config.flag("scale_attn_by_inverse_layer_idx").value_or(false);
  model.inputsFirst = true;
  model.tied = config.flag("tie_word_embeddings").value_or(true);

  model.body = "transformer";
  model.layer = "transformer.h.{}";
  model.attention = model.layer + ".attn";
  model.mlp = model.layer + ".mlp";
  model.tokenEmbedding = {"transformer.wte"};
  model.positionEmbedding = {"transformer.wpe"};
  model.attentionNorm = {model.layer + ".ln_1", true};
  model.queryKeyValue = {model.attention + ".c_attn", true};
  model.attentionOutput = {model.attention + ".c_proj", true};
  model.mlpNorm = {model.layer + ".ln_2", true};
  model.up = {model.mlp + ".c_fc", true};
  model.down = {model.mlp + ".c_proj", true};
  model.finalNorm = {"transformer.ln_f", true};
  return model;
}

/// Settings of any family that would change the result.
static void refuseUnsupported(const Config &config) {
  if (config.has("quantization_config"))
    config.refuse("quantization_config", "marks quantised weights, which are not supported; use "
                                         "the model's unquantised release");
  if (config.has("per_layer_config"))
    config.refuse("per_layer_config", "makes layers differ, which is not supported");
  if (!config.flag("is_causal").value_or(true))
    config.refuse("is_causal", "is false, but only causal models are supported");
  for (StringRef name : config.texts("architectures").value_or(std::vector<std::string>()))
    if (name.contains("For") && !name.ends_with("ForCausalLM"))
      config.refuse("architectures",
                    "names " + name.str() + ", but only language-model heads are supported");
}

Architecture readArchitecture(const Config &config) {
  const std::map<std::string, Architecture (*)(const Config &)> families{
      {"gpt2", readGpt2},
      {"llama", readLlama},
      {"mistral", readMistral},
      {"qwen2", readQwen2},
  };
  std::optional<std::string> family = config.text("model_type");
  if (!family)
    config.refuse("model_type", "is missing, so the model's family is not known");
  auto read = choose(families, *family, config, "model_type");
  refuseUnsupported(config);
  return read(config);
}

} // namespace mw
