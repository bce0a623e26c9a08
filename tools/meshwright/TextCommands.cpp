#include "tools/meshwright/TextCommands.h"

#include "jobs/generate/Conversation.h"
#include "jobs/model/ModelFiles.h"
#include "jobs/options/JobOptions.h"
#include "jobs/report/Json.h"
#include "jobs/tokenizer/Documents.h"
#include "runtime/tensors/Safetensors.h"
#include "support/text/Unicode.h"

#include "llvm/Support/JSON.h"

#include <unistd.h>

namespace mw {

static std::vector<std::string> readTexts(const Request &request) {
  if (request.has("prompt") + request.has("prompt-file") + request.has("inputs") != 1)
    throw InputError(request.command + " needs one of --prompt TEXT and --prompt-file FILE" +
                     (request.command == "generate" ? ", or else --inputs FILE" : ""));
  if (std::optional<std::string> path = request.get("prompt-file"))
    return text::readDocuments(*path);
  if (!request.has("prompt"))
    return {};
  std::vector<std::string> texts = request.settings.at("prompt").texts();
  for (const std::string &each : texts)
    text::requireUtf8(each, "--prompt");
  return texts;
}

/// A line of JSON with the tokens and what they spell.
static std::string describe(const text::Tokenizer &tokenizer, ArrayRef<int64_t> tokens,
                            llvm::json::Object fields = {}) {
  text::Utf8Stream stream;
  std::string spelt;
  for (int64_t token : tokens)
    spelt += stream.push(tokenizer.bytesOf(token));
  fields["text"] = spelt + stream.finish();
  fields["tokens"] = llvm::json::Array(tokens);
  return llvm::formatv("{0}\n", llvm::json::Value(std::move(fields)));
}

ExitStatus tokenizeCommand(const Request &request) {
  text::Tokenizer tokenizer = openTokenizer(modelOptions(request));
  for (const std::string &each : readTexts(request))
    print(describe(tokenizer, tokenizer.encode(each)));
  return Done;
}

/// Each line of standard input is a turn. On a terminal, one that does not fit may be said again.
static ExitStatus converse(const Request &request, const ModelOptions &model,
                           const GenerateOptions &options) {
  if (request.has("outputs") || request.has("stats") || Processes::job().size() > 1)
    throw InputError(
        "a conversation has one process, and neither --outputs nor --stats; give a --prompt");
  text::Tokenizer tokenizer = openTokenizer(model);
  Conversation conversation(model, tokenizer, request.read<ChatOptions>(), compileOptions(request),
                            options);
  warn(conversation.notes());
  bool isTerminal = ::isatty(STDIN_FILENO) != 0, streams = !request.has("json");
  inform(isTerminal ? "Each line is a turn, and Ctrl-D ends the conversation.\n" : "");
  for (std::string line; inform(isTerminal ? "> " : ""), std::getline(std::cin, line);) {
    if (trim(line).empty())
      continue;
    try {
      Generation::Row row =
          conversation
              .answer(std::string(trim(line)),
                      [&](const std::string &text) { print(streams ? text : ""); })
              .rows.front();
      print(streams ? "\n"
                    : describe(tokenizer, row.tokens,
                               llvm::json::Object{{"stop", toString(*row.stop)},
                                                  {"prefilled", row.promptTokens}}));
      if (streams && row.stop != Generation::Stop::EndToken)
        warn({std::string("the answer stopped at ") + toString(*row.stop)});
    } catch (const InputError &error) {
      if (!isTerminal)
        throw;
      warn({error.what()});
    }
  }
  return Done;
}

ExitStatus generateCommand(const Request &request) {
  ModelOptions model = modelOptions(request);
  GenerateOptions options = generateOptions(request);
  auto chat = request.read<ChatOptions>();
  if ((chat.isChat || chat.system) && model.inputs)
    throw InputError("a chat is of text, and --inputs has tokens already");
  if (chat.isChat && !request.has("prompt") && !request.has("prompt-file"))
    return converse(request, model, options);
  std::vector<std::string> texts = readTexts(request);
  std::optional<text::Tokenizer> tokenizer;
  Prompts prompts;
  if (model.inputs) {
    request.require("outputs", "--outputs FILE for the tokens that follow --inputs");
    prompts = readPrompts(TensorFile(*model.inputs));
  } else {
    tokenizer = openTokenizer(model);
    prompts = encodePrompts(model, *tokenizer, texts, chat);
    if (!chat.isChat)
      warn(notesOnPlainPrompts(model, *tokenizer, texts));
  }
  std::optional<AtomicFile> outputs, stats;
  for (auto [file, flag] : {std::pair(&outputs, "outputs"), {&stats, "stats"}})
    if (request.has(flag))
      file->emplace(Processes::job().outputPath(*request.get(flag)));

  bool streams = texts.size() == 1 && !request.has("json");
  text::Utf8Stream stream;
  Generation done =
      generate(model, prompts, compileOptions(request), options, [&](size_t, int64_t token) {
        if (streams)
          print(stream.push(tokenizer->bytesOf(token)));
      });
  if (streams)
    print(stream.finish() + "\n");
  else if (tokenizer)
    for (const Generation::Row &row : done.rows)
      print(describe(*tokenizer, row.tokens, llvm::json::Object{{"stop", toString(*row.stop)}}));

  if (stats)
    stats->write(toJson(done));
  if (outputs)
    writeSafetensors(*outputs, {{"tokens", done.tokens()}});
  if (stats)
    stats->commit();
  warn(done.decode.notes);
  inform(summarise(done));
  return Done;
}

} // namespace mw
