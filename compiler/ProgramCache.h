// A folder of programs that have been compiled before.
#pragma once

#include "compiler/Compile.h"

namespace mw {

/// Any number of processes may use it at once, since entries appear whole and are never changed. It
/// reports no failure: an entry that cannot be read or written is only a miss.
class ProgramCache {
public:
  /// The entry for this program under these options, compiled by this very build for `platform`.
  ProgramCache(ModuleOp program, const CompileOptions &options, const Platform &platform);

  std::optional<Compilation> find() const;
  /// Then removes the entries that were used longest ago, until all fit the limit.
  void store(const Compilation &compiled) const;

private:
  std::optional<CacheOptions> cache;
  int threads;
  std::filesystem::path entry;
};

} // namespace mw
