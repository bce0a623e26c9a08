// Reads the fields of a `config.json`.
#include "frontends/huggingface/Config.h"

#include "frontends/huggingface/KnownModels.h"
#include "runtime/tensors/Json.h"
#include "support/Error.h"
#include "support/Paths.h"

#include <cmath>

using nlohmann::json;

namespace mw {

static bool isNumber(const json &value) { return value.is_number() && value.get<double>() >= 0; }

static bool isInteger(const json &value) {
  return value.is_number() && std::fmod(value.get<double>(), 1) == 0 &&
         std::abs(value.get<double>()) < 0x1p53;
}

static bool isCount(const json &value) { return isNumber(value) && isInteger(value); }
static bool isSize(const json &value) { return isCount(value) && value.get<double>() > 0; }
static bool isFlag(const json &value) { return value.is_boolean(); }
static bool isText(const json &value) { return value.is_string(); }
static bool isSection(const json &value) { return value.is_object(); }

static bool isPositive(const json &value) { return value.is_number() && value.get<double>() > 0; }

static bool isPositives(const json &value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), isPositive);
}

static bool isTexts(const json &value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), isText);
}

template <typename T>
static std::optional<T> valueOf(const json *field) {
  return field ? std::optional(field->get<T>()) : std::nullopt;
}

Config::Config(const std::filesystem::path &file) : file(file) {
  MappedFile mapped(file);
  object = std::make_shared<json>(parseJsonObject(mapped, mapped.contents()));
}

std::optional<Config> Config::ofModel(const std::filesystem::path &folder) {
  if (isPresent(folder / "config.json"))
    return Config(folder / "config.json");
  const json *known = isPresent(folder) ? nullptr : findKnownConfig(folder.string());
  return known ? std::optional(Config(folder.string(), *known)) : std::nullopt;
}

Config::Config(std::string name, const json &fields)
    : file(std::move(name)), object(std::make_shared<json>(fields)) {}

const json *Config::find(const std::string &key) const {
  auto field = object->find(key);
  return field == object->end() || field->is_null() ? nullptr : &*field;
}

const json *Config::findChecked(const std::string &key, const char *expected,
                                bool (*accepts)(const json &)) const {
  const json *field = find(key);
  if (field && !accepts(*field))
    refuse(key,
           "is " +
               (field->is_structured() ? std::string("an ") + field->type_name() : field->dump()) +
               ", but must be " + expected);
  return field;
}

bool Config::isNull(const std::string &key) const { return object->contains(key) && !has(key); }

std::optional<int64_t> Config::integer(const std::string &key) const {
  return valueOf<int64_t>(findChecked(key, "a whole number", isInteger));
}

std::optional<int64_t> Config::count(const std::string &key) const {
  return valueOf<int64_t>(findChecked(key, "a whole number from 0 up", isCount));
}

std::optional<int64_t> Config::size(const std::string &key) const {
  return valueOf<int64_t>(findChecked(key, "a whole number from 1 up", isSize));
}

std::optional<double> Config::number(const std::string &key) const {
  return valueOf<double>(findChecked(key, "a number from 0 up", isNumber));
}

std::optional<bool> Config::flag(const std::string &key) const {
  return valueOf<bool>(findChecked(key, "true or false", isFlag));
}

std::optional<std::string> Config::text(const std::string &key) const {
  return valueOf<std::string>(findChecked(key, "a string", isText));
}

std::optional<std::vector<std::string>> Config::texts(const std::string &key) const {
  return valueOf<std::vector<std::string>>(findChecked(key, "a list of strings", isTexts));
}

std::optional<double> Config::positive(const std::string &key) const {
  return valueOf<double>(findChecked(key, "above 0", isPositive));
}

std::optional<std::vector<double>> Config::positives(const std::string &key) const {
  return valueOf<std::vector<double>>(findChecked(key, "a list of numbers above 0", isPositives));
}

std::vector<int64_t> Config::integers(const std::string &key) const {
  if (!has(key))
    return {};
  if (!find(key)->is_array())
    return {*integer(key)};
  return *findChecked(key, "a list of integers",
                      [](const json &list) { return std::ranges::all_of(list, isInteger); });
}

std::optional<Config> Config::section(const std::string &key) const {
  const json *field = findChecked(key, "an object", isSection);
  if (!field)
    return std::nullopt;
  Config inner = *this;
  inner.prefix = nameOf(key) + ".";
  inner.object = {object, field};
  return inner;
}

std::string Config::spelling(const std::string &key) const {
  return has(key) ? find(key)->dump() : "";
}

Config Config::with(const std::string &key, const char *value) const {
  auto changed = std::make_shared<json>(*object);
  (*changed)[key] = json::parse(value);
  Config copy = *this;
  copy.object = changed;
  return copy;
}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> all;
  for (const auto &field : object->items())
    all.push_back(field.key());
  return all;
}

void Config::refuse(const std::string &key, const std::string &reason) const {
  throw InputError(file + ": '" + nameOf(key) + "' " + reason);
}

} // namespace mw
