#include "jobs/tokenizer/GenerationConfig.h"

#include "runtime/tensors/Json.h"
#include "support/Error.h"
#include "support/Spelling.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>

namespace mw::text {

using nlohmann::json;

//===------------------------------------------------------------------------------------------===//
// Reading
//===------------------------------------------------------------------------------------------===//

namespace {

/// The settings of a file. Each that is read is removed, which leaves those that are not followed.
class UnreadSettings {
public:
  UnreadSettings(const std::filesystem::path &path, const json &object) : path(path) {
    for (const auto &[key, value] : object.items())
      if (!value.is_null())
        settings.emplace(key, value);
  }

  std::optional<double> takePositive(const char *key) {
    return take<double>(key, "a number above 0",
                        [](const json &value) { return value.is_number() && value > 0; });
  }
  std::optional<int64_t> takeInteger(const char *key) {
    return take<int64_t>(key, "an integer", isInteger);
  }
  /// One integer, or a list of them.
  std::vector<int64_t> takeTokens(const char *key) {
    if (auto found = settings.find(key); found != settings.end() && !found->second.is_array())
      found->second = json::array({found->second});
    return take<std::vector<int64_t>>(
               key, "an integer or a list of integers",
               [](const json &list) { return std::ranges::all_of(list, isInteger); })
        .value_or(std::vector<int64_t>());
  }

  const std::map<std::string, json> &rest() const { return settings; }

private:
  /// It may be written as a float, such as `2.0`.
  static bool isInteger(const json &value) {
    return value.is_number() && std::abs(value.get<double>()) < 0x1p53 &&
           std::trunc(value.get<double>()) == value.get<double>();
  }

  template <typename T>
  std::optional<T> take(const char *key, const char *expected, bool (*accepts)(const json &)) {
    auto node = settings.extract(key);
    if (!node)
      return std::nullopt;
    if (!accepts(node.mapped()))
      throw InputError(path.string() + ": '" + key + "' must be " + expected + ", but is " +
                       node.mapped().dump());
    return node.mapped().template get<T>();
  }

  std::filesystem::path path;
  std::map<std::string, json> settings;
};

/// The settings that matter only when tokens are sampled, each with the value that does nothing.
const json &samplingSettings() {
  static const json neutral{{"temperature", 1}, {"top_k", 0},         {"top_p", 1},
                            {"min_p", 0},       {"top_h", 1},         {"typical_p", 1},
                            {"eta_cutoff", 0},  {"epsilon_cutoff", 0}};
  return neutral;
}

/// The same for the others that change which tokens are picked.
const json &otherSettings() {
  static const json neutral{{"bad_words_ids", json::array()},
                            {"constraints", nullptr},
                            {"diversity_penalty", 0},
                            {"dola_layers", nullptr},
                            {"encoder_no_repeat_ngram_size", 0},
                            {"encoder_repetition_penalty", 1},
                            {"exponential_decay_length_penalty", nullptr},
                            {"force_words_ids", nullptr},
                            {"forced_bos_token_id", nullptr},
                            {"forced_eos_token_id", nullptr},
                            {"guidance_scale", 1},
                            {"length_penalty", 1},
                            {"early_stopping", false},
                            {"max_time", nullptr},
                            {"num_beam_groups", 1},
                            {"num_beams", 1},
                            {"num_return_sequences", 1},
                            {"penalty_alpha", 0},
                            {"remove_invalid_values", false},
                            {"sequence_bias", json::array()},
                            {"stop_strings", json::array()},
                            {"token_healing", false},
                            {"watermarking_config", nullptr}};
  return neutral;
}

/// Whether a setting only records where the file came from, says how transformers computes or what
/// it returns, or gives a length that `--max-new-tokens` replaces there too.
bool leavesTokensAlone(const std::string &key) {
  static const std::set<std::string> kKeys{
      "bos_token_id",    "cache_config",        "cache_implementation",   "compile_config",
      "disable_compile", "low_memory",          "decoder_start_token_id", "max_length",
      "max_new_tokens",  "prefill_chunk_size",  "renormalize_logits",     "return_dict_in_generate",
      "use_cache",       "transformers_version"};
  return key.starts_with('_') || key.starts_with("output_") || kKeys.contains(key);
}

/// A multimodal model's config.json may leave these settings to its text model.
json readModelSettings(const std::filesystem::path &path) {
  json all = readJsonObjectIfThere(path).value_or(json::object());
  if (json text = all.value("text_config", json()); text.is_object())
    for (const auto &[key, value] : text.items())
      if (all[key].is_null())
        all[key] = value;
  return all;
}

} // namespace

GenerationConfig GenerationConfig::read(const std::filesystem::path &folder) {
  std::filesystem::path modelPath = folder / "config.json",
                        ownPath = folder / "generation_config.json";
  std::optional<json> own = readJsonObjectIfThere(ownPath);
  UnreadSettings ofModel(modelPath, readModelSettings(modelPath));
  UnreadSettings settings = own ? UnreadSettings(ownPath, *own) : ofModel;

  GenerationConfig config{
      .endTokens = settings.takeTokens("eos_token_id"),
      .padding = settings.takeInteger("pad_token_id"),
      .repetitionPenalty = settings.takePositive("repetition_penalty").value_or(1),
      .noRepeatNgramSize = settings.takeInteger("no_repeat_ngram_size").value_or(0),
      .minLength = settings.takeInteger("min_length").value_or(0),
      .suppressed = settings.takeTokens("suppress_tokens"),
      .suppressedFirst = settings.takeTokens("begin_suppress_tokens"),
      .file = (own ? ownPath : modelPath).filename()};
  if (std::optional<int64_t> fewest = settings.takeInteger("min_new_tokens"))
    std::tie(config.minNewTokens, config.minLength) = std::pair(*fewest, 0);
  for (const std::vector<int64_t> &ends : {ofModel.takeTokens("eos_token_id"), config.endTokens})
    if (!ends.empty())
      config.documentEnd = ends.front();

  // Every key of generation_config.json is a setting, also one that we have never heard of.
  for (const auto &[key, value] : settings.rest()) {
    if (key == "do_sample")
      config.asksForSampling = value == true;
    else if (samplingSettings().contains(key) && value != samplingSettings()[key])
      config.ofSampling[key] = value.dump();
    else if (otherSettings().contains(key)
                 ? value != otherSettings()[key]
                 : own && !samplingSettings().contains(key) && !leavesTokensAlone(key))
      config.unfollowed[key] = value.dump();
  }
  return config;
}

//===------------------------------------------------------------------------------------------===//
// Following
//===------------------------------------------------------------------------------------------===//

bool GenerationConfig::adjust(std::span<float> logits, std::span<const int64_t> tokens,
                              int64_t generated) const {
  bool changed = repetitionPenalty != 1;
  if (changed) {
    auto penalty = static_cast<float>(repetitionPenalty);
    std::vector<bool> isPenalised(logits.size());
    for (int64_t token : tokens) {
      if (!isPenalised[token])
        logits[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
      isPenalised[token] = true;
    }
  }

  auto ban = [&](std::span<const int64_t> banned) {
    for (int64_t token : banned)
      if (token >= 0 && token < std::ssize(logits))
        logits[token] = -HUGE_VALF;
    changed |= !banned.empty();
  };
  for (int64_t first = 0, size = noRepeatNgramSize; size > 0 && first + size <= std::ssize(tokens);
       ++first)
    if (std::ranges::equal(tokens.subspan(first, size - 1), tokens.last(size - 1)))
      ban(tokens.subspan(first + size - 1, 1));
  if (generated < minNewTokens || std::ssize(tokens) < minLength)
    ban(endTokens);
  ban(suppressed);
  if (generated == 0)
    ban(suppressedFirst);
  return changed;
}

static std::string listSettings(const std::map<std::string, std::string> &settings) {
  constexpr size_t kLongestValue = 24;
  std::vector<std::string> entries;
  entries.reserve(settings.size());
  for (const auto &[key, value] : settings)
    entries.push_back(value.size() > kLongestValue ? key
                                                   : std::string(key).append(" = ").append(value));
  return join(entries, ", ");
}

std::vector<std::string> GenerationConfig::notesUnder(const Sampling &sampling) const {
  std::vector<std::string> notes;
  std::map<std::string, std::string> dropped = unfollowed;
  if (sampling.temperature > 0) {
    json given{
        {"temperature", sampling.temperature}, {"top_k", sampling.topK}, {"top_p", sampling.topP}};
    for (const auto &[key, value] : ofSampling)
      if (given[key] != json::parse(value))
        dropped.emplace(key, value);
  } else if (asksForSampling) {
    notes.push_back(
        file + " asks for sampling" +
        (ofSampling.empty() ? "" : " (" + listSettings(ofSampling) + ")") +
        ", but the likeliest token is taken unless --temperature, --top-k or --top-p is given");
  }
  if (!dropped.empty())
    notes.push_back("these settings of " + file + " are not followed: " + listSettings(dropped));
  if (endTokens.empty() && documentEnd)
    notes.push_back(file + " has no eos_token_id, so no token ends a row; that of config.json is " +
                    std::to_string(*documentEnd) + ", which --end-token would take");
  return notes;
}

} // namespace mw::text
