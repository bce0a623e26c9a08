// The headings under which `--help` lists the flags that several commands share.
#pragma once

#include <string_view>
#include <vector>

namespace mw {

struct FlagGroup {
  std::string_view heading;
  std::vector<std::string_view> flags;
};

/// In the order of the help. A command's own flags come before all of them.
inline const std::vector<FlagGroup> kFlagGroups{
    {"Model and shapes",
     {"inputs", "weights", "adapter", "random-weights", "seed", "dtype", "quantize", "batch",
      "length", "mode", "grad", "prefill-chunk"}},
    {"Arguments of your own program", {"name", "axes", "state", "dim"}},
    {"What is trained",
     {"trained", "frozen", "lora-rank", "lora-alpha", "lora-targets", "router-loss"}},
    {"Training step", {"accumulate", "dropout", "beta1", "beta2", "weight-decay", "clip"}},
    {"Sharding",
     {"mesh", "devices", "rules", "attention", "experts", "interleave", "micro-batches"}},
    {"Memory and time", {"memory", "machine", "remat", "token-block", "block"}},
    {"Target", {"target", "arch", "collectives", "tf32", "tilings", "source-only"}},
    {"Process", {"threads", "timeout", "no-cache"}}};

} // namespace mw
