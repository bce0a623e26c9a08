// Tokenizes files of text on all cores, and packs them into a corpus.
#pragma once

#include "jobs/corpus/Corpus.h"
#include "jobs/corpus/RecordEncoder.h"

namespace mw::text {

struct CorpusRecipe {
  std::vector<std::filesystem::path> files;
  int64_t length;
  /// Whether a conversation that is longer is cut, and not refused.
  bool truncates = false;
};

/// The rows do not depend on the number of threads. Throws an InputError, which names the first bad
/// record, or a RunError. The target is then untouched.
void buildCorpus(const CorpusRecipe &recipe, const TextModel &model, int threads,
                 const std::filesystem::path &target);

} // namespace mw::text
