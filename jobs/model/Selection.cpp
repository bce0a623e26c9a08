#include "jobs/model/Selection.h"

#include "runtime/tensors/StoredParts.h"
#include "support/Error.h"
#include "support/Spelling.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

namespace mw {

static bool matchesPattern(llvm::StringRef name, llvm::StringRef pattern) {
  auto parts = llvm::to_vector(llvm::split(pattern, '*'));
  if (parts.size() == 1)
    return name == pattern;
  if (!name.consume_front(parts.front()) || !name.consume_back(parts.back()))
    return false;
  for (llvm::StringRef part : llvm::ArrayRef(parts).drop_front().drop_back()) {
    size_t place = name.find(part);
    if (place == llvm::StringRef::npos)
      return false;
    name = name.drop_front(place + part.size());
  }
  return true;
}

static std::vector<size_t> selectByPattern(const Selector &all, const std::string &flag,
                                           llvm::StringRef pattern) {
  std::vector<size_t> selected;
  std::vector<std::string> known;
  for (auto [index, spec] : llvm::enumerate(all.specs)) {
    std::vector<StoredPart> layers = storedParts(spec);
    auto matching = llvm::count_if(
        layers, [&](const StoredPart &layer) { return matchesPattern(layer.spec.name, pattern); });
    if (matching == std::ssize(layers) || matchesPattern(spec.name, pattern) ||
        (!all.aliases.empty() && matchesPattern(all.aliases[index], pattern)))
      selected.push_back(index);
    else if (matching > 0)
      throw InputError(flag + ": '" + pattern.str() + "' selects only some layers of '" +
                       spec.name +
                       "', which are one tensor; write * in place of the layer's number");
    known.push_back(spec.name);
  }
  if (selected.empty())
    throw InputError(flag + ": '" + pattern.str() + "' is not " + all.kind +
                     suggestion(pattern, known));
  return selected;
}

std::vector<size_t> Selector::select(const std::string &flag, llvm::StringRef selection) const {
  // A name may itself hold a comma or two dots.
  if (auto whole = std::ranges::find(specs, selection, &TensorSpec::name); whole != specs.end())
    return {static_cast<size_t>(whole - specs.begin())};
  llvm::SetVector<size_t, std::vector<size_t>> selected;
  for (llvm::StringRef item : llvm::split(selection, ',')) {
    auto [from, to] = item.trim().split("..");
    std::vector<size_t> first = selectByPattern(*this, flag, from);
    if (to.empty()) {
      selected.insert_range(first);
      continue;
    }
    size_t last = selectByPattern(*this, flag, to).back();
    if (last < first.front())
      throw InputError(flag + ": '" + to.str() + "' comes before '" + from.str() + "'");
    selected.insert_range(llvm::seq_inclusive(first.front(), last));
  }
  return selected.takeVector();
}

} // namespace mw
