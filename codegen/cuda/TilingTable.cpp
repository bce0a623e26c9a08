#include "codegen/cuda/TilingTable.h"

#include "support/EmbeddedFile.h"
#include "support/Error.h"
#include "support/JsonDepth.h"
#include "support/Spelling.h"

#include "llvm/Support/JSON.h"

#include <cmath>
#include <set>

namespace mw::cuda {

namespace {

constexpr EmbeddedFile kShippedTables[] = {
#include "codegen/cuda/Tilings.inc"
};

/// Reads one object of a table, and refuses the keys that it was not asked for.
class EntryReader {
public:
  EntryReader(const llvm::json::Value &value, std::string place)
      : place(std::move(place)), object(value.getAsObject()) {
    if (!object)
      refuse("must be an object");
  }

  const llvm::json::Value *find(const char *key) {
    known.emplace_back(key);
    return object->get(key);
  }

  int64_t number(const char *key, int64_t least, int64_t most, std::optional<int64_t> usual = {}) {
    const llvm::json::Value *given = find(key);
    // It is read as a float, since LLVM's conversion of 2^63 to an integer is undefined.
    std::optional<double> value = given ? given->getAsNumber() : std::optional<double>(usual);
    if (!value || *value != std::trunc(*value) || *value < static_cast<double>(least) ||
        *value > static_cast<double>(most))
      refuse(llvm::formatv("'{0}' must be a whole number from {1} to {2}", key, least, most));
    return static_cast<int64_t>(*value);
  }

  int64_t powerOfTwo(const char *key, int64_t least, int64_t most) {
    int64_t value = number(key, least, most);
    if (!llvm::isPowerOf2_64(value))
      refuse(llvm::formatv("'{0}' must be a power of two", key));
    return value;
  }

  bool flag(const char *key) {
    const llvm::json::Value *given = find(key);
    std::optional<bool> value = given ? given->getAsBoolean() : false;
    if (!value)
      refuse(llvm::formatv("'{0}' must be true or false", key));
    return *value;
  }

  /// A thread's mask has a word for each of its lines, which bounds the visited side at 128. A
  /// pipeline of one stage needs two phases, and the kernel that holds keys has one.
  TileSizes tile(bool holdsRows) {
    return {.rows = powerOfTwo("rows", 16, holdsRows ? 256 : 128),
            .keys = powerOfTwo("keys", 16, 128),
            .warps = powerOfTwo("warps", 1, 16),
            .stages = number("stages", holdsRows ? 1 : 2, 8)};
  }

  /// The forward pass needs one stage for each of two visits.
  TileSizes hopperTile(bool holdsRows) {
    return {.rows = holdsRows ? kHopperHeldLines : powerOfTwo("rows", 32, 128),
            .keys = holdsRows ? powerOfTwo("keys", 32, 128) : kHopperHeldLines,
            .warps = kHopperWarps,
            .stages = number("stages", 2, 8)};
  }

  void finish() const {
    for (const auto &member : *object)
      if (std::string key = member.first.str(); !llvm::is_contained(known, key))
        refuse("'" + key + "' means nothing here" + suggestion(key, known));
  }

  [[noreturn]] void refuse(const std::string &why) const { throw InputError(place + ": " + why); }

  const std::string place;

private:
  const llvm::json::Object *object;
  std::vector<std::string> known;
};

} // namespace

static TableEntry readEntry(AttentionPass pass, EntryReader reader) {
  TableEntry entry{.pass = pass,
                   .head = reader.number("head", 1, TilingTable::widestHead(pass)),
                   .hasCode = reader.flag("code")};
  auto tileOf = [&](EntryReader &from, bool holdsRows) {
    return isForHopper(pass) ? from.hopperTile(holdsRows) : from.tile(holdsRows);
  };
  bool isBackward = pass == AttentionPass::Backward || pass == AttentionPass::HopperBackward;
  entry.tile = tileOf(reader, /*holdsRows=*/!isBackward);
  if (const llvm::json::Value *queries = isBackward ? reader.find("queries") : nullptr) {
    EntryReader inner(*queries, reader.place + ".queries");
    entry.queries = tileOf(inner, /*holdsRows=*/true);
    inner.finish();
  } else if (pass == AttentionPass::HopperBackward) {
    reader.refuse("'queries' must give the tile of the kernel for the queries' gradients");
  }
  if (pass == AttentionPass::Backward)
    entry.parts = reader.number("parts", 1, 4, 1);
  else if (!isForHopper(pass))
    entry.blocks = reader.number("blocks", 1, 1 << 16);
  reader.find("measured"); // Says on which GPU, for the table's readers.
  reader.finish();
  return entry;
}

TilingTable TilingTable::parse(std::string_view json, const std::string &origin) {
  limitJsonDepth(json, origin);
  llvm::Expected<llvm::json::Value> parsed = llvm::json::parse(json);
  if (!parsed)
    throw InputError(origin + ": is not JSON: " + llvm::toString(parsed.takeError()));
  EntryReader passes(*parsed, origin);
  TilingTable table;
  for (auto [pass, name] : llvm::enumerate(kAttentionPasses)) {
    const llvm::json::Value *list = passes.find(name);
    if (!list)
      continue;
    if (!list->getAsArray())
      passes.refuse(llvm::formatv("'{0}' must be a list", name));
    std::set<std::pair<int64_t, bool>> served;
    for (auto [index, value] : llvm::enumerate(*list->getAsArray())) {
      EntryReader reader(value, llvm::formatv("{0}: {1}[{2}]", origin, name, index));
      TableEntry entry = readEntry(static_cast<AttentionPass>(pass), reader);
      if (!served.emplace(entry.head, entry.hasCode).second)
        reader.refuse("an earlier entry is for the same head");
      table.entries.push_back(entry);
    }
  }
  passes.finish();
  return table;
}

TilingTable TilingTable::shipped(std::string_view name) {
  for (auto [file, text] : kShippedTables)
    if (file == std::string(name) + ".json")
      return parse(text, std::string(file));
  return {};
}

const TableEntry *TilingTable::find(AttentionPass pass, int64_t head, bool hasCode) const {
  auto rank = [](const TableEntry &entry) { return std::pair(entry.head, !entry.hasCode); };
  const TableEntry *best = nullptr;
  for (const TableEntry &entry : entries)
    if (entry.pass == pass && entry.head >= head && (hasCode || !entry.hasCode) &&
        (!best || rank(entry) < rank(*best)))
      best = &entry;
  return best;
}

} // namespace mw::cuda
