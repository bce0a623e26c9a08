// Holds the arguments against the function, and interprets it.
#include "reference/Evaluator.h"

#include "ir/Program.h"
#include "ir/Types.h"
#include "reference/Interpreter.h"
#include "support/Error.h"

namespace mw {

static void checkArguments(func::FuncOp function, std::span<const HostTensor> arguments) {
  std::string where = formatLocation(function.getLoc()) + ": @" + function.getName().str();
  if (arguments.size() != function.getNumArguments())
    throw InputError(where + " takes " + std::to_string(function.getNumArguments()) +
                     " arguments, but was given " + std::to_string(arguments.size()));
  for (auto [index, type, given] : llvm::enumerate(function.getArgumentTypes(), arguments)) {
    std::string which = where + ": argument " + std::to_string(index);
    if (!isSupportedTensor(type))
      throw InputError(which + " must be a tensor of fixed shape and of a supported type");
    Shape shape = cast<RankedTensorType>(type).getShape().vec();
    DType dtype = getDType(type);
    if (given.shape != shape || isFloat(given.dtype) != isFloat(dtype))
      throw InputError(which + " must be " + std::string(toString(dtype)) + formatShape(shape) +
                       ", but is " + std::string(toString(given.dtype)) + formatShape(given.shape));
  }
}

std::vector<HostTensor> evaluate(func::FuncOp function, std::span<const HostTensor> arguments,
                                 const Observer &observer) {
  checkArguments(function, arguments);
  reference::Tensors results =
      reference::Interpreter(observer).call(function, {arguments.begin(), arguments.end()});
  return {results.begin(), results.end()};
}

} // namespace mw
