// Typed access to the fields of a `config.json`.
#pragma once

#include "support/Spelling.h"

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace mw {

/// The whole file, or an object within it. A null field reads as an absent one. A field of the
/// wrong kind gives an InputError that names the file and the field.
class Config {
public:
  explicit Config(const std::filesystem::path &file);
  /// The folder's `config.json`. If there is no such folder, that of the well-known model of that
  /// name.
  static std::optional<Config> ofModel(const std::filesystem::path &folder);

  /// Whether the field is there and not null.
  bool has(const std::string &key) const { return find(key) != nullptr; }
  /// Whether it is there and null, for the few fields where that differs from being absent.
  bool isNull(const std::string &key) const;

  /// It may be written as a float, such as `4096.0`.
  std::optional<int64_t> integer(const std::string &key) const;
  /// An integer that is not negative.
  std::optional<int64_t> count(const std::string &key) const;
  /// A count above 0.
  std::optional<int64_t> size(const std::string &key) const;
  /// Not negative.
  std::optional<double> number(const std::string &key) const;
  std::optional<bool> flag(const std::string &key) const;
  std::optional<std::string> text(const std::string &key) const;
  std::optional<std::vector<std::string>> texts(const std::string &key) const;
  /// Above 0.
  std::optional<double> positive(const std::string &key) const;
  /// Each is above 0.
  std::optional<std::vector<double>> positives(const std::string &key) const;
  /// One integer or a list of them. Empty if the field is absent.
  std::vector<int64_t> integers(const std::string &key) const;
  std::optional<Config> section(const std::string &key) const;

  /// The field as JSON, whatever its kind. Empty if it is absent.
  std::string spelling(const std::string &key) const;

  /// The same config, with the field set to this JSON.
  Config with(const std::string &key, const char *value) const;

  /// The keys of all fields.
  std::vector<std::string> keys() const;

  /// "rope_scaling.factor".
  std::string nameOf(const std::string &key) const { return prefix + key; }
  /// Throws an InputError: "FILE: 'FIELD' REASON".
  [[noreturn]] void refuse(const std::string &key, const std::string &reason) const;

private:
  Config(std::string name, const nlohmann::json &fields);
  const nlohmann::json *find(const std::string &key) const;
  /// Like `find`, but refuses a field that is not `expected`.
  const nlohmann::json *findChecked(const std::string &key, const char *expected,
                                    bool (*accepts)(const nlohmann::json &)) const;

  std::string file;
  std::string prefix;
  std::shared_ptr<const nlohmann::json> object;
};

/// The entry for `word`, which `source` holds under `key`. An unknown word is refused there.
template <typename T>
T choose(const std::map<std::string, T> &choices, const std::string &word, const auto &source,
         const std::string &key) {
  if (auto found = choices.find(word); found != choices.end())
    return found->second;
  std::vector<std::string> known;
  known.reserve(choices.size());
  for (const auto &[name, choice] : choices)
    known.push_back(name);
  source.refuse(key, "is '" + word + "', which is not supported; the supported ones are " +
                         join(known, ", "));
}

} // namespace mw
