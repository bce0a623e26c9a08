#include "compiler/ProgramCache.h"

#include "machine/MachineFile.h"
#include "runtime/cuda/Libraries.h"
#include "sharding/Parse.h"
#include "support/AtomicFile.h"
#include "support/Installation.h"
#include "support/Quantity.h"
#include "support/Spelling.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/ScopedPrinter.h"

namespace fs = std::filesystem;

namespace mw {

std::optional<CacheOptions> CacheOptions::fromEnvironment() {
  auto variable = [](const char *name) {
    return std::string(std::getenv(name) ? std::getenv(name) : "");
  };
  CacheOptions options{variable("MESHWRIGHT_CACHE")};
  if (options.folder.empty() && !variable("XDG_CACHE_HOME").empty())
    options.folder = fs::path(variable("XDG_CACHE_HOME")) / "meshwright";
  if (options.folder.empty() && !variable("HOME").empty())
    options.folder = fs::path(variable("HOME")) / ".cache/meshwright";
  if (std::string size = variable("MESHWRIGHT_CACHE_SIZE"); !size.empty())
    options.bytes = parseBytes(size, "MESHWRIGHT_CACHE_SIZE");
  return options.folder.empty() || options.folder == "off" ? std::nullopt : std::optional(options);
}

void CacheOptions::create() const {
  if (fs::create_directories(folder))
    fs::permissions(folder, fs::perms::owner_all);
}

static std::string keyOf(const Machine &machine) { return machine.name + printMachine(machine); }

template <typename T>
static std::string keyOf(const T &value) {
  if constexpr (requires { value.has_value(); })
    return value ? "=" + keyOf(*value) : "";
  else if constexpr (std::is_enum_v<T>)
    return std::to_string(llvm::to_underlying(value));
  else
    return llvm::to_string(value);
}

/// Everything that the compiled program depends on.
static std::string cacheKey(ModuleOp program, CompileOptions options, const Platform &platform) {
  std::string text;
  llvm::raw_string_ostream out(text);
  out << LLVM_VERSION_STRING << "\n"
      << fs::file_size(ownFile()) << " "
      << fs::last_write_time(ownFile()).time_since_epoch().count() << "\n"
      << platform.arch << " " << join(platform.features, " ") << "\n";
  options.declare([&](const auto &member, const Flag &flag, auto) {
    out << flag.name << " " << keyOf(member) << "\n";
  });
  // The driver decides which NVRTC compiles, and hosts with unlike drivers may share the folder.
  if (options.target == Backend::Cuda)
    out << cuda::driverVersion().value_or(0) << "\n";
  // Each thread's workspace counts against a budget.
  if (options.memory)
    out << threadsPerDevice(options.threads, 1) << "\n";
  // The rules may be in a file, which may have changed.
  if (options.placement.rules) {
    ParsedRules parsed = parseRules(*options.placement.rules);
    out << parsed.general;
    for (const Rule &rule : parsed.rules)
      out << " " << rule.str();
  }
  program.print(out << "\n", OpPrintingFlags().enableDebugInfo().assumeVerified());
  return text;
}

ProgramCache::ProgramCache(ModuleOp program, const CompileOptions &options,
                           const Platform &platform)
    : cache(options.cache), threads(options.threads) {
  if (cache)
    entry = cache->folder / (llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(
                                 cacheKey(program, options, platform)))) +
                             ".mwx");
}

std::optional<Compilation> ProgramCache::find() const {
  if (!cache)
    return std::nullopt;
  try {
    Compilation found = readCompilation(entry, threads);
    std::error_code ignored;
    fs::last_write_time(entry, fs::file_time_type::clock::now(), ignored);
    return found;
  } catch (const std::runtime_error &) {
    return std::nullopt;
  }
}

/// Only files that are named as entries are, since the folder may be the user's own.
static void trim(const CacheOptions &cache) {
  constexpr size_t kNameLength = 2 * LLVM_BLAKE3_OUT_LEN;
  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> entries;
  for (const fs::directory_entry &file : fs::directory_iterator(cache.folder)) {
    std::string name = file.path().stem();
    std::error_code gone;
    std::tuple each(file.last_write_time(gone), static_cast<int64_t>(file.file_size(gone)),
                    file.path());
    if (!gone && file.path().extension() == ".mwx" && name.size() == kNameLength &&
        llvm::all_of(name, llvm::isHexDigit))
      entries.push_back(each);
  }
  std::ranges::sort(entries, std::greater());
  for (int64_t total = 0; const auto &[time, bytes, path] : entries) {
    total += bytes;
    if (std::error_code ignored; total > cache.bytes)
      fs::remove(path, ignored);
  }
}

void ProgramCache::store(const Compilation &compiled) const {
  if (!cache)
    return;
  try {
    cache->create();
    writeFile(entry, encodeCompilation(compiled));
    trim(*cache);
  } catch (const std::runtime_error &) { // NOLINT(bugprone-empty-catch)
    // It is compiled again next time.
  }
}

} // namespace mw
