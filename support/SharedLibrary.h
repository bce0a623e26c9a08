// A vendor's library, which is loaded only when it is first needed, and then stays.
#pragma once

#include <string>
#include <vector>

namespace mw {

class SharedLibrary {
public:
  /// Takes the first of `files` that loads. Throws a RunError that names `what` and gives `advice`.
  SharedLibrary(std::string what, const std::vector<std::string> &files, const std::string &advice);

  /// Throws a RunError if there is no such symbol.
  void *find(const char *symbol) const;

private:
  std::string what;
  void *handle = nullptr;
};

/// Takes two steps, since vendors' headers rename their functions with macros.
#define MW_SPELLING_OF(name) #name
#define MW_FUNCTION_OF(library, name)                                                              \
  reinterpret_cast<decltype(&::name)>((library).find(MW_SPELLING_OF(name)))

} // namespace mw
