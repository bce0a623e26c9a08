#include "frontends/text/Read.h"

#include "frontends/text/BooleanConstants.h"
#include "support/Spelling.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SourceMgr.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Parser/Parser.h"

namespace mw {

/// MLIR's parser recurses once for each open bracket.
constexpr size_t kMaxNesting = 256;
/// For `%a#n`, it makes room for n results before it looks `%a` up.
constexpr size_t kMaxResultDigits = 6;
constexpr uint64_t kMaxBytes = uint64_t{2} << 30;

static std::nullptr_t refuse(Location location, const Twine &why) {
  emitError(location) << why;
  return nullptr;
}

/// Adds the brackets of a line, outside strings and comments, to those that have yet to be closed.
/// Gives the reason if the line would exhaust the parser's stack or its memory.
static std::optional<std::string> scanLine(StringRef line, std::string &closers) {
  constexpr StringRef kOpening = "([{<", kClosing = ")]}>";
  bool quoted = false;
  for (size_t at = 0; closers.size() <= kMaxNesting; ++at) {
    at = line.find_first_of(quoted ? "\"\\" : "\"/-#([{<>}])", at);
    if (at == StringRef::npos || line.substr(at, 2) == "//")
      return std::nullopt;
    if (line[at] == '\\' || line.substr(at, 2) == "->")
      ++at;
    else if (line[at] == '"')
      quoted = !quoted;
    else if (kOpening.contains(line[at]))
      closers += kClosing[kOpening.find(line[at])];
    else if (closers.ends_with(line[at]))
      closers.pop_back();
    else if (line[at] == '#' &&
             line.substr(at + 1).take_while(llvm::isDigit).size() > kMaxResultDigits)
      return "no op has a million results";
  }
  return "brackets are nested more than " + std::to_string(kMaxNesting) + " deep";
}

static LogicalResult checkLimits(MLIRContext &context, StringRef text, StringRef path) {
  std::string closers;
  unsigned number = 0;
  auto here = [&] { return emitError(FileLineColLoc::get(&context, path, number, 1)); };
  StringRef last;
  for (StringRef line : llvm::split(text.rtrim(), '\n')) {
    ++number;
    if (std::optional<std::string> excess = scanLine(last = line, closers))
      return here() << *excess;
  }
  // If the file ends with a brace, it is not truncated, and the parser finds the stray bracket.
  if (!closers.empty() && !last.starts_with("}"))
    return here() << "the file ends before its brackets are closed; it may be truncated";
  return success();
}

OwningOpRef<ModuleOp> parseTextIR(MLIRContext &context, const llvm::MemoryBuffer &buffer) {
  StringRef text = buffer.getBuffer(), path = buffer.getBufferIdentifier();
  Location file = NameLoc::get(StringAttr::get(&context, path));
  text = withoutByteOrderMark(text);
  if (text.starts_with("ML\xEFR"))
    return refuse(file, "is MLIR bytecode; save the text that as_text() or mlir_module() gives");
  if (text.contains('\0'))
    return refuse(file, "is not text IR in UTF-8; for a Hugging Face model, name its folder");
  if (text.ltrim().starts_with("{"))
    return refuse(file, "is JSON, not text IR; for a Hugging Face model, name its folder");
  if (failed(checkLimits(context, text, path)))
    return nullptr;

  std::optional<std::string> packed = packBooleanConstants(text);
  if (packed)
    text = *packed;

  // Debug locations are defined after the module.
  ScopedDiagnosticHandler hint(&context, [](Diagnostic &diagnostic) {
    if (StringRef(diagnostic.str()).ends_with("location alias was never defined"))
      diagnostic << "; the file may be truncated";
    return failure();
  });
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text, path), SMLoc());
  return parseSourceFile<ModuleOp>(sources, &context);
}

Attribute parseAttributeText(MLIRContext &context, StringRef text) {
  return succeeded(checkLimits(context, text, "attribute")) ? parseAttribute(text, &context)
                                                            : Attribute();
}

OwningOpRef<ModuleOp> readTextIR(MLIRContext &context, const std::string &path) {
  Location file = NameLoc::get(StringAttr::get(&context, path));
  if (uint64_t bytes = 0; !llvm::sys::fs::file_size(path, bytes) && bytes > kMaxBytes)
    return refuse(file, "is larger than 2 GiB; make the weights arguments, and not constants");
  auto buffer = llvm::MemoryBuffer::getFileAsStream(path);
  if (!buffer)
    return refuse(file, "cannot be read: " + buffer.getError().message());
  return parseTextIR(context, **buffer);
}

} // namespace mw
