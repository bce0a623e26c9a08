#include "jobs/corpus/BuildCorpus.h"

#include "runtime/ThreadPool.h"
#include "support/Error.h"
#include "support/Quantity.h"
#include "support/StatusLine.h"

#include <sys/stat.h>

namespace mw::text {
namespace {

class CorpusBuilder {
public:
  CorpusBuilder(const CorpusRecipe &recipe, const TextModel &model, int threads, AtomicFile &file)
      : recipe(recipe), writer(file, recipe.length), pool(threads, Waiting::Sleep) {
    for (int thread = 0; thread < threads; ++thread)
      encoders.emplace_back(model);
  }

  /// A template's date is that of the file, so that a resumed run gets the same rows on another
  /// day.
  void addFile(const std::filesystem::path &path) {
    constexpr size_t kBytesForThread = 1 << 20;
    struct stat facts{};
    ::stat(path.c_str(), &facts);
    std::vector<Record> batch;
    size_t bytes = 0;
    forEachRecord(path, [&](Record record) {
      bytes += batch.emplace_back(std::move(record)).contents.size();
      if (bytes < kBytesForThread * encoders.size())
        return;
      addBatch(std::exchange(batch, {}), path, facts.st_mtime);
      bytesRead += static_cast<int64_t>(std::exchange(bytes, 0));
      status.update("tokenizing " + path.filename().string() + ": " + formatBytes(bytesRead) +
                    " of text so far");
    });
    addBatch(batch, path, facts.st_mtime);
  }

  Corpus::Summary finish() { return writer.finish(); }

private:
  void addBatch(const std::vector<Record> &batch, const std::filesystem::path &path,
                std::time_t date) {
    auto placeOf = [&](const Record &record) {
      if (!record.isJson && record.opens)
        return path.string();
      return path.string() + ": " + (record.isJson ? "" : "the text from ") + record.unit + " " +
             std::to_string(record.number);
    };
    std::vector<Example> examples(batch.size());
    std::vector<std::exception_ptr> errors(batch.size());
    std::atomic<bool> hasFailed = false;
    // Tasks start in order, so all before one that has failed are done.
    pool.run(std::ssize(batch), [&](int64_t index, int thread) {
      try {
        if (!hasFailed)
          examples[index] = encoders[thread].encode(batch[index], placeOf(batch[index]), date);
      } catch (...) {
        errors[index] = std::current_exception();
        hasFailed = true;
      }
    });
    for (size_t index = 0; index < batch.size(); ++index) {
      const Example &example = examples[index];
      if (errors[index])
        std::rethrow_exception(errors[index]);
      if (example.targets.empty())
        writer.addDocument(example.tokens, batch[index].opens);
      else if (std::ssize(example.tokens) <= recipe.length || recipe.truncates)
        writer.addConversation(example);
      else
        throw InputError(placeOf(batch[index]) + " has " + std::to_string(example.tokens.size()) +
                         " tokens, but a row has " + std::to_string(recipe.length) +
                         ", and a conversation is not split; raise --length, or pass --truncate");
    }
  }

  const CorpusRecipe &recipe;
  CorpusWriter writer;
  ThreadPool pool;
  std::deque<RecordEncoder> encoders;
  StatusLine status{"tokenizing"};
  int64_t bytesRead = 0;
};

} // namespace

void buildCorpus(const CorpusRecipe &recipe, const TextModel &model, int threads,
                 const std::filesystem::path &target) {
  AtomicFile file(target);
  CorpusBuilder builder(recipe, model, threads, file);
  for (const std::filesystem::path &path : recipe.files)
    builder.addFile(path);
  if (Corpus::Summary summary = builder.finish(); summary.targets == 0)
    throw InputError(recipe.files.front().string() +
                     (summary.rows == 0 ? ": holds no text"
                                        : ": has no token to predict in rows of this length"));
}

} // namespace mw::text
