#include "frontends/text/Read.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

namespace mw {

/// MLIR's parser recurses once for each open bracket.
constexpr int kMaxNesting = 256;

/// The first line on which brackets, outside strings and comments, are nested too deep.
static std::optional<unsigned> findDeepNesting(StringRef text) {
  int depth = 0;
  unsigned number = 0;
  for (StringRef line : llvm::split(text, '\n')) {
    ++number;
    bool quoted = false;
    for (size_t at = 0; at < line.size() && (quoted || line.substr(at, 2) != "//"); ++at) {
      if (line[at] == '\\' || line.substr(at, 2) == "->")
        ++at;
      else if (line[at] == '"')
        quoted = !quoted;
      else if (!quoted && StringRef(")]}>").contains(line[at]))
        depth = std::max(depth - 1, 0);
      else if (!quoted && StringRef("([{<").contains(line[at]) && ++depth > kMaxNesting)
        return number;
    }
  }
  return std::nullopt;
}

OwningOpRef<ModuleOp> readTextIR(MLIRContext &context, const std::string &path) {
  auto refuse = [&](Location location, const Twine &why) {
    emitError(location) << why;
    return nullptr;
  };
  Location file = NameLoc::get(StringAttr::get(&context, path));
  auto buffer = llvm::MemoryBuffer::getFileAsStream(path);
  if (!buffer)
    return refuse(file, "cannot be read: " + buffer.getError().message());

  StringRef text = (*buffer)->getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  if (text.contains('\0'))
    return refuse(file, "is not text IR in UTF-8; for a Hugging Face model, name its folder");
  if (text.ltrim().starts_with("{"))
    return refuse(file, "is JSON, not text IR; for a Hugging Face model, name its folder");
  if (std::optional<unsigned> line = findDeepNesting(text))
    return refuse(FileLineColLoc::get(&context, path, *line, 1),
                  "brackets are nested more than " + Twine(kMaxNesting) + " deep");

  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text, path), SMLoc());
  return parseSourceFile<ModuleOp>(sources, &context);
}

} // namespace mw
