// What blocks know about the tokens that they work on.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

class KeyValueCache;

/// Each value is [batch, length].
struct Tokens {
  Value ids;
  /// False at padding. Null if there is none.
  Value mask;
  /// May also be [length].
  Value positions;
  /// Equal within a document; attention does not cross documents. Null if each row is one.
  Value documents;
  /// True at the first token of each document. Null if no token comes before that.
  Value starts;
  /// The length of the text that the positions belong to, if that is known when compiling.
  std::optional<int64_t> textLength;
  /// If there is one, the tokens follow those that it holds.
  KeyValueCache *cache = nullptr;
};

/// Finds and numbers the packed documents of each row. One starts at each unmasked position 0 and,
/// where there is no mask, wherever the positions do not rise.
void findDocuments(TensorBuilder &b, Tokens &tokens);

/// `x` at the end of its length, which becomes 1.
Value lastToken(TensorBuilder &b, Value x);

} // namespace mw
