// The graph of a decoder-only transformer, from token ids to logits.
#pragma once

#include "frontends/huggingface/Architecture.h"
#include "frontends/huggingface/Cache.h"
#include "frontends/huggingface/Dropout.h"
#include "frontends/huggingface/ModelBuilder.h"

namespace mw {

/// Each is [batch, length], and all but `ids` may be null.
struct Tokens {
  Value ids;
  /// False at padding.
  Value mask;
  /// May also be [length]. Each unmasked 0 starts a document, and attention does not cross
  /// documents.
  Value positions;
  /// If there is one, the tokens follow those that it holds, and `positions` marks no documents.
  Cache *cache = nullptr;
};

/// Adds the weights, of type `dtype`, as arguments, and gives [batch, length, vocabulary]. With a
/// cache it gives the last position's only: [batch, vocabulary], in at least f32.
Value buildLogits(ModelBuilder &builder, const Architecture &model, DType dtype,
                  const Tokens &tokens, Dropout dropout = {});

} // namespace mw
