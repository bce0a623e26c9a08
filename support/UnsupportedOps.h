// Collects a model's unsupported ops, so that one error lists them all.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace mw {

class UnsupportedOps {
public:
  void add(std::string_view op, std::string_view location);
  bool empty() const { return kinds.empty(); }

  /// A heading, and a line for each kind in the order of their first uses:
  /// "  LSTM: 2 times, first at /encoder/LSTM".
  std::string describe() const;

private:
  struct Kind {
    std::string op, firstLocation;
    int64_t count = 0;
  };
  std::vector<Kind> kinds;
  /// The uses of kinds beyond those that are listed.
  int64_t others = 0;
};

} // namespace mw
