// The sizes of a model. Blocks spell shapes in letters, which are looked up here:
//
//   e embed     m mlp     v vocabulary     p positions in a table     d elements of a head
//   k key and value heads     h the same heads, as queries see them   g queries within such a head
//   t the three parts of a fused projection      w the two of a gate and what it gates
//   x experts     r the same, as a router scores them     c a token's choices among them
//   f the mlp of one expert     s that of the shared experts
//
// Latent attention has q and u, the ranks of its queries and of its keys and values. A head has n
// elements that are not rotated and o that are, and gives z. Its projections give a = u + o and
// y = n + z.
//
// A recurrence has H heads of keys with D elements, each with G heads of values with E. Its
// convolution has K taps. I is a dimension of size 1.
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

  int64_t experts = 0, chosenExperts = 0, expertWidth = 0, sharedWidth = 0;
  /// These are 0 unless attention is latent.
  int64_t queryRank = 0, latentRank = 0, ropeSize = 0, valueSize = 0;

  /// These are 0 unless some layers are recurrent.
  int64_t recurrentHeads = 0, recurrentGroup = 0, recurrentKeySize = 0, recurrentValueSize = 0,
          taps = 0;

  /// A shrunk model has random weights, under which norms must not magnify rounding.
  bool isShrunk = false;

  /// The elements of a head that a rope is given.
  int64_t ropeInput() const { return ropeSize > 0 ? ropeSize : headSize; }

  Shape shapeOf(std::string_view letters) const;
  /// The logical axis of each letter, or "".
  std::vector<std::string> axesOf(std::string_view letters) const;
};

} // namespace mw
