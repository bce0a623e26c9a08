// A loaded program whose inputs and outputs are addressed by name, for the C and Python interfaces.
#pragma once

#include "runtime/Instance.h"
#include "runtime/session/ArgumentFiles.h"

#include <set>

namespace mw {

/// Every method throws an InputError for a wrong name, tensor or order of calls.
class Session {
public:
  /// Loads the weights, but for those that `examples` holds, which are then set as inputs are.
  /// `executable` must outlive the session.
  Session(const Executable &executable, const ArgumentOptions &weights, int threads,
          const TensorFile *examples = nullptr);

  /// The arguments that are not weights.
  const std::vector<TensorSpec> &inputs() const { return inputSpecs; }
  const TensorSpec &input(const std::string &name) const;
  const std::vector<TensorSpec> &outputs() const { return outputSpecs; }

  void set(const std::string &name, const HostTensor &tensor);
  RunRecord run();
  /// See `Instance::interrupt`.
  void interrupt() { instance->interrupt(); }
  /// In the output's `fileType`.
  HostTensor get(const std::string &name) const;

private:
  const Executable &executable;
  std::vector<TensorSpec> inputSpecs, outputSpecs;
  std::set<std::string> unset;
  std::optional<Instance> instance;
  bool hasResults = false;
};

} // namespace mw
