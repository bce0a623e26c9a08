// What `generate` made, and what that took.
#pragma once

#include "compiler/report/Report.h"

namespace mw {

struct Generation {
  enum class Stop : uint8_t { EndToken, MaxNewTokens, CacheFull, PositionLimit };
  struct Row {
    int64_t promptTokens;
    /// The new ones, an end token included.
    std::vector<int64_t> tokens;
    std::optional<Stop> stop;
  };

  std::vector<Row> rows;
  int64_t padding = 0;
  /// From the start of prefill, and from then to the last token.
  double secondsToFirstToken = 0, secondsAfter = 0;
  Report prefill, decode;

  /// Over all rows, after the first token of each.
  std::optional<double> tokensPerSecond() const;
  /// [rows, the most new tokens] of i64.
  HostTensor tokens() const;
};

/// "end_token", "max_new_tokens", "cache_full" or "position_limit".
std::string toString(Generation::Stop stop);

/// One line.
std::string summarise(const Generation &generation);

} // namespace mw
