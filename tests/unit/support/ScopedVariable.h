// Sets a variable of the environment, or removes it, for as long as it lives.
#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace mw {

class ScopedVariable {
public:
  ScopedVariable(const char *name, const std::optional<std::string> &value) : name(name) {
    if (const char *old = std::getenv(name))
      saved = old;
    set(value);
  }
  ScopedVariable(const ScopedVariable &) = delete;
  ScopedVariable &operator=(const ScopedVariable &) = delete;
  ~ScopedVariable() { set(saved); }

private:
  void set(const std::optional<std::string> &value) const {
    value ? ::setenv(name, value->c_str(), 1) : ::unsetenv(name);
  }

  const char *name;
  std::optional<std::string> saved;
};

} // namespace mw
