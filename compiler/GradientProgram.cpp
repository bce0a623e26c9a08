#include "compiler/GradientProgram.h"

#include "ir/Program.h"
#include "ir/Role.h"
#include "ir/State.h"
#include "ir/Types.h"
#include "support/Error.h"

namespace mw {

[[noreturn]] static void refuse(Operation *op, const Twine &reason) {
  std::string place = formatLocation(op->getLoc());
  throw InputError((place + (place.empty() ? "" : ": ") + "--grad " + reason).str());
}

std::optional<unsigned> findLoss(func::FuncOp entry) {
  bool isFirst = true;
  for (auto [index, spec] : llvm::enumerate(getResultSpecs(entry))) {
    if (getUpdatedArgument(entry, index))
      continue;
    if ((std::exchange(isFirst, false) || spec.name == "loss") && isFloat(spec.dtype) &&
        elementCount(spec.shape) == 1)
      return index;
  }
  return std::nullopt;
}

/// Makes the loss the first result.
static void selectLoss(func::FuncOp entry) {
  TensorSpec first = getResultSpecs(entry).front();
  if (isFloat(first.dtype) && elementCount(first.shape) == 1)
    return;
  Operation *terminator = entry.front().getTerminator();
  std::optional<unsigned> loss = findLoss(entry);
  if (!loss)
    refuse(terminator,
           llvm::formatv("differentiates the first result, which must be a float scalar, but '{0}' "
                         "is {1}{2}; {3}",
                         first.name, toString(first.dtype), formatShape(first.shape),
                         first.name == "logits" ? "import the model with --grad"
                                                : "reduce it to a loss"));
  BitVector others(entry.getNumResults(), true);
  others.reset(*loss);
  terminator->eraseOperands(others);
  (void)entry.eraseResults(others);
}

/// The attributes of the result that is the gradient by `argument`.
static DictionaryAttr describeGradient(Builder builder, const TensorSpec &argument) {
  NamedAttrList attributes;
  attributes.set(kNameAttr, builder.getStringAttr("grad." + argument.name));
  if (argument.storedShape)
    attributes.set(kWeightAttr, builder.getDenseI64ArrayAttr(*argument.storedShape));
  return attributes.getDictionary(builder.getContext());
}

bool hasGradient(Operation *op) {
  return op->walk([](GradientOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

void addGradients(ModuleOp module) {
  func::FuncOp entry = getEntry(module);
  if (hasGradient(module))
    refuse(entry, "cannot differentiate a program that already has an mw.gradient");
  selectLoss(entry);
  auto floats = llvm::filter_to_vector(entry.getArguments(), [](BlockArgument each) {
    return elementOf(each).isFloat() &&
           getDeclaredRole(each).value_or(Role::Trained) == Role::Trained;
  });
  if (floats.empty())
    refuse(entry,
           "needs a float argument to differentiate by, and @" + entry.getName() + " has none");

  Operation *terminator = entry.front().getTerminator();
  OpBuilder builder(terminator);
  Value loss = terminator->getOperand(0);
  auto gradients = GradientOp::create(builder, loss.getLoc(), loss, ValueRange(ArrayRef(floats)));
  terminator->insertOperands(terminator->getNumOperands(), gradients.getResults());

  std::vector<TensorSpec> arguments = getArgumentSpecs(entry), results = getResultSpecs(entry);
  for (auto [argument, type] : llvm::zip(floats, gradients.getResultTypes())) {
    const TensorSpec &spec = arguments[argument.getArgNumber()];
    if (std::ranges::count(results, "grad." + spec.name, &TensorSpec::name) > 0)
      refuse(entry, "needs the name 'grad." + spec.name + "', which a result already has");
    (void)entry.insertResult(entry.getNumResults(), type, describeGradient(builder, spec));
  }
}

} // namespace mw
