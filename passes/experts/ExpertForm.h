// The ways in which rows reach experts on other devices.
#pragma once

#include "llvm/ADT/StringRef.h"

#include <array>

namespace mw {

enum class ExpertForm : uint8_t {
  Gather,   ///< Each device gathers all tokens, and the results are reduce-scattered.
  AllToAll, ///< Each row goes only to the device of its expert, and comes back.
};

/// The spellings of `--experts`, in the order of the enumeration.
constexpr std::array<const char *, 2> kExpertForms{"gather", "all-to-all"};

inline llvm::StringRef toString(ExpertForm form) { return kExpertForms[static_cast<size_t>(form)]; }

/// `mw-dispatch-experts` leaves this on the function: for each region, its form, the rows of a
/// round and its location.
constexpr llvm::StringLiteral kDispatchesAttr = "mw.dispatches";

} // namespace mw
