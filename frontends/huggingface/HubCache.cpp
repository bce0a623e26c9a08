// Finds a model in the cache that Hugging Face's own tools fill.
#include "frontends/huggingface/Import.h"
#include "frontends/huggingface/KnownModels.h"
#include "support/Paths.h"

#include "llvm/ADT/StringExtras.h"

#include <cstdlib>
#include <fstream>

namespace fs = std::filesystem;

namespace mw {

/// Empty if it is not set. As in `huggingface_hub`, a leading `~` is the home folder.
static fs::path pathFromEnvironment(const char *variable) {
  const char *home = std::getenv("HOME");
  StringRef value = std::getenv(variable);
  if (home && value.consume_front("~/"))
    return fs::path(home) / value.str();
  return value.str();
}

static std::optional<fs::path> findCache() {
  // Each variable, in order of precedence, and the path from its folder to the cache.
  constexpr std::array<std::pair<const char *, const char *>, 5> kPlaces{{
      {"HF_HUB_CACHE", ""},
      {"HUGGINGFACE_HUB_CACHE", ""},
      {"HF_HOME", "hub"},
      {"XDG_CACHE_HOME", "huggingface/hub"},
      {"HOME", ".cache/huggingface/hub"},
  }};
  for (auto [variable, rest] : kPlaces)
    if (fs::path base = pathFromEnvironment(variable); !base.empty())
      return base / rest;
  return std::nullopt;
}

/// The one that `refs/main` names. A download of a fixed revision leaves no such file, and then the
/// snapshot must be the only one.
static std::optional<fs::path> findSnapshot(const fs::path &repository) {
  fs::path snapshots = repository / "snapshots";
  if (std::string revision; std::ifstream(repository / "refs" / "main") >> revision)
    return isFolder(snapshots / revision) ? std::optional(snapshots / revision) : std::nullopt;
  std::vector<fs::path> all = entriesOf(snapshots);
  return all.size() == 1 ? std::optional(all.front()) : std::nullopt;
}

std::optional<fs::path> findModelFolder(std::string_view folderOrHubName) {
  if (isFolder(folderOrHubName))
    return folderOrHubName;
  std::string repository = "models";
  for (StringRef part : llvm::split(folderOrHubName, '/'))
    repository += "--" + part.str();
  std::optional<fs::path> cache = findCache();
  if (std::optional<fs::path> snapshot = cache ? findSnapshot(*cache / repository) : std::nullopt)
    return snapshot;
  if (findKnownConfig(folderOrHubName) && !isPresent(folderOrHubName))
    return folderOrHubName;
  return std::nullopt;
}

} // namespace mw
