// A loaded program that a caller feeds by name, as the C and Python interfaces do.
#pragma once

#include "jobs/execute/Execute.h"

#include <set>

namespace mw {

/// Every method throws an InputError for a name, a tensor or an order of calls that is wrong.
class Session {
public:
  /// Loads the weights.
  Session(Compilation compiled, const ArgumentOptions &weights, int threads);

  /// The arguments that are not weights.
  const std::vector<TensorSpec> &inputs() const { return inputSpecs; }
  const TensorSpec &input(const std::string &name) const;
  const std::vector<TensorSpec> &outputs() const { return outputSpecs; }
  const Compilation &compilation() const { return compiled; }
  /// After a run, what that did.
  const Report &report() const { return compiled.report; }

  void set(const std::string &name, const HostTensor &tensor);
  void run();
  /// See `Instance::interrupt`.
  void interrupt() { instance->interrupt(); }
  HostTensor get(const std::string &name) const;

private:
  Compilation compiled;
  std::vector<TensorSpec> inputSpecs, outputSpecs;
  std::set<std::string> unset;
  std::optional<Instance> instance;
};

} // namespace mw
