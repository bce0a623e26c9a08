#include "jobs/generate/Conversation.h"

#include "sharding/Parse.h"
#include "support/Error.h"
#include "support/text/Unicode.h"

namespace mw {

static nlohmann::json openingOf(const ChatOptions &chat) {
  if (!chat.system)
    return nlohmann::json::array();
  text::requireUtf8(*chat.system, "--system");
  return nlohmann::json::array({text::message("system", *chat.system)});
}

Prompts encodePrompts(const ModelOptions &model, const text::Tokenizer &tokenizer,
                      ArrayRef<std::string> texts, const ChatOptions &chat) {
  if (chat.system && !chat.isChat)
    throw InputError("--system is for --chat");
  std::optional<text::ChatTemplate> chatTemplate;
  if (chat.isChat)
    chatTemplate.emplace(*findCompanionFolder(model), tokenizer);
  Prompts prompts;
  for (const std::string &text : texts) {
    nlohmann::json messages = openingOf(chat);
    messages.push_back(text::message("user", text));
    prompts.push_back(text.empty()   ? std::vector<int64_t>()
                      : chatTemplate ? chatTemplate->ask(messages, std::time(nullptr))
                                     : tokenizer.encode(text));
  }
  return prompts;
}

std::vector<std::string> notesOnPlainPrompts(const ModelOptions &model,
                                             const text::Tokenizer &tokenizer,
                                             ArrayRef<std::string> texts) {
  auto isPlain = [&](StringRef text) {
    return llvm::none_of(tokenizer.specialTokens(),
                         [&](const std::string &token) { return text.contains(token); });
  };
  if (llvm::none_of(texts, isPlain) || !text::ChatTemplate::existsIn(*findCompanionFolder(model)))
    return {};
  return {"this model has a chat template, but the prompt is continued as plain text; pass --chat "
          "to have it answered"};
}

/// By default the cache ends before a long rope would begin, which changes all earlier keys.
static LengthLimit limitOfConversation(const ModelOptions &model) {
  constexpr int64_t kUsualLength = 8192;
  TextLimits text = readTextLimits(model);
  return LengthLimit::of(
      text, model.length.value_or(std::min(
                kUsualLength, text.ropeSwitch.value_or(text.maxLength.value_or(kUsualLength)))));
}

static ModelOptions forTurns(ModelOptions model, const LengthLimit &limit,
                             const CompileOptions &compileOptions, const GenerateOptions &options,
                             bool isPrefill) {
  constexpr int64_t kUsualChunk = 64;
  if (!model.isResizable() || model.batch > 1)
    throw InputError(
        "a conversation is one row of a Hugging Face model; give other programs a --prompt");
  const auto &[mesh, rules, devices] = compileOptions.placement;
  int64_t chunk = std::min(options.prefill.chunk.value_or(kUsualChunk), limit.tokens);
  model.length = limit.tokens;
  model.serving = {.chunk = isPrefill ? chunk : 1,
                   .longestChunk = chunk,
                   .slotMultiple = mesh ? parseMesh(*mesh, devices).deviceCount() : 1};
  return model;
}

static PrefillOptions recurring(PrefillOptions options) {
  options.recurs = true;
  return options;
}

Conversation::Conversation(const ModelOptions &model, const text::Tokenizer &tokenizer,
                           const ChatOptions &chat, const CompileOptions &compileOptions,
                           const GenerateOptions &options)
    : tokenizer(tokenizer), options(options), chatTemplate(*findCompanionFolder(model), tokenizer),
      config(configure(model, options)), limit(limitOfConversation(model)), seed(model.seed),
      decode(forTurns(model, limit, compileOptions, options, /*isPrefill=*/false)),
      prefill(forTurns(model, limit, compileOptions, options, /*isPrefill=*/true)),
      engine(decode, &prefill, compileOptions, recurring(options.prefill)),
      messages(openingOf(chat)) {}

std::vector<std::string> Conversation::notes() const {
  std::vector<std::string> notes = engine.decodeReport().notes;
  llvm::append_range(notes, config.notesUnder(options.sampling));
  return notes;
}

Generation Conversation::answer(const std::string &turn,
                                function_ref<void(const std::string &)> observer) {
  text::requireUtf8(turn, "the turn");
  nlohmann::json asked = messages;
  asked.push_back(text::message("user", turn));
  std::vector<int64_t> tokens = chatTemplate.ask(asked, start);
  checkPrompts({tokens}, decode, limit);

  // A template may write an earlier turn otherwise than it was said. A window or a recurrence
  // cannot go back a little, so the cache is then filled again from position 0.
  bool continues =
      sequence.fed < std::ssize(tokens) &&
      std::equal(tokens.begin(), tokens.begin() + sequence.fed, sequence.tokens.begin());
  sequence = {tokens, continues ? sequence.fed : 0};

  Generation done{.padding = config.paddingToken()};
  done.rows.push_back({sequence.pending()});
  text::Utf8Stream stream;
  std::string said;
  auto say = [&](const std::string &text) {
    said += text;
    observer(text);
  };
  auto observe = [&](size_t, int64_t token) { say(stream.push(tokenizer.bytesOf(token))); };
  TokenLoop{options, config, limit, seed + messages.size() / 2, observe}.run(engine, {&sequence, 1},
                                                                             limit.tokens, done);
  say(stream.finish());
  messages = asked;
  messages.push_back(text::message("assistant", said));
  done.prefill = engine.prefillReport();
  done.decode = engine.decodeReport();
  return done;
}

} // namespace mw
