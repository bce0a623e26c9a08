#include "jobs/train/LossSignature.h"

#include "compiler/GradientProgram.h"
#include "frontends/nn/Dropout.h"
#include "ir/Program.h"
#include "ir/Role.h"
#include "ir/State.h"
#include "support/Error.h"

#include "llvm/Support/FormatVariadic.h"

namespace mw {

static void findLossResults(func::FuncOp function, LossSignature &signature) {
  std::vector<TensorSpec> results = getResultSpecs(function);
  auto findScalar = [&](StringRef name) -> std::optional<unsigned> {
    auto found = std::ranges::find(results, name, &TensorSpec::name);
    if (found == results.end() || elementCount(found->shape) != 1)
      return std::nullopt;
    return found - results.begin();
  };
  if (std::optional<unsigned> sum = findScalar("loss_sum"); sum && isFloat(results[*sum].dtype)) {
    signature.loss = *sum;
    signature.targets = findScalar("targets");
    if (!signature.targets)
      throw InputError("the result 'loss_sum' needs a scalar 'targets' beside it, to divide it by");
  } else if (std::optional<unsigned> mean = findLoss(function)) {
    signature.loss = *mean;
  } else {
    const TensorSpec &first = results.front();
    throw InputError(llvm::formatv(
        "training needs a loss: a float scalar that is the first result or is called 'loss', but "
        "the first result, '{0}', is {1}{2}",
        first.name, toString(first.dtype), formatShape(first.shape)));
  }
}

/// Returns the first dimension that all of them have.
static int64_t requireCommonBatch(ArrayRef<LossSignature::Argument> data) {
  const TensorSpec &first = data.front().spec;
  for (const auto &[number, spec] : data)
    if (spec.shape.empty() || spec.shape.front() != first.shape.front())
      throw InputError(llvm::formatv(
          "'{0}' is data, so its first dimension must be the batch, but it has shape {1}{2}; if it "
          "is a weight or a constant, put it in --weights",
          spec.name, formatShape(spec.shape),
          &spec == &first ? "" : " and '" + first.name + "' has " + formatShape(first.shape)));
  return first.shape.front();
}

LossSignature::LossSignature(func::FuncOp function) {
  if (hasGradient(function->getParentOp()))
    throw InputError("training cannot differentiate a program that already has an mw.gradient");
  findLossResults(function, *this);
  for (auto [number, spec] : llvm::enumerate(getResultSpecs(function)))
    if (spec.name == "expert_loads" && spec.shape.size() == 2)
      expertLoads = number;

  std::vector<TensorSpec> specs = getArgumentSpecs(function);
  for (auto [number, spec, role] : llvm::enumerate(specs, getRoles(function))) {
    Argument argument{static_cast<unsigned>(number), spec};
    if (role == Role::Data && spec.name == kDropoutKeys)
      dropoutKeys = argument;
    else if (role != Role::State)
      (role == Role::Trained ? trained : role == Role::Frozen ? frozen : data).push_back(argument);
  }
  for (unsigned result : llvm::seq(function.getNumResults())) {
    if (BlockArgument buffer = getUpdatedArgument(function, result)) {
      buffers.push_back({buffer.getArgNumber(), specs[buffer.getArgNumber()]});
      bufferUpdates.push_back(result);
    }
  }

  if (trained.empty())
    throw InputError("no argument is trained; give the first weights with --weights FILE, or name "
                     "them with --trained ARGS and draw them with --random-weights");
  if (data.empty())
    throw InputError("every argument is a weight or state, so none takes the training data");
  rows = requireCommonBatch(data);
  if (dropoutKeys &&
      (dropoutKeys->spec.shape != Shape{rows} ||
       !llvm::is_contained({DType::I32, DType::I64}, dropoutKeys->spec.sourceType())))
    throw InputError(llvm::formatv(
        "'{0}' must be i32 or i64 of shape [{1}], with a key for each row", kDropoutKeys, rows));
}

} // namespace mw
