// Rows of tokens to train on, in a file that is mapped and so may be larger than memory.
//
// A token takes 32 bits, of which the highest two say whether it starts a document and whether it
// is a target. A `Summary` follows the last row.
#pragma once

#include "jobs/corpus/ChatTemplate.h"
#include "runtime/tensors/MappedFile.h"
#include "support/AtomicFile.h"

#include <deque>

namespace mw::text {

class Corpus {
public:
  struct Summary {
    int64_t length = 0, rows = 0, targets = 0, largestToken = 0;
    /// The conversations that were cut to the length.
    int64_t truncated = 0;
  };
  /// Positions start again with each document and each row. A label is -100 where there is no
  /// target.
  enum class Column : uint8_t { Tokens, Positions, Labels };
  static constexpr std::array kColumnNames{"input_ids", "position_ids", "labels"};

  /// Throws an InputError if the file is not whole.
  explicit Corpus(const std::filesystem::path &path);

  const Summary &summary() const { return totals; }
  std::vector<int64_t> read(Column column, int64_t row) const;

private:
  MappedFile file;
  Summary totals;
};

/// Lays documents end to end, across rows. A conversation goes whole into the fullest row that has
/// room, of the last few.
class CorpusWriter {
public:
  CorpusWriter(AtomicFile &file, int64_t length) : file(file), totals{.length = length} {}

  void addDocument(const std::vector<Token> &tokens, bool opens);
  /// What is past the length is cut off.
  void addConversation(const Example &example);
  /// Pads the rows that are left, and commits unless there is no target.
  Corpus::Summary finish();

private:
  using Row = std::vector<uint32_t>;
  void append(Row &row, Token token, bool starts, bool isTarget);
  void write(Row row);

  AtomicFile &file;
  Corpus::Summary totals;
  Row ofDocuments;
  std::deque<Row> ofConversations;
};

} // namespace mw::text
