// How the config, the weights, the inputs and the options are found and reconciled.
#include "tests/unit/huggingface/TinyModel.h"
#include "tests/unit/support/ScopedVariable.h"

namespace mw {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Field;

TEST(Config, WhatWouldChangeTheResultIsRefusedByName) {
  const std::array<const char *, 3> cases[] = {
      {"jamba", "{}", "'model_type' is 'jamba', which is not supported"},
      {"llama", R"({"model_type":null})", "'model_type' is missing"},
      {"llama", R"({"quantization_config":{"quant_method":"gptq"}})",
       "'quantization_config.quant_method' is 'gptq'"},
      {"llama", R"({"architectures":["LlamaForTokenClassification"]})", "TokenClassification"},
      {"llama", R"({"is_causal":false})", "'is_causal'"},
      {"llama", R"({"hidden_act":"xielu"})", "'hidden_act' is 'xielu'"},
      {"llama", R"({"hidden_size":32.5})", "'hidden_size' is 32.5, but must be a whole number"},
      {"llama", R"({"num_attention_heads":0})", "'num_attention_heads' is 0"},
      {"llama", R"({"num_hidden_layers":1e12})", "'num_hidden_layers' is 1000000000000"},
      {"llama", R"({"vocab_size":9e15})", "check the sizes"},
      {"llama", R"({"mlp_bias":"yes"})", "must be true or false"},
      {"llama", R"({"num_key_value_heads":3})", "does not divide 'num_attention_heads', 4"},
      {"llama", R"({"head_dim":7})", "even size"},
      {"llama", R"({"dtype":"int8"})", "'dtype' is 'int8'"},
      {"llama", R"({"rope_theta":0})", "'rope_theta' must be above 0"},
      {"llama", R"({"partial_rotary_factor":0.5})", "'partial_rotary_factor'"},
      {"llama", R"({"rope_scaling":{"type":"longrope"}})", "'rope_scaling.long_factor' is missing"},
      {"llama", R"({"rope_scaling":{"type":"su"}})", "'rope_scaling.type' is 'su'"},
      {"phi3", R"({"rope_scaling":{"type":"su","long_factor":[1,2]}})",
       "lists 2 factors, but 4 pairs"},
      {"gpt_neox", R"({"rotary_pct":0.4})", "'rotary_pct' comes to 3 elements"},
      {"gemma2", R"({"use_bidirectional_attention":true})", "'use_bidirectional_attention'"},
      {"gemma2", R"({"final_logit_softcapping":0})", "'final_logit_softcapping' is 0"},
      {"gemma3_text", R"({"attn_logit_softcapping":5})", "'attn_logit_softcapping'"},
      {"gemma3_text", R"({"rope_parameters":{"rope_theta":5}})",
       "'rope_parameters.rope_theta' must stand under"},
      {"llava", R"({"text_config":{"model_type":"opt"}})", "'text_config.model_type' is 'opt'"},
      {"llava", R"({"text_config":{"model_type":"llama","is_causal":false}})",
       "'text_config.is_causal'"},
      {"llama", R"({"rope_scaling":{"type":"linear"}})", "'rope_scaling.factor' is missing"},
      {"llama", R"({"rope_scaling":{"factor":2}})", "'rope_scaling.rope_type' is missing"},
      {"llama", R"({"rope_scaling":{"type":"yarn","rope_type":"linear"}})", "conflicts"},
      {"llama", R"({"rope_theta":1,"rope_parameters":{"rope_theta":2}})",
       "'rope_parameters.rope_theta' conflicts with 'rope_theta'"},
      {"qwen2", R"({"rope_parameters":{"full_attention":{}}})", "its own rope"},
      {"qwen2", R"({"layer_types":["full_attention"]})", "lists 1 layers, but the model has 3"},
      {"qwen2", R"({"num_hidden_layers":1,"layer_types":["sliding_attention"]})", "switched off"},
      {"qwen2", R"({"num_hidden_layers":1,"layer_types":["mamba"]})", "'mamba'"},
      {"gpt2", R"({"add_cross_attention":true})", "'add_cross_attention'"},
      {"gpt2", R"({"n_head":5})", "does not divide 'n_embd', 32"},
      {"gpt2", R"({"n_head":})", "config.json: holds malformed JSON"},
  };
  for (const auto &[family, fields, message] : cases)
    EXPECT_REFUSED(TinyModel(family, fields).import(), message);
}

TEST(Config, NullsFloatsAndAByteOrderMarkChangeNothing) {
  TinyModel model("llama");
  model.save(model.weights());
  std::vector<double> expected = model.logits();
  model.configure("llama", R"({"hidden_size":32.0,"rope_theta":null,"quantization_config":null})");
  model.folder.write("config.json", "\xEF\xBB\xBF" + model.folder.read("config.json"));
  EXPECT_EQ(model.logits(), expected);
}

TEST(Folder, TheTypeIsTheOptionsElseTheFilesElseTheConfigs) {
  auto typeOf = [](const TinyModel &model, const HuggingFaceOptions &options = {}) {
    return model.arguments(options).back().dtype;
  };
  EXPECT_EQ(typeOf(TinyModel("llama")), DType::F32);
  EXPECT_EQ(typeOf(TinyModel("llama", R"({"dtype":"bfloat16"})")), DType::BF16);
  TinyModel model("llama", R"({"torch_dtype":"float16"})");
  EXPECT_EQ(typeOf(model), DType::F16);
  model.save(model.weights());
  EXPECT_EQ(typeOf(model), DType::F64);
  EXPECT_EQ(typeOf(model, {.dtype = DType::BF16}), DType::BF16);
}

TEST(Folder, TheTiedFlagAndTheFilesAreReconciled) {
  for (std::string family : {"llama", "gpt2"}) {
    std::string table = family == "gpt2" ? "transformer.wte.weight" : "model.embed_tokens.weight";
    TinyModel model(family, R"({"tie_word_embeddings":false})");
    Tensors different = model.weights(), equal = different, absent = different;
    equal["lm_head.weight"] = equal[table];
    absent.erase("lm_head.weight");
    Tensors headOnly = equal;
    headOnly.erase(table);
    auto logitsWith = [&](const Tensors &weights) {
      model.save(weights);
      return model.logits();
    };
    std::vector<double> apart = logitsWith(different), together = logitsWith(equal);
    ASSERT_NE(apart, together);
    size_t untiedArguments = model.arguments().size();

    for (std::string flag : {"true", "false", "null"}) {
      SCOPED_TRACE(family + " " + flag);
      model.configure(family, R"({"tie_word_embeddings":)" + flag + "}");
      bool tied = flag == "true" || (flag == "null" && family == "gpt2");
      EXPECT_EQ(logitsWith(different), apart);
      EXPECT_EQ(logitsWith(equal), together);
      EXPECT_EQ(model.arguments().size(), untiedArguments - (tied ? 1 : 0));
      if (!tied) {
        EXPECT_REFUSED(logitsWith(absent), "no weight 'lm_head.weight'");
        continue;
      }
      EXPECT_EQ(logitsWith(absent), together);
      EXPECT_EQ(logitsWith(headOnly), together);
    }
  }
}

TEST(Folder, Gpt2sPrefixAndBuffersChangeOnlyTheNames) {
  TinyModel model("gpt2");
  Tensors prefixed = model.weights(), bare;
  model.save(prefixed);
  std::vector<double> expected = model.logits();
  for (const auto &[name, weight] : prefixed)
    bare[name.substr(name.find('.') + 1)] = weight;
  bare["h.0.attn.bias"] = HostTensor::allocate(DType::Bool, {1, 1, 16, 16});
  bare["h.0.attn.masked_bias"] = HostTensor::allocate(DType::F32, {});
  model.save(bare);
  EXPECT_EQ(model.logits(), expected);
  EXPECT_THAT(model.arguments(), Contains(Field(&TensorSpec::name, "h.{}.attn.c_attn.weight")));
}

TEST(Inputs, ShapesComeFromTheFileElseTheOptionsElseTheModel) {
  TinyModel model("llama", R"({"max_position_embeddings":4096})");
  TensorFile inputs = model.fileOf({{"input_ids", TinyModel::tokens()}});
  EXPECT_THAT(model.arguments()[0].shape, ElementsAre(1, 1024));
  EXPECT_THAT(model.arguments({.batch = 3, .length = 5000})[0].shape, ElementsAre(3, 5000));
  EXPECT_THAT(model.arguments({.batch = 2, .inputs = &inputs})[0].shape, ElementsAre(2, 12));
  EXPECT_REFUSED(model.import({.length = 8, .inputs = &inputs}), "disagrees with --length 8");
  EXPECT_REFUSED(model.import({.batch = 0}), "at least 1");
}

TEST(Inputs, BadOnesAreRefused) {
  TinyModel model("gpt2");
  model.save(model.weights());
  HostTensor ids = integers({1, 2}, {0, 1});
  auto runWith = [&](const char *name, const HostTensor &tensor) {
    model.run({{name, tensor}, {"input_ids", ids}});
  };
  EXPECT_REFUSED(runWith("input_ids", integers({2}, {0, 1})), "must be [batch, length]");
  EXPECT_REFUSED(runWith("input_ids", integers({1, 2}, {0, 11})), "holds 11 at [0, 1]");
  EXPECT_REFUSED(runWith("labels", integers({1, 2}, {0, -1})), "from 0 to 10, or -100");
  EXPECT_REFUSED(runWith("position_ids", integers({1, 2}, {0, 16})), "from 0 to 15");
  EXPECT_REFUSED(runWith("attention_masks", ids), "did you mean 'attention_mask'?");
  EXPECT_REFUSED(model.import({.length = 17}), "the length is 17, but the model has 16 positions");
  EXPECT_REFUSED(TinyModel("llama", R"({"rope_scaling":{"type":"dynamic","factor":2}})")
                     .import({.length = 65}),
                 "'dynamic'");
}

TEST(HubCache, TheStrongestVariableAndTheMainRefDecide) {
  ScratchFolder scratch;
  auto add = [&](const std::string &cache) {
    std::string repository = cache + "/models--org--name/";
    scratch.write(repository + "refs/main", "new\n");
    scratch.write(repository + "snapshots/old/config.json", "");
    scratch.write(repository + "snapshots/new/config.json", "");
    return scratch / (repository + "snapshots/new");
  };
  ScopedVariable noCache("HF_HUB_CACHE", {}), noOldCache("HUGGINGFACE_HUB_CACHE", {});
  ScopedVariable noHome("HF_HOME", {}), xdg("XDG_CACHE_HOME", scratch / "xdg");
  auto inXdg = add("xdg/huggingface/hub"), inHome = add("home/hub"), inCache = add("cache");
  EXPECT_EQ(findModelFolder("org/name"), inXdg);
  ScopedVariable home("HF_HOME", scratch / "home");
  EXPECT_EQ(findModelFolder("org/name"), inHome);
  ScopedVariable cache("HF_HUB_CACHE", scratch / "cache");
  EXPECT_EQ(findModelFolder("org/name"), inCache);
  EXPECT_EQ(findModelFolder("org/other"), std::nullopt);
  EXPECT_EQ(findModelFolder(scratch.path()), scratch.path());
}

} // namespace
} // namespace mw
