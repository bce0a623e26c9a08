// Finds the arguments, or the results, that the user means by a selection such as "params*".
#pragma once

#include "runtime/tensors/TensorSpec.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>
#include <vector>

namespace mw {

struct Selector {
  /// "an argument" or "a result".
  const char *kind;
  std::vector<TensorSpec> specs;
  /// A second name for each. May be empty.
  llvm::ArrayRef<std::string> aliases;

  /// The numbers of the selected tensors, without repeats. `selection` is a list, with commas, of
  /// names, of patterns in which `*` stands for any text, and of ranges such as `arg0..arg7`.
  /// Throws an InputError, which names `flag`, if an item selects nothing, or only some layers of a
  /// stack.
  std::vector<size_t> select(const std::string &flag, llvm::StringRef selection) const;
};

} // namespace mw
