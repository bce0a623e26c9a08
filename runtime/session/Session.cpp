#include "runtime/session/Session.h"

#include "runtime/Files.h"
#include "support/Error.h"
#include "support/Spelling.h"

#include <algorithm>

namespace mw {

static size_t indexOf(const std::string &name, const std::vector<TensorSpec> &specs,
                      const char *what) {
  std::vector<std::string> known;
  for (const TensorSpec &spec : specs)
    known.push_back(spec.name);
  size_t index = std::ranges::find(known, name) - known.begin();
  if (index == known.size())
    throw InputError("'" + name + "' is not an " + what + " of the program" +
                     suggestion(name, known));
  return index;
}

Session::Session(const Executable &executable, const ArgumentOptions &weights, int threads,
                 const TensorFile *examples)
    : executable(executable) {
  Arguments arguments = bindArguments(
      withWeightsAsInputs(executable.givenArguments(), weights, examples), weights, nullptr, {});
  instance.emplace(executable, InstanceOptions{.threads = threads});
  for (size_t argument = 0; argument < arguments.size(); ++argument) {
    if (arguments.spec(argument).isWeight())
      loadArgument(*instance, arguments, argument);
    else
      unset.insert(inputSpecs.emplace_back(arguments.spec(argument)).name);
  }
  for (const Executable::Result &result : executable.results)
    outputSpecs.push_back(result.spec);
}

const TensorSpec &Session::input(const std::string &name) const {
  return inputSpecs[indexOf(name, inputSpecs, "input")];
}

void Session::set(const std::string &name, const HostTensor &tensor) {
  TensorFile file("the inputs", {{name, {tensor.dtype, tensor.shape, [&] { return tensor; }}}});
  Arguments checked({input(name)}, {.inputs = &file});
  instance->load(executable.findArgument(name), checked.slice(0, 0));
  unset.erase(name);
}

RunRecord Session::run() {
  if (!unset.empty())
    throw InputError("the input '" + *unset.begin() + "' has not been set");
  hasResults = false;
  RunRecord record = instance->run();
  hasResults = true;
  return record;
}

HostTensor Session::get(const std::string &name) const {
  size_t index = indexOf(name, outputSpecs, "output");
  if (!hasResults)
    throw InputError("the program has not run yet");
  HostTensor tensor = instance->read(index);
  tensor.dtype = outputSpecs[index].fileType();
  return tensor;
}

} // namespace mw
