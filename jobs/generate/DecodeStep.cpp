#include "jobs/generate/DecodeStep.h"

#include "ir/Program.h"
#include "ir/Role.h"
#include "ir/State.h"
#include "support/Error.h"
#include "support/Spelling.h"

#include "llvm/Support/FormatVariadic.h"

namespace mw {

[[noreturn]] static void refuseTensor(const TensorSpec &spec, const std::string &expected) {
  throw InputError(llvm::formatv("'{0}' is {1}{2}, but generate needs {3}", spec.name,
                                 toString(spec.dtype), formatShape(spec.shape), expected));
}

static void findInputs(func::FuncOp function, ArrayRef<TensorSpec> specs, DecodeStep &step) {
  std::vector<Role> roles = getRoles(function);
  auto numberOf = [&](StringRef name) -> size_t {
    return std::ranges::find(specs, name, &TensorSpec::name) - specs.begin();
  };
  step.tokens = numberOf("input_ids");
  if (step.tokens == specs.size() || roles[step.tokens] != Role::Data)
    throw InputError("generate needs an input called 'input_ids'; say which argument takes the "
                     "tokens, with --name ARG=input_ids");
  const Shape &shape = specs[step.tokens].shape;
  if (shape.empty() || shape.size() > 2)
    refuseTensor(specs[step.tokens], "integers of shape [batch] or [batch, tokens]");
  step.batch = shape.front();
  step.chunk = elementCount(shape) / step.batch;

  for (auto [number, spec, role] : llvm::enumerate(specs, roles)) {
    if (role != Role::Data) {
      step.resident.push_back(number);
      continue;
    }
    if (auto slots = SlotDimension::parse(function.getArgAttr(number, kSlotsAttr))) {
      size_t state = numberOf(slots->state);
      if (state == specs.size() || roles[state] != Role::State ||
          slots->dim >= std::ssize(specs[state].shape))
        throw InputError(llvm::formatv("the mw.slots of '{0}': there is no state '{1}' that has a "
                                       "dimension {2}",
                                       spec.name, slots->state, slots->dim));
      step.slots.push_back({number, state, static_cast<size_t>(slots->dim)});
    } else if (spec.name == "position_ids") {
      step.positions = number;
    } else if (number != step.tokens) {
      throw InputError("generate has no value for the argument '" + spec.name +
                       "'; put it in --weights, declare it with --state, or if it takes the "
                       "positions, pass --name " +
                       spec.name + "=position_ids");
    }
    if (isFloat(spec.dtype) || spec.shape != shape)
      refuseTensor(spec, "integers of shape " + formatShape(shape));
  }
}

/// The result that is called so, or else the first that is not state.
static size_t findLogits(func::FuncOp function, ArrayRef<TensorSpec> results) {
  if (const auto *named = std::ranges::find(results, "logits", &TensorSpec::name);
      named != results.end())
    return named - results.begin();
  for (size_t number = 0; number < results.size(); ++number)
    if (!getUpdatedArgument(function, number))
      return number;
  throw InputError("every result is state, but generate needs one that holds the logits");
}

DecodeStep::DecodeStep(const ModelOptions &options) : model(options) {
  func::FuncOp function = getEntry(model.module());
  std::vector<TensorSpec> arguments = getArgumentSpecs(function),
                          results = getResultSpecs(function);
  findInputs(function, arguments, *this);

  logits = findLogits(function, results);
  const TensorSpec &scores = results[logits];
  int64_t width = scores.shape.empty() ? 0 : scores.shape.back();
  if (!isFloat(scores.dtype) ||
      (scores.shape != Shape{batch, width} && scores.shape != Shape{batch, chunk, width}))
    refuseTensor(scores, llvm::formatv("logits: floats of shape [{0}, vocabulary] or [{0}, {1}, "
                                       "vocabulary]",
                                       batch, chunk));
  const std::optional<TensorSpec::Range> &ids = arguments[tokens].range;
  vocabulary = ids ? std::min(ids->high, width) : width;

  if (chunk > 1 && !positions)
    throw InputError("a step that takes several tokens of a row needs an input 'position_ids', "
                     "which is -1 at padding");
  takesPadding = chunk > 1;
  if (positions && arguments[*positions].range) {
    capacity = arguments[*positions].range->high;
    takesPadding |= arguments[*positions].range->low < 0;
  }
}

} // namespace mw
