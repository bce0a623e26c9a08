// A function of one of NVIDIA's libraries, whose failure becomes a RunError.
#pragma once

#include "support/Error.h"
#include "support/SharedLibrary.h"

namespace mw::cuda {

template <typename Function>
class Call;

/// All of these libraries give 0 for success.
template <typename Status, typename... Parameters>
class Call<Status (*)(Parameters...)> {
public:
  Call(const SharedLibrary &library, const char *name, const char *(*describe)(Status))
      : unchecked(reinterpret_cast<decltype(unchecked)>(library.find(name))), name(name),
        describe(describe) {}

  void operator()(Parameters... arguments) const { check(unchecked(arguments...)); }
  void check(Status status) const {
    if (status != Status{})
      throw RunError(std::string(name) + " failed: " + describe(status));
  }

  Status (*const unchecked)(Parameters...);

private:
  const char *name;
  const char *(*describe)(Status);
};

/// Declares a member of a class that has a `library`, and a static `describe` for its statuses.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared.
#define MW_CALL(name) MW_CALL_AS(name, MW_SPELLING_OF(name))
#define MW_CALL_AS(name, symbol)                                                                   \
  const Call<decltype(&::name)> name { library, symbol, describe }
// NOLINTEND(bugprone-macro-parentheses)

} // namespace mw::cuda
