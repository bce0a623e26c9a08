#include "passes/Passes.h"

namespace mw {

#define GEN_PASS_DEF_RECOGNISEATTENTION
#include "passes/Passes.h.inc"

namespace {

struct RecogniseAttention : impl::RecogniseAttentionBase<RecogniseAttention> {
  void runOnOperation() override {}
};

} // namespace
} // namespace mw
