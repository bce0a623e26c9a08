#include "sharding/Parse.h"

#include "sharding/MaxText.h"
#include "support/Error.h"
#include "support/Paths.h"
#include "support/Spelling.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <filesystem>

namespace mw {

/// The size that stands for "all the other devices".
constexpr int64_t kFill = -1;

/// The trimmed parts between the separators, empty ones included.
static std::vector<std::string_view> splitAt(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  while (true) {
    size_t end = text.find_first_of(separators);
    parts.push_back(trim(text.substr(0, end)));
    if (end == std::string_view::npos)
      return parts;
    text.remove_prefix(end + 1);
  }
}

/// The parts between commas. One comma may follow the last.
static std::vector<std::string_view> splitList(std::string_view text) {
  return splitAt(text.ends_with(',') ? text.substr(0, text.size() - 1) : text, ",");
}

static std::string quote(std::string_view text) { return "'" + std::string(text) + "'"; }

static bool isName(std::string_view word) {
  auto isLetter = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  return !word.empty() && !std::isdigit(static_cast<unsigned char>(word.front())) &&
         std::ranges::all_of(word, isLetter);
}

static std::string meshAxisName(std::string_view word, const std::string &where) {
  if (!isName(word))
    throw InputError(where + quote(word) + " is not the name of a mesh axis, such as dp or tp");
  std::string name = lowercase(word);
  return name == "mp" ? "tp" : name;
}

static int64_t parseAxisSize(std::string_view word, const std::string &name,
                             const std::string &where) {
  int64_t size = 0;
  const char *last = word.data() + word.size();
  auto [end, error] = std::from_chars(word.begin(), last, size);
  std::string subject = where + "the size of " + name + " is " + quote(word);
  if (error == std::errc::invalid_argument || end != last)
    throw InputError(subject + ", which is not a whole number");
  if (error != std::errc() || size > Mesh::kMaxDevices)
    throw InputError(subject + ", but a mesh has at most " + std::to_string(Mesh::kMaxDevices) +
                     " devices");
  if (size < 1 && size != kFill)
    throw InputError(subject + "; use 1 or more, or -1 for the rest of --devices");
  return size;
}

static std::vector<Mesh::Dimension> parseDimensions(std::string_view text,
                                                    const std::string &where) {
  constexpr std::string_view kUnnamedAxes[] = {"dp", "fsdp", "tp", "sp"};
  std::vector<std::string_view> items = splitList(text);
  bool named = text.find_first_of("=:") != std::string_view::npos;
  if (!named && items.size() != 3 && items.size() != 4)
    throw InputError(where + "name the axes, as in dp=2,tp=2, or give the sizes of dp, fsdp, tp " +
                     "and optionally sp, as in 1,1,2,2");

  std::vector<Mesh::Dimension> dims;
  for (std::string_view item : items) {
    std::vector<std::string_view> words = splitAt(item, "=:");
    if (named && words.size() != 2)
      throw InputError(where + quote(item) + " is not an axis with its size, such as tp=2");
    std::string name = meshAxisName(named ? words.front() : kUnnamedAxes[dims.size()], where);
    if (std::ranges::count(dims, name, &Mesh::Dimension::name))
      throw InputError(where + name + " is given twice" +
                       (name == "tp" ? " (mp is another name for it)" : ""));
    dims.push_back({name, parseAxisSize(words.back(), name, where)});
  }
  return dims;
}

Mesh parseMesh(std::string_view text, std::optional<int64_t> devices) {
  text = trim(withoutByteOrderMark(text));
  std::string where = "--mesh " + quote(text) + ": ";
  std::string limit = "a mesh has 1 to " + std::to_string(Mesh::kMaxDevices) + " devices";
  if (devices && (*devices < 1 || *devices > Mesh::kMaxDevices))
    throw InputError("--devices " + std::to_string(*devices) + ": " + limit);
  // Devices are always in row-major order, which is what `!` asks for.
  std::vector<Mesh::Dimension> dims =
      parseDimensions(text.starts_with('!') ? text.substr(1) : text, where);

  int64_t product = 1;
  Mesh::Dimension *open = nullptr;
  for (Mesh::Dimension &dim : dims) {
    if (dim.size == kFill && open)
      throw InputError(where + "both " + open->name + " and " + dim.name +
                       " are -1, but only one size can be inferred");
    if (dim.size == kFill)
      open = &dim;
    else
      product *= dim.size;
    if (product > Mesh::kMaxDevices)
      throw InputError(where + "the sizes multiply to too many; " + limit);
  }

  if (open && !devices)
    throw InputError(where + "the size of " + open->name + " is -1; add --devices N to fill it");
  if (open && *devices % product != 0)
    throw InputError(where + "the other sizes multiply to " + std::to_string(product) +
                     ", which does not divide --devices " + std::to_string(*devices));
  if (open)
    open->size = *devices / product;
  else if (devices && *devices != product)
    throw InputError(where + "the sizes multiply to " + std::to_string(product) +
                     ", but --devices is " + std::to_string(*devices) +
                     "; change one, or make a size -1");
  return Mesh(std::move(dims));
}

static std::vector<std::pair<std::string, Rules>> presets() {
  // Megatron without sequence parallelism: the norms are replicated along tp.
  Rules megatron = defaultRules();
  std::erase(megatron, Rule{"length", {"sp", "tp"}});
  Rules fullySharded = defaultRules();
  std::ranges::find(fullySharded, "embed", &Rule::name)->axes = {"fsdp", "sp"};
  Rule batch{"batch", {"dp", "fsdp"}};
  // The serving layouts of arXiv 2211.05102.
  auto serving = [](Rules first) {
    for (const Rule &rule : servingRules())
      if (std::ranges::count(first, rule.name, &Rule::name) == 0 || rule.name == "length")
        first.push_back(rule);
    return first;
  };
  std::vector<std::string> both{"tp", "fsdp"}, all{"tp", "fsdp", "sp"};
  Rules flat{{"heads", both}, {"kv_heads", both}, {"mlp", all},
             {"vocab", all},  {"embed", {}},      {"cache_batch", {"dp"}}};
  Rules gathered = defaultRules();
  gathered.insert(gathered.end(), {{"cache_batch", batch.axes}, {"cache_length", {Rule::kRest}}});
  return {{"default", defaultRules()},
          {"weight-stationary-1d", serving(flat)},
          {"weight-stationary-2d", servingRules()},
          {"weight-gathered", gathered},
          {"batch-attention", serving({{"cache_batch", {Rule::kRest}}})},
          {"data", {batch}},
          {"fsdp", {batch, {"embed", {"fsdp"}}}},
          {"fully-sharded", fullySharded},
          {"megatron", megatron}};
}

static Rule parseRule(std::string_view item, const std::string &where) {
  size_t arrow = item.find("->"), sign = std::min(arrow, item.find_first_of("=:"));
  std::string_view name = trim(item.substr(0, sign));
  if (sign == std::string_view::npos || !isName(name))
    throw InputError(where + quote(item) + " is not a rule such as batch=dp+fsdp or kv=none");
  std::string_view axes = trim(item.substr(sign + (sign == arrow ? 2 : 1)));
  if (axes.empty())
    throw InputError(where + quote(item) + " names no mesh axis; write " + std::string(name) +
                     "=none to replicate it");

  Rule rule{lowercase(name), {}};
  if (lowercase(axes) == "none")
    return rule;
  for (std::string_view word : splitAt(axes, "+")) {
    std::string axis = meshAxisName(word, where);
    if (std::ranges::count(rule.axes, axis))
      throw InputError(where + quote(item) + " uses " + axis + " twice");
    rule.axes.push_back(axis);
  }
  return rule;
}

ParsedRules parseRules(std::string_view text) {
  text = trim(withoutByteOrderMark(text));
  std::string where = "--rules " + quote(text) + ": ", word = lowercase(text);
  std::vector<std::string> presetNames;
  for (auto &[name, rules] : presets()) {
    if (name == word)
      return {std::move(rules), true, true};
    presetNames.push_back(name);
  }

  if (word.ends_with(".yml") || word.ends_with(".yaml") || word.ends_with(".json") ||
      text.find('/') != std::string_view::npos || isRegularFile(text))
    return {readMaxTextRules(std::string(text)), true};
  if (text.find_first_of("=:>") == std::string_view::npos)
    throw InputError(where + "not a list such as batch=dp,length=sp, a file or a preset" +
                     suggestion(word, presetNames));

  ParsedRules parsed;
  for (std::string_view item : splitList(text))
    parsed.rules.push_back(parseRule(item, where));
  return parsed;
}

} // namespace mw
