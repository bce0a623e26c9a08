// The sizes of a model. Blocks spell shapes in letters, which are looked up here:
//
//   e embed     m mlp     v vocabulary     p positions in a table     d elements of a head
//   k key and value heads     h the same heads, as queries see them   g queries within such a head
//   t the three parts of a fused projection
//
// Activations start with two more: b for the batch and l for the length.
#pragma once

#include "support/Shape.h"
#include <optional>
#include <string_view>

namespace mw {

struct ModelSizes {
  int64_t vocabulary = 0, width = 0, mlpWidth = 0;
  int64_t heads = 0, kvHeads = 0, headSize = 0;
  /// The longest text that the model was made for.
  int64_t maxLength = 0;
  /// How many keys a query sees in a sliding layer, itself included.
  std::optional<int64_t> window;

  Shape shapeOf(std::string_view letters) const;
  /// The logical axis of each letter, or "".
  std::vector<std::string> axesOf(std::string_view letters) const;
};

} // namespace mw
