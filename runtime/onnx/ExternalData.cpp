#include "runtime/onnx/ExternalData.h"

#include <algorithm>
#include <charconv>

namespace fs = std::filesystem;

namespace mw::onnx {

static bool isInside(const fs::path &file, const fs::path &folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

const MappedFile &ExternalData::open(const std::string &subject, const std::string &location) {
  if (auto known = files.find(location); known != files.end())
    return known->second;
  std::string claim = subject + " is in '" + location + "', which ";
  fs::path name = location;
  if (name.empty() || location.find('\0') != std::string::npos || !name.is_relative() ||
      std::find(name.begin(), name.end(), "..") != name.end())
    model.refuse(claim + "does not name a file in the model's folder");

  std::error_code error;
  fs::path folder = fs::canonical(fs::absolute(model.path()).parent_path(), error);
  fs::path file = error ? fs::path() : fs::canonical(folder / name, error);
  if (error)
    model.refuse(claim + "cannot be read: " + error.message());
  if (!isInside(file, folder))
    model.refuse(claim + "is a link out of the model's folder; copy the file there");
  if (!fs::is_regular_file(file, error))
    model.refuse(claim + "is not a regular file");
  return files.emplace(location, file).first->second;
}

ExternalData::Extent ExternalData::find(const std::string &tensor,
                                        const std::map<std::string, std::string> &entries,
                                        size_t bytes) {
  std::string subject = "the data of '" + tensor + "'";
  auto number = [&](const std::string &key, size_t value) {
    if (!entries.contains(key))
      return value;
    const std::string &text = entries.at(key);
    auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size())
      model.refuse(subject + " has the " + key + " '" + text + "', which is not a number of bytes");
    return value;
  };
  size_t offset = number("offset", 0), length = number("length", bytes);
  if (length != bytes)
    model.refuse(subject + " has " + std::to_string(length) + " bytes, but its shape needs " +
                 std::to_string(bytes));

  const MappedFile &file =
      open(subject, entries.contains("location") ? entries.at("location") : "");
  size_t size = file.contents().size();
  if (offset > size || bytes > size - offset)
    file.refuse("is truncated: it has " + std::to_string(size) + " bytes, but " + subject + " is " +
                std::to_string(bytes) + " bytes from " + std::to_string(offset) + " on");
  return {file, offset};
}

} // namespace mw::onnx
