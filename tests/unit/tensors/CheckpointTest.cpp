// Which file of a folder gives which weight.
#include "runtime/tensors/Checkpoint.h"

#include "runtime/tensors/Safetensors.h"
#include "tests/unit/support/Refusal.h"
#include "tests/unit/support/ScratchFolder.h"

namespace mw {
namespace {

class CheckpointTest : public testing::Test {
protected:
  void save(std::string_view file, const std::map<std::string, double> &scalars) {
    std::map<std::string, HostTensor> tensors;
    for (const auto &[name, value] : scalars)
      tensors[name] = HostTensor::of(DType::F32, {}, {&value, 1});
    writeSafetensors(folder / file, tensors);
  }

  void index(const std::string &entries, const std::string &subfolder = "") {
    folder.write(subfolder + "model.safetensors.index.json", R"({"weight_map":{)" + entries + "}}");
  }

  Checkpoint open() { return Checkpoint(folder.path()); }
  static double valueOf(const StoredTensor *tensor) { return tensor->read().toDoubles().front(); }

  ScratchFolder folder;
};

TEST_F(CheckpointTest, TheIndexDecides) {
  save("one.safetensors", {{"a", 1}, {"b", -1}, {"unlisted", -1}});
  save("two.safetensors", {{"a", -1}, {"b", 2}});
  save("model.safetensors", {{"a", -1}, {"b", -1}});
  folder.write("consolidated.safetensors", "never opened");
  index(R"("a":"one.safetensors","b":"two.safetensors")");
  Checkpoint checkpoint = open();
  EXPECT_EQ(valueOf(checkpoint.find("a")), 1);
  EXPECT_EQ(valueOf(checkpoint.find("b")), 2);
  EXPECT_EQ(checkpoint.find("unlisted"), nullptr);
}

TEST_F(CheckpointTest, WithoutAnIndexOnlyTheSingleFileCounts) {
  save("model.safetensors", {{"a", 1}});
  save("consolidated.safetensors", {{"a", -1}});
  EXPECT_EQ(valueOf(open().find("a")), 1);
}

TEST_F(CheckpointTest, AllMissingShardsAreNamedBeforeAnyIsOpened) {
  folder.write("1.safetensors", "damaged");
  index(R"("a":"1.safetensors","b":"2.safetensors","c":"3.safetensors")");
  EXPECT_REFUSED(open(), "missing: 2.safetensors, 3.safetensors");
}

TEST_F(CheckpointTest, AWrongIndexIsRefused) {
  save("one.safetensors", {{"a", 1}});
  index(R"("b":"one.safetensors")");
  EXPECT_REFUSED(open(), "puts 'b' in one.safetensors, which does not hold it");
  index("");
  EXPECT_REFUSED(open(), "has no 'weight_map'");
}

TEST_F(CheckpointTest, NamesStayInTheFolderButLinksMayLeaveIt) {
  save("blob", {{"a", 1}});
  for (const std::string &name : {std::string("../blob"), (folder / "blob").string()}) {
    index(R"("a":")" + name + '"', "snapshot/");
    EXPECT_REFUSED(Checkpoint(folder / "snapshot"), "must name a file inside the folder");
  }
  index(R"("a":"shard")", "snapshot/");
  std::filesystem::create_symlink("../blob", folder / "snapshot/shard");
  EXPECT_EQ(valueOf(Checkpoint(folder / "snapshot").find("a")), 1);
}

TEST_F(CheckpointTest, AFolderWithoutWeightsSaysWhatToDo) {
  EXPECT_FALSE(Checkpoint::existsIn(folder.path()));
  EXPECT_REFUSED(open(), "--random-weights");
  folder.write("pytorch_model.bin", "pickle");
  EXPECT_REFUSED(open(), "save_pretrained");
}

TEST_F(CheckpointTest, APrefixIsOptionalButTheExactNameWins) {
  save("model.safetensors", {{"wte", 1}, {"model.norm", 2}, {"x", 3}, {"model.x", 4}});
  Checkpoint checkpoint = open();
  EXPECT_EQ(checkpoint.resolve("transformer.wte"), "wte");
  EXPECT_EQ(checkpoint.resolve("norm"), "model.norm");
  EXPECT_EQ(checkpoint.resolve("x"), "x");
  EXPECT_EQ(checkpoint.resolve("model.x"), "model.x");
  EXPECT_EQ(checkpoint.resolve("encoder.wte"), std::nullopt);
}

} // namespace
} // namespace mw
