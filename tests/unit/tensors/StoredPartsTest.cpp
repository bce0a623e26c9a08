// How a weight's name binds it to the tensors of a checkpoint.
#include "runtime/tensors/StoredParts.h"

#include "runtime/tensors/TensorFile.h"
#include "runtime/tensors/WeightName.h"
#include "tests/unit/support/Refusal.h"
#include "tests/unit/support/ScratchFolder.h"

namespace mw {
namespace {

std::vector<std::string> tensorsOf(const std::string &name, const Shape &shape) {
  std::vector<std::string> names;
  for (const StoredPart &part : storedParts({name, DType::F32, shape, Shape{shape.back()}}))
    names.push_back(part.tensor);
  return names;
}

TEST(StoredParts, AnIndexRunsOverTheLeadingDimensions) {
  using testing::ElementsAre;
  EXPECT_THAT(tensorsOf("h.{}.w", {2, 4}), ElementsAre("h.0.w", "h.1.w"));
  EXPECT_THAT(tensorsOf("h.{i+9}.w", {2, 4}), ElementsAre("h.9.w", "h.10.w"));
  EXPECT_THAT(tensorsOf("{6i+j+1}", {2, 2, 4}), ElementsAre("1", "2", "7", "8"));
  EXPECT_EQ(WeightName::spellIndex(1, Shape{6, 1}), "{6i+j+1}");
  EXPECT_EQ(WeightName::spellIndex(0, Shape{1}), "{}");
}

TEST(StoredParts, OtherBracesAndBracketsAreOrdinaryCharacters) {
  for (const char *name : {"{j}", "{3}", "{i+}", "{i+1+j}", "{i", "w[1]", "w[:2]", "w[0:2].b"})
    EXPECT_THAT(tensorsOf(name, {4}), testing::ElementsAre(name));
}

TEST(StoredParts, ANameMustFitTheShapes) {
  for (const char *name : {"{i+j}", "w[2:5]", "w[2:2]"})
    EXPECT_REFUSED(tensorsOf(name, {4}), "does not fit its shape");
}

TEST(StoredParts, RowsAreJoinedOnlyIfTheyMakeUpTheirTensor) {
  ScratchFolder folder;
  std::vector<TensorSpec> specs{{"w[1:3]", DType::U8, {4}, Shape{3, 2}},
                                {"v[1:2]", DType::U8, {2}, Shape{3, 2}},
                                {"w[0:1]", DType::U8, {2}, Shape{3, 2}}};
  AtomicFile file(folder / "parts");
  writeAsStored(file, specs, [](size_t tensor, int64_t first, int64_t count, std::byte *target) {
    for (int64_t index = 0; index < count; ++index)
      target[index] = static_cast<std::byte>(10 * tensor + first + index);
  });
  TensorFile written(folder / "parts");
  EXPECT_THAT(written.names(), testing::ElementsAre("v[1:2]", "w"));
  EXPECT_EQ(written.at("w").shape, (Shape{3, 2}));
  EXPECT_THAT(written.at("w").read().toDoubles(), testing::ElementsAre(20, 21, 0, 1, 2, 3));
}

} // namespace
} // namespace mw
