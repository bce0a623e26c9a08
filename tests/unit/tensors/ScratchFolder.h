// A folder for one test's files, and a matcher for the messages about them.
#pragma once

#include "support/Error.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <gmock/gmock.h>

namespace mw {

class ScratchFolder {
public:
  ScratchFolder() {
    std::string name = std::filesystem::temp_directory_path() / "meshwright-XXXXXX";
    if (!::mkdtemp(name.data()))
      throw std::runtime_error("cannot make " + name);
    root = name;
  }
  ScratchFolder(const ScratchFolder &) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(root); }

  const std::filesystem::path &path() const { return root; }
  std::filesystem::path operator/(std::string_view name) const { return root / name; }

  std::filesystem::path write(std::string_view name, std::string_view contents) const {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name, std::ios::binary) << contents;
    return root / name;
  }

  std::string read(std::string_view name) const {
    std::ifstream file(root / name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

private:
  std::filesystem::path root;
};

/// The message of the InputError that `action` throws.
inline std::string refusalOf(const std::function<void()> &action) {
  try {
    action();
  } catch (const InputError &error) {
    return error.what();
  }
  return "(accepted)";
}

} // namespace mw

/// Expects `statement` to throw an InputError whose message holds `text`.
#define EXPECT_REFUSED(statement, text)                                                            \
  EXPECT_THAT(::mw::refusalOf([&] { (void)(statement); }), testing::HasSubstr(text))
