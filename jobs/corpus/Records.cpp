#include "jobs/corpus/Records.h"

#include "jobs/corpus/TextWorker.h"
#include "support/Error.h"
#include "support/JsonDepth.h"
#include "support/Spelling.h"

#include <zlib.h>

#include <cstring>
#include <istream>

namespace mw::text {
namespace {

using Visit = std::function<void(Record)>;

/// zlib reads a file that is not compressed as it is.
class GzipBuffer : public std::streambuf {
public:
  explicit GzipBuffer(const std::filesystem::path &path)
      : path(path), file(::gzopen(path.c_str(), "rbe"), ::gzclose) {
    if (!file)
      throw InputError(path.string() + ": cannot be read: " + std::strerror(errno));
    refill();
    gbump(static_cast<int>(unread().size() - withoutByteOrderMark(unread()).size()));
  }

  std::string_view unread() const { return {gptr(), egptr()}; }

private:
  int_type underflow() override { return refill(); }

  int_type refill() {
    int count = ::gzread(file.get(), bytes.data(), bytes.size()), status = Z_OK;
    if (const char *reason = ::gzerror(file.get(), &status); status != Z_OK)
      throw InputError(path.string() + ": cannot be read" +
                       std::string(reason).substr(path.string().size()));
    setg(bytes.data(), bytes.data(), bytes.data() + count);
    return count == 0 ? traits_type::eof() : traits_type::to_int_type(bytes.front());
  }

  std::filesystem::path path;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file;
  std::vector<char> bytes = std::vector<char>(1 << 18);
};

void readLines(std::istream &in, const Visit &visit) {
  int64_t number = 1;
  for (std::string line; std::getline(in, line); ++number)
    if (!trim(line).empty())
      visit({.contents = line, .number = number});
}

/// Each element is dropped as soon as it has been parsed.
void readArray(std::istream &in, const std::filesystem::path &path, const Visit &visit) try {
  using Event = nlohmann::json::parse_event_t;
  int64_t number = 0;
  std::ignore = nlohmann::json::parse(in, [&](int depth, Event event, nlohmann::json &value) {
    limitJsonDepth(depth, path.native());
    bool isElement = depth == 1 && (event == Event::value || event == Event::object_end ||
                                    event == Event::array_end);
    if (isElement && !value.is_discarded())
      visit({.contents = value.dump(), .unit = "record", .number = ++number});
    return !isElement;
  });
} catch (const nlohmann::json::exception &error) {
  std::string_view reason = error.what();
  throw InputError(path.string() +
                   ": is not JSON:" + std::string(reason.substr(reason.find(']') + 1)));
}

/// A document is cut only between a letter and a space before another, where no token spans.
void readDocument(std::istream &in, const Visit &visit) {
  constexpr size_t kPartBytes = 1 << 16;
  auto isLetter = [](char byte) {
    return std::isalpha(static_cast<unsigned char>(byte)) != 0 && byte > 0;
  };
  Record part{.isJson = false, .closes = false};
  for (std::string &text = part.contents; in;) {
    size_t before = text.size();
    text.resize(before + kPartBytes);
    text.resize(before + in.read(&text[before], kPartBytes).gcount());
    for (size_t space = text.size() - 2; in && space > before + 1; --space) {
      if (text[space] != ' ' || !isLetter(text[space - 1]) || !isLetter(text[space + 1]))
        continue;
      std::string rest = text.substr(space - 1);
      text.resize(space);
      visit(part);
      part.number += std::ranges::count(text, '\n');
      part.opens = false;
      text = rest;
      break;
    }
  }
  part.closes = true;
  visit(part);
}

void readParquet(const std::filesystem::path &path, const Visit &visit) {
  std::unique_ptr<PythonProcess> worker =
      startTextWorker("pyarrow", path.string() + ": Parquet is read");
  int64_t number = 0;
  for (nlohmann::json batch = worker->ask({{"parquet", path}}); batch.contains("rows");
       batch = worker->ask(nlohmann::json::object()))
    for (const nlohmann::json &row : batch["rows"])
      visit({.contents = row, .unit = "row", .number = ++number});
}

} // namespace

void forEachRecord(const std::filesystem::path &path, const Visit &visit) {
  auto extensionOf = [](const std::filesystem::path &name) {
    return lowercase(name.extension().string());
  };
  std::string extension = extensionOf(extensionOf(path) == ".gz" ? path.stem() : path);
  if (extension == ".parquet")
    return readParquet(path, visit);
  GzipBuffer buffer(path);
  std::istream in(&buffer);
  in.exceptions(std::ios::badbit);
  if (extension == ".json" && trim(buffer.unread()).starts_with('['))
    readArray(in, path, visit);
  else if (extension == ".json" || extension == ".jsonl" || extension == ".ndjson")
    readLines(in, visit);
  else
    readDocument(in, visit);
}

} // namespace mw::text
