// Safetensors and .npz files, sound and unsound.
#include "runtime/tensors/TensorFile.h"

#include "runtime/tensors/Safetensors.h"
#include "tests/unit/support/Refusal.h"
#include "tests/unit/support/ScratchFolder.h"

#include <unistd.h>
#include <zip.h>

#include <numeric>

namespace mw {
namespace {

using testing::ElementsAre;

template <typename T>
std::string bytesOf(std::initializer_list<T> values) {
  return {reinterpret_cast<const char *>(values.begin()), values.size() * sizeof(T)};
}

std::string safetensors(const std::string &header, const std::string &data) {
  return bytesOf<uint64_t>({header.size()}) + header + data;
}

std::string npy(const std::string &code, const std::string &shape, const std::string &data,
                const std::string &columnMajor = "False") {
  std::string header =
      "{'descr': '" + code + "', 'fortran_order': " + columnMajor + ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY" + bytesOf<uint16_t>({1, static_cast<uint16_t>(header.size())}) + header + data;
}

class TensorFileTest : public testing::Test {
protected:
  TensorFile open(std::string_view contents) { return TensorFile(folder.write("file", contents)); }

  std::string zipped(const char *name, const std::string &contents, int method = ZIP_CM_STORE) {
    zip_t *archive = zip_open((folder / "zip").c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
    zip_file_add(archive, name, zip_source_buffer(archive, contents.data(), contents.size(), 0), 0);
    zip_set_file_compression(archive, 0, method, 0);
    zip_close(archive);
    return folder.read("zip");
  }

  ScratchFolder folder;
};

TEST_F(TensorFileTest, EveryTypeIsWrittenAlignedAndReadBack) {
  std::vector<double> values{1, 0, 1};
  std::map<std::string, HostTensor> tensors;
  for (int code = 0; code <= static_cast<int>(DType::F64); ++code) {
    auto dtype = static_cast<DType>(code);
    tensors.emplace(toString(dtype), HostTensor::of(dtype, {3, 1}, values));
  }
  tensors["scalar"] = HostTensor::allocate(DType::F32, {});
  tensors["empty"] = HostTensor::allocate(DType::F32, {0, 2});
  writeSafetensors(folder / "all", tensors);

  TensorFile file(folder / "all");
  EXPECT_EQ(file.names().size(), tensors.size());
  for (const auto &[name, written] : tensors) {
    HostTensor read = file.at(name).read();
    EXPECT_EQ(read.dtype, written.dtype);
    EXPECT_EQ(read.shape, written.shape);
    EXPECT_EQ(read.toDoubles(), written.toDoubles());
    EXPECT_EQ(reinterpret_cast<uintptr_t>(read.data.get()) % byteWidth(read.dtype), 0U);
  }
}

int64_t residentBytes() {
  int64_t total = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> total >> resident;
  return resident * ::sysconf(_SC_PAGESIZE);
}

TEST_F(TensorFileTest, ALargeTensorIsStreamedAndItsPagesAreGivenBack) {
  constexpr int64_t kSize = (8 << 20) + 5;
  int64_t largestRequest = 0;
  AtomicFile output(folder / "large");
  writeSafetensors(output, std::vector<TensorSpec>{{"x", DType::I32, {kSize}}},
                   [&](size_t, int64_t first, int64_t count, std::byte *target) {
                     auto *values = reinterpret_cast<int32_t *>(target);
                     std::iota(values, values + count, first);
                     largestRequest = std::max(largestRequest, count);
                   });
  EXPECT_LT(largestRequest, kSize / 4);

  TensorFile file(folder / "large");
  HostTensor tensor = file.at("x").read();
  const auto *values = reinterpret_cast<const int32_t *>(tensor.data.get());
  int64_t index = 0;
  while (index < kSize && values[index] == index)
    ++index;
  EXPECT_EQ(index, kSize);
  int64_t whileHeld = residentBytes();
  tensor.data.reset();
  EXPECT_GT(whileHeld - residentBytes(), tensor.bytes() * 3 / 4);
}

TEST_F(TensorFileTest, ATensorOutlivesItsFile) {
  std::string header = R"({"x":{"dtype":"U16","shape":[2],"data_offsets":[0,4]},)"
                       R"("y":{"dtype":"I16","shape":[1],"data_offsets":[4,6]}})";
  std::string contents = safetensors(header, bytesOf<uint16_t>({65535, 2, 65535}));
  EXPECT_THAT(open(contents).at("x").read().toDoubles(), ElementsAre(65535, 2));
  HostTensor mapped = open(contents).at("y").read();
  EXPECT_THAT(mapped.toDoubles(), ElementsAre(-1));
}

TEST_F(TensorFileTest, AnUnsupportedTypeIsRefusedOnlyWhenAskedFor) {
  std::string header = R"( {"x":{"dtype":"F4","shape":[6],"data_offsets":[0,3]},)"
                       R"("y":{"dtype":"U8","shape":[1],"data_offsets":[3,4]}})";
  TensorFile file = open(safetensors(header, bytesOf<uint8_t>({1, 2, 3, 4})));
  EXPECT_THAT(file.at("y").read().toDoubles(), ElementsAre(4));
  EXPECT_REFUSED(file.at("x"), "tensor 'x' has the unsupported dtype 'F4'");
}

TEST_F(TensorFileTest, UnsoundHeadersAreRefused) {
  auto entry = [](const std::string &name, const std::string &dtype, const std::string &shape,
                  const std::string &offsets) {
    return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape +
           R"(],"data_offsets":[)" + offsets + "]}";
  };
  const std::pair<std::string, const char *> cases[] = {
      {entry("x", "F32", "3", "0,12"), "truncated: tensor 'x' ends at byte 12"},
      {entry("x", "F32", "3", "0,8"), "takes 12 bytes, but its offsets are [0, 8]"},
      {entry("x", "F32", "2", "8,0"), "its offsets are [8, 0]"},
      {entry("x", "F32", "1", "0,4"), "4 bytes after its last tensor"},
      {entry("x", "F32", "1", "4,8"), "'x' follows a gap"},
      {entry("x", "F32", "2", "0,8") + "," + entry("y", "F32", "1", "4,8"), "'y' overlaps"},
      {entry("x", "F4", "8", "0,9"), "truncated: tensor 'x' ends at byte 9"},
      {entry("x", "F32", "4294967296,4294967296", "0,0"), "impossibly large"},
      {entry("x", "F32", "-2", "0,8"), "whole numbers"},
      {entry("x", "F32", "2", "0,18446744073709551615"), "whole numbers"},
      {R"("x":7)", "needs a 'dtype'"},
      {R"("x":)", "malformed JSON"},
  };
  for (const auto &[entries, message] : cases)
    EXPECT_REFUSED(open(safetensors("{" + entries + "}", "12345678")), message);
}

TEST_F(TensorFileTest, OtherKindsOfFileAreNamed) {
  EXPECT_REFUSED(open(""), "is empty");
  EXPECT_REFUSED(open("<html>Not found</html>"), "neither a safetensors file nor an .npz");
  EXPECT_REFUSED(open("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull");
  EXPECT_REFUSED(open(npy("|u1", "(1,)", "x")), "numpy.savez");
  EXPECT_REFUSED(open(zipped("archive/data.pkl", "pickle")), "torch.save");
  EXPECT_REFUSED(TensorFile(folder.path()), "is a folder");
  EXPECT_REFUSED(TensorFile(folder / "absent"), "absent: cannot be read: No such file");
}

TEST_F(TensorFileTest, EveryTruncationIsRefused) {
  writeSafetensors(folder / "whole", {{"x", HostTensor::allocate(DType::F32, {3})}});
  for (const std::string &whole : {folder.read("whole"), zipped("x.npy", npy("|u1", "(1,)", "x"))})
    for (size_t size = 0; size < whole.size(); ++size)
      EXPECT_REFUSED(open(whole.substr(0, size)), (folder / "file").string());
}

TEST_F(TensorFileTest, ArchivesMayBeStoredOrDeflated) {
  std::string data = bytesOf<int32_t>({1, 2, 3, 4, 5, -6});
  for (int method : {ZIP_CM_STORE, ZIP_CM_DEFLATE}) {
    HostTensor tensor =
        open(zipped("ids.npy", npy("<i4", "(2, 3)", data), method)).at("ids").read();
    EXPECT_EQ(tensor.dtype, DType::I32);
    EXPECT_THAT(tensor.shape, ElementsAre(2, 3));
    EXPECT_THAT(tensor.toDoubles(), ElementsAre(1, 2, 3, 4, 5, -6));
  }
  EXPECT_THAT(open(zipped("x.npy", npy("<i4", "(2, 3)", data, "True"))).at("x").read().toDoubles(),
              ElementsAre(1, 3, 5, 2, 4, -6));
  EXPECT_THAT(open(zipped("x.npy", npy("|u1", "()", "A"))).at("x").read().toDoubles(),
              ElementsAre(65));
}

TEST_F(TensorFileTest, UnsoundArraysAreRefused) {
  EXPECT_REFUSED(open(zipped("x.npy", npy(">i4", "(1,)", "1234"))), "unsupported dtype '>i4'");
  EXPECT_REFUSED(open(zipped("x.npy", npy("<i4", "(2,)", "1234"))), "do not make its shape [2]");
  EXPECT_REFUSED(open(zipped("x.npy", npy("<i4", "(a,)", "1234"))), "no valid shape");
  std::string damaged = zipped("x.npy", npy("<i4", "(1,)", "1234"));
  damaged[damaged.find("1234")] = '9';
  EXPECT_REFUSED(open(damaged), "array 'x' is damaged");
}

TEST_F(TensorFileTest, APipeIsRead) {
  writeSafetensors(folder / "x", {{"x", HostTensor::allocate(DType::F32, {3})}});
  std::string contents = folder.read("x");
  int ends[2];
  ASSERT_EQ(::pipe(ends), 0);
  ASSERT_EQ(::write(ends[1], contents.data(), contents.size()), std::ssize(contents));
  ::close(ends[1]);
  EXPECT_THAT(TensorFile("/dev/fd/" + std::to_string(ends[0])).names(), ElementsAre("x"));
  ::close(ends[0]);
}

} // namespace
} // namespace mw
