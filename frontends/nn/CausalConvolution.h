// A short convolution of each channel over a token and those before it.
#pragma once

#include "frontends/nn/ModelBuilder.h"

namespace mw {

/// `x` is "bl" and then `letters`, which begin with heads. `taps` is `letters` and "IK", with the
/// token's own last. It skips padding, and does not reach into an earlier document. The result is
/// wide. In serving, the tokens before the call are state under `name`.
Value convolveCausally(ModelBuilder &b, Value x, Value taps, StringRef letters, StringRef name);

} // namespace mw
