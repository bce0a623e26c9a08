#include "jobs/corpus/Corpus.h"

#include "support/Error.h"

#include <cstring>

namespace mw::text {

constexpr uint32_t kStartsDocument = 1U << 31, kIsTarget = 1U << 30;

Corpus::Corpus(const std::filesystem::path &path) : file(path) {
  std::string_view bytes = file.contents();
  if (bytes.size() >= sizeof(totals))
    std::memcpy(&totals, &bytes[bytes.size() - sizeof(totals)], sizeof(totals));
  if (totals.length <= 0 || totals.rows <= 0 || totals.rows > std::ssize(bytes) / totals.length ||
      totals.rows * totals.length * sizeof(uint32_t) + sizeof(totals) != bytes.size())
    file.refuse("is not a whole file of tokens");
}

std::vector<int64_t> Corpus::read(Column column, int64_t row) const {
  size_t bytes = totals.length * sizeof(uint32_t);
  std::shared_ptr<std::byte> words = file.share(row * bytes, bytes);
  std::vector<int64_t> values;
  int64_t position = 0;
  for (uint32_t word : std::span(reinterpret_cast<const uint32_t *>(words.get()), totals.length)) {
    int64_t token = word % kIsTarget;
    position = (word & kStartsDocument) != 0 ? 0 : position + 1;
    values.push_back(column == Column::Positions                           ? position
                     : column == Column::Tokens || (word & kIsTarget) != 0 ? token
                                                                           : -100);
  }
  return values;
}

/// Nothing comes before a document's first token, so that is never a target.
void CorpusWriter::append(Row &row, Token token, bool starts, bool isTarget) {
  totals.largestToken = std::max(totals.largestToken, token);
  totals.targets += isTarget && !starts ? 1 : 0;
  row.push_back(token % kIsTarget | (starts ? kStartsDocument : isTarget ? kIsTarget : 0));
}

void CorpusWriter::write(Row row) {
  if (row.empty())
    return;
  row.resize(totals.length, kStartsDocument);
  file.write(std::as_bytes(std::span(row)));
  ++totals.rows;
}

void CorpusWriter::addDocument(const std::vector<Token> &tokens, bool opens) {
  for (Token token : tokens) {
    append(ofDocuments, token, std::exchange(opens, false) || ofDocuments.empty(),
           /*isTarget=*/true);
    if (std::ssize(ofDocuments) == totals.length)
      write(std::exchange(ofDocuments, {}));
  }
}

void CorpusWriter::addConversation(const Example &example) {
  constexpr size_t kOpenRows = 64;
  int64_t count = std::min(std::ssize(example.tokens), totals.length);
  totals.truncated += count < std::ssize(example.tokens) ? 1 : 0;
  Row *fullest = nullptr;
  for (Row &row : ofConversations)
    if (std::ssize(row) + count <= totals.length && (!fullest || row.size() > fullest->size()))
      fullest = &row;
  Row &row = fullest ? *fullest : ofConversations.emplace_back();
  for (int64_t index = 0; index < count; ++index)
    append(row, example.tokens[index], index == 0, example.targets[index]);
  if (ofConversations.size() > kOpenRows) {
    write(std::move(ofConversations.front()));
    ofConversations.pop_front();
  }
}

Corpus::Summary CorpusWriter::finish() {
  for (Row &row : ofConversations)
    write(std::move(row));
  write(std::move(ofDocuments));
  file.write(std::as_bytes(std::span(&totals, 1)));
  if (totals.targets > 0)
    file.commit();
  return totals;
}

} // namespace mw::text
