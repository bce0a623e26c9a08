// A matcher for calls that must fail with a clear message.
#pragma once

#include "support/Error.h"

#include <gmock/gmock.h>

namespace mw {

/// Matches a callable that throws an `Error` whose message holds `words`.
template <typename Error = InputError>
auto isRefusedWith(const std::string &words) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(words));
}

} // namespace mw

/// The same, of an expression.
#define EXPECT_REFUSED(expression, words)                                                          \
  EXPECT_THAT([&] { (void)(expression); }, ::mw::isRefusedWith(words))
