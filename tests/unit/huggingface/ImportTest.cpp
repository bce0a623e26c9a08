// What imported graphs compute.
#include "ir/Types.h"
#include "support/Spelling.h"
#include "tests/unit/huggingface/TinyModel.h"

#include "mlir/Parser/Parser.h"

namespace mw {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

std::string printed(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

/// Expects the logits of the tokens from `first` on to be `expected`.
void expectLogitsAt(const std::vector<double> &logits, size_t first,
                    const std::vector<double> &expected) {
  EXPECT_THAT(ArrayRef(logits).slice(first * TinyModel::kVocabulary, expected.size()).vec(),
              testing::Pointwise(DoubleNear(1e-12), expected));
}

/// Each line has a family, the loss, the last token's first logit, and the config's fields.
TEST(Import, AgreesWithTransformersAlsoAfterPrintingAndParsing) {
  std::ifstream record(std::filesystem::path(__FILE__).replace_filename("transformers.txt"));
  ASSERT_TRUE(record.is_open());
  std::string family, fields;
  double loss = 0, logit = 0;
  while (std::getline(record >> family >> loss >> logit >> std::ws, fields)) {
    SCOPED_TRACE(family + " " + fields);
    TinyModel model(family, fields);
    model.save(model.weights());
    TensorFile inputs =
        model.fileOf({{"input_ids", TinyModel::tokens()}, {"labels", TinyModel::tokens()}});
    Checkpoint checkpoint(model.folder.path());
    OwningOpRef<ModuleOp> module = model.import({.inputs = &inputs});
    auto results = TinyModel::run(*module, {&inputs, &checkpoint});
    // Even in an f64 model, transformers computes norms, rope and the loss in f32.
    EXPECT_NEAR(results[0].end()[-TinyModel::kVocabulary], logit, 2e-5);
    EXPECT_NEAR(results[1].front(), loss, 2e-5);

    auto parsed = parseSourceString<ModuleOp>(printed(*module), &TinyModel::context());
    ASSERT_TRUE(parsed);
    EXPECT_EQ(TinyModel::run(*parsed, {&inputs, &checkpoint}), results);
  }
  EXPECT_TRUE(record.eof());
}

TEST(Import, PaddedAndPackedDocumentsAreAsIfAlone) {
  for (const char *family : {"llama", "gpt2"}) {
    TinyModel model(family);
    model.save(model.weights());
    auto packed = model.run({{"input_ids", integers({1, 8}, {9, 9, 1, 2, 3, 4, 5, 9})},
                             {"attention_mask", integers({1, 8}, {0, 0, 1, 1, 1, 1, 1, 0})},
                             {"position_ids", integers({1, 8}, {0, 0, 0, 1, 2, 0, 1, 0})}})[0];
    expectLogitsAt(packed, 2, model.run({{"input_ids", integers({1, 3}, {1, 2, 3})}})[0]);
    expectLogitsAt(packed, 5, model.run({{"input_ids", integers({1, 2}, {4, 5})}})[0]);
  }
}

TEST(Import, WithoutAMaskARestartAboveZeroStartsADocument) {
  TinyModel model("llama");
  model.save(model.weights());
  auto logitsOf = [&](const std::vector<double> &ids, const std::vector<double> &positions) {
    Shape shape{1, std::ssize(ids)};
    return model.run(
        {{"input_ids", integers(shape, ids)}, {"position_ids", integers(shape, positions)}})[0];
  };
  expectLogitsAt(logitsOf({1, 2, 3, 4, 5}, {2, 3, 4, 2, 3}), 3, logitsOf({4, 5}, {2, 3}));
}

TEST(Import, AMaskedZeroStartsNoDocument) {
  TinyModel model("llama");
  model.save(model.weights());
  auto holed = model.run({{"input_ids", integers({1, 3}, {1, 9, 2})},
                          {"attention_mask", integers({1, 3}, {1, 0, 1})},
                          {"position_ids", integers({1, 3}, {0, 0, 1})}})[0];
  auto plain = model.run({{"input_ids", integers({1, 2}, {1, 2})}})[0];
  expectLogitsAt(holed, 2, ArrayRef(plain).take_back(TinyModel::kVocabulary));
}

TEST(Import, OneRowOfPositionsServesTheBatch) {
  TinyModel model("llama");
  model.save(model.weights());
  HostTensor ids = integers({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(
      model.run({{"input_ids", ids}, {"position_ids", integers({1, 3}, {0, 5, 0})}}),
      model.run({{"input_ids", ids}, {"position_ids", integers({2, 3}, {0, 5, 0, 0, 5, 0})}}));
}

TEST(Import, TheLossCountsEachTargetOnce) {
  TinyModel model("llama");
  model.save(model.weights());
  HostTensor ids = integers({2, 3}, {1, 2, 3, 4, 5, 6});
  auto lossWith = [&](const char *name, const std::vector<double> &values) {
    return model.run({{"input_ids", ids}, {name, integers({2, 3}, values)}}, true).at(0).at(0);
  };
  double first = lossWith("labels", {1, 2, 3, -100, -100, -100});
  double second = lossWith("labels", {-100, -100, -100, 4, 5, -100});
  double both = lossWith("labels", {1, 2, 3, 4, 5, -100});
  EXPECT_NEAR(both, (2 * first + second) / 3, 1e-12);
  EXPECT_NEAR(lossWith("attention_mask", {1, 1, 1, 1, 1, 0}), both, 1e-12);
  EXPECT_EQ(lossWith("labels", {1, -100, -100, 4, -100, -100}), 0);
}

TEST(Import, RandomWeightsKeepADeepModelAlive) {
  for (auto [family, depth] : {std::pair("llama", R"({"num_hidden_layers":64,"vocab_size":500})"),
                               {"gpt2", R"({"n_layer":64,"vocab_size":500})"}}) {
    TinyModel model(family, depth);
    auto logits = TinyModel::run(*model.import({.length = 8}), {.randomWeights = true})[0];
    double squares = std::inner_product(logits.begin(), logits.end(), logits.begin(), 0.0);
    EXPECT_NEAR(squares / static_cast<double>(logits.size()), 1, 0.5) << family;
  }
}

TEST(Import, ANarrowModelKeepsItsConstantsAndItsPhasesWide) {
  TinyModel model("llama", R"({"head_dim":128,"rope_theta":5e7,"torch_dtype":"bfloat16"})");
  TensorFile inputs = model.fileOf(
      {{"input_ids", integers({1, 1}, {0})}, {"position_ids", integers({1, 1}, {1048575})}});
  OwningOpRef<ModuleOp> module = model.import({.inputs = &inputs, .lossOnly = true});
  module->walk([](Operation *op) {
    if (isa<arith::ConstantOp, ReduceOp>(op) || isa<math::MathDialect>(op->getDialect()))
      EXPECT_FALSE(elementOf(op->getResult(0)).isBF16()) << formatLocation(op->getLoc());
  });

  Arguments bound(getArgumentSpecs(getEntry(*module)), {.inputs = &inputs, .randomWeights = true});
  std::vector<HostTensor> arguments;
  for (size_t index = 0; index < bound.size(); ++index)
    arguments.push_back(bound.whole(index));
  std::vector<double> cosines;
  evaluate(getEntry(*module), arguments, [&](Value value, auto, const HostTensor &tensor) {
    if (value.getDefiningOp<math::CosOp>() && elementOf(value).isF64())
      cosines = tensor.toDoubles();
  });
  ASSERT_EQ(cosines.size(), 64U);
  EXPECT_NEAR(cosines[1], -0.9879, 1e-4);
}

TEST(Import, WeightsAreFactoredAndOpsAreLocatedByModule) {
  OwningOpRef<ModuleOp> module = TinyModel("llama").import();
  func::FuncOp main = getEntry(*module);
  std::map<std::string, std::string> layouts;
  for (auto [index, spec] : llvm::enumerate(getArgumentSpecs(main)))
    layouts[spec.name] = formatShape(spec.shape) + " " +
                         join(main.getArgAttrOfType<AxesAttr>(index, kAxesAttr).strings(), ",");
  EXPECT_EQ(layouts["input_ids"], "[1, 64] batch,length");
  EXPECT_EQ(layouts["model.layers.{}.self_attn.q_proj.weight"],
            "[3, 2, 2, 8, 32] ,heads,heads,kv,embed");
  EXPECT_EQ(layouts["model.layers.{}.self_attn.k_proj.weight"], "[3, 2, 8, 32] ,kv_heads,kv,embed");
  EXPECT_EQ(layouts["model.norm.weight"], "[32] ");

  std::vector<std::string> matmuls;
  main.walk([&](EinsumOp op) { matmuls.push_back(formatLocation(op.getLoc())); });
  EXPECT_THAT(ArrayRef(matmuls).take_back(2).vec(),
              ElementsAre("model.layers.*.mlp.down_proj", "lm_head"));
}

} // namespace
} // namespace mw
