#include "jobs/tokenizer/Documents.h"

#include "jobs/tokenizer/Steps.h"
#include "runtime/tensors/MappedFile.h"
#include "support/Spelling.h"
#include "support/text/Unicode.h"

#include <nlohmann/json.hpp>

namespace mw::text {

std::vector<std::string> readDocuments(const std::filesystem::path &path) {
  MappedFile file(path);
  requireUtf8(file.contents(), path.string());
  std::string_view rest = withoutByteOrderMark(file.contents());
  if (std::string extension = lowercase(path.extension().string());
      extension != ".jsonl" && extension != ".ndjson")
    return {replaceAll(rest, "\r\n", "\n")};

  std::vector<std::string> documents;
  for (int64_t number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (trim(line).empty())
      continue;
    nlohmann::json record = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (record.is_discarded())
      file.refuse("line " + std::to_string(number) + " is not JSON");
    const nlohmann::json &text =
        record.is_object() ? record[record.contains("text") ? "text" : "prompt"] : record;
    if (!text.is_string())
      file.refuse("line " + std::to_string(number) +
                  R"( is neither a string nor an object with one under "text")");
    documents.push_back(text);
  }
  return documents;
}

} // namespace mw::text
