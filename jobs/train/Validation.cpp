#include "jobs/train/Validation.h"

#include "compiler/ComputeType.h"
#include "ir/Program.h"
#include "ir/TensorBuilder.h"

namespace mw {

static ModelOptions withMicroBatch(ModelOptions model, const TrainingStep &step) {
  model.batch = step.loss().rows;
  return model;
}

Validation::Validation(const TrainingStep &step, ModelOptions model)
    : step(step), evaluator(withMicroBatch(std::move(model), step)) {}

void Validation::compile(const Executable &trainer, const CompileOptions &options) {
  OwningOpRef<ModuleOp> program = evaluator.model().module().clone();
  declareComputeType(*program, step.computeType());
  func::FuncOp function = getEntry(*program);
  TensorBuilder b(&function.front().front());
  std::map<std::string, BlockArgument> weights;
  for (auto [spec, argument] : llvm::zip(getArgumentSpecs(function), function.getArguments()))
    if (spec.isWeight())
      weights[spec.name] = argument;

  for (auto [number, held] :
       llvm::enumerate(ArrayRef(trainer.arguments).take_front(step.numberOfInput(0)))) {
    BlockArgument weight = weights[held.spec.name];
    NamedAttrList attributes(weight ? function.getArgAttrDict(weight.getArgNumber()) : nullptr);
    attributes.set(kNameAttr, b.getStringAttr(held.spec.name));
    attributes.set(kShardingAttr, ShardingAttr::get(b.getContext(), held.sharding, trainer.mesh));
    b.setLoc(weight ? weight.getLoc() : function.getLoc());
    (void)function.insertArgument(
        number,
        RankedTensorType::get(held.spec.shape, getElementType(held.spec.dtype, b.getContext())),
        attributes.getDictionary(b.getContext()), b.getLoc());
    if (weight)
      weight.replaceAllUsesWith(b.convert(function.getArgument(number), elementOf(weight)));
  }
  BitVector replaced(function.getNumArguments());
  replaced.set(step.numberOfInput(0) + evaluator.inputCount(), replaced.size());
  (void)function.eraseArguments(replaced);
  executable =
      mw::compile(*program, options,
                  trainer.arenaBytes * trainer.mesh.deviceCount() / Processes::job().size())
          .executable;
}

void Validation::attach(const Instance &lender, int threads) {
  auto borrowed = llvm::seq(step.numberOfInput(0));
  instance.emplace(executable, InstanceOptions{.threads = threads,
                                               .lender = &lender,
                                               .borrowed = {borrowed.begin(), borrowed.end()}});
}

} // namespace mw
