// The model gives the sum of its tokens' losses and their number. The step adds these, and the
// sum's gradients, over all micro-batches, and only then divides.
#include "jobs/train/TrainingStep.h"

#include "compiler/ComputeType.h"
#include "frontends/huggingface/Dropout.h"
#include "frontends/huggingface/Import.h"
#include "frontends/huggingface/ModelBuilder.h"
#include "ir/Program.h"
#include "ir/State.h"
#include "support/Error.h"

namespace mw {
namespace {

using State = TrainingStep::State;
using Scalar = TrainingStep::Scalar;

class StepBuilder {
public:
  StepBuilder(const TrainingStep &step, const StepOptions &options, func::FuncOp model)
      : step(step), options(options), model(model), b(step.module(), nullptr),
        function(getEntry(step.module())) {
    for (auto [spec, argument] : llvm::zip(getArgumentSpecs(model), model.getArguments()))
      (spec.isWeight() ? modelWeights : modelInputs).push_back(argument);
  }

  void build();

private:
  /// The loss's sum, the number of targets, and the gradients.
  using Sums = SmallVector<Value>;

  Value argument(size_t number) { return function.getArgument(number); }
  Value argument(Scalar scalar) { return argument(step.numberOf(scalar)); }
  Value argument(State state, size_t weight) { return argument(step.numberOf(state, weight)); }

  std::vector<std::string> axesOf(BlockArgument ofModel) {
    return model.getArgAttrOfType<AxesAttr>(ofModel.getArgNumber(), kAxesAttr).strings();
  }

  void addState();
  void addScalars();
  SmallVector<Value> addInputs();
  Value makeDropoutKeys(ArrayRef<int64_t> shape);
  Sums differentiate(ValueRange inputs);
  Sums accumulate(ValueRange inputs);
  void update(const Sums &sums);

  const TrainingStep &step;
  const StepOptions &options;
  func::FuncOp model;
  ModelBuilder b;
  func::FuncOp function;
  SmallVector<BlockArgument> modelWeights, modelInputs;

  /// In the compute type.
  SmallVector<Value> weights;
  /// What the loss's sum is multiplied by before it is differentiated. May be null.
  Value gain;
};

} // namespace

void StepBuilder::addState() {
  for (State state : TrainingStep::kStates) {
    for (auto [weight, ofModel] : llvm::zip(step.weights(), modelWeights)) {
      TensorSpec spec{TrainingStep::prefixOf(state) + weight.name, step.masterType(), weight.shape};
      if (state == State::Weight)
        spec.storedShape = weight.storedShape;
      auto added = cast<BlockArgument>(b.addInput(spec, axesOf(ofModel)));
      if (state != State::Weight)
        function.setArgAttr(added.getArgNumber(), kStateAttr, b.getStringAttr(kOptimizerState));
    }
  }
}

void StepBuilder::addScalars() {
  for (const char *name : {"step", "seed", "updates"})
    b.addInput({name, DType::I64, {}}, {});
  for (const char *name : {"learning_rate", "loss_scale"})
    b.addInput({name, DType::F64, {}}, {});
}

/// With several micro-batches, each input has a first dimension that counts them. So it is the rows
/// of one micro-batch that are sharded, and none of them moves.
SmallVector<Value> StepBuilder::addInputs() {
  SmallVector<Value> inputs;
  std::vector<TensorSpec> specs = getArgumentSpecs(model);
  for (BlockArgument ofModel : modelInputs) {
    TensorSpec spec = specs[ofModel.getArgNumber()];
    std::vector<std::string> axes = axesOf(ofModel);
    if (options.accumulate > 1) {
      spec.shape.insert(spec.shape.begin(), options.accumulate);
      axes.insert(axes.begin(), "");
    }
    inputs.push_back(spec.name == kDropoutKeys ? b.constrain(makeDropoutKeys(spec.shape), axes)
                                               : b.addInput(spec, axes));
  }
  return inputs;
}

/// A key for each row, from the seed, the step and the row's place among all of the step's.
Value StepBuilder::makeDropoutKeys(ArrayRef<int64_t> shape) {
  b.enter("dropout");
  Value key = hashCounter(b, argument(Scalar::Seed), argument(Scalar::Step));
  Value row = b.iota(shape, 0);
  if (options.accumulate > 1)
    row = b.add(b.mul(row, static_cast<double>(shape[1])), b.iota(shape, 1));
  return hashCounter(b, b.broadcast(key, shape, {}), row);
}

StepBuilder::Sums StepBuilder::differentiate(ValueRange inputs) {
  IRMapping values;
  values.map(modelWeights, weights);
  values.map(modelInputs, inputs);
  for (Operation &op : model.front().without_terminator())
    b.clone(op, values);
  Sums sums = llvm::map_to_vector(model.front().getTerminator()->getOperands(),
                                  [&](Value result) { return values.lookup(result); });
  b.enter("loss");
  Value objective = gain ? b.mul(sums[0], b.convert(gain, elementOf(sums[0]))) : sums[0];
  llvm::append_range(sums, GradientOp::create(b, objective, weights).getResults());
  return sums;
}

/// Sums that start at zero and only grow stay partial, so they are all-reduced once, after the
/// loop.
StepBuilder::Sums StepBuilder::accumulate(ValueRange inputs) {
  b.enter("micro-batches");
  auto types = llvm::to_vector(model.getResultTypes());
  for (size_t weight = 0; weight < weights.size(); ++weight)
    types.push_back(argument(State::Weight, weight).getType());
  auto zeros = llvm::map_to_vector(types, [&](Type type) { return b.constant(type, 0); });
  auto scan = ScanOp::create(b, options.accumulate, zeros, inputs, TypeRange());

  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(scan.getBody());
  Sums sums = differentiate(scan.getSlices());
  b.enter("micro-batches");
  for (auto [sum, carry] : llvm::zip(sums, scan.getCarries()))
    sum = b.add(carry, sum);
  YieldOp::create(b, sums);
  return scan.getResults();
}

void StepBuilder::update(const Sums &sums) {
  b.enter("optimizer");
  Value targets = sums[1], one = b.constantLike(targets, 1), divisor = b.max(targets, one);
  Value loss = b.div(b.convert(sums[0], b.getF64Type()), divisor);
  ArrayRef<Value> gradients = ArrayRef(sums).drop_front(2);
  AdamW optimizer(b, options.optimizer,
                  {gradients, b.div(one, gain ? b.mul(divisor, gain) : divisor), loss,
                   argument(Scalar::Rate), argument(Scalar::Updates)});

  SmallVector<Value> state(step.stateCount());
  for (auto [index, spec, gradient] : llvm::enumerate(step.weights(), gradients)) {
    b.enter(spec.name);
    WeightState next =
        optimizer.update({argument(State::Weight, index), argument(State::Mean, index),
                          argument(State::MeanSquare, index)},
                         gradient, /*isMatrix=*/spec.storedShape->size() > 1);
    state[step.numberOf(State::Weight, index)] = next.weight;
    state[step.numberOf(State::Mean, index)] = next.mean;
    state[step.numberOf(State::MeanSquare, index)] = next.meanSquare;
  }
  for (auto [old, next] : llvm::zip(function.getArguments(), state))
    b.addUpdate(old, next);
  b.addResult(loss, "loss", {});
  b.addResult(optimizer.gradientNorm(), "gradient_norm", {});
  b.addResult(targets, "targets", {});
}

void StepBuilder::build() {
  addState();
  addScalars();
  SmallVector<Value> inputs = addInputs();
  for (auto [index, spec, ofModel] : llvm::enumerate(step.weights(), modelWeights)) {
    b.enter(spec.name);
    weights.push_back(b.convert(argument(State::Weight, index), elementOf(ofModel)));
  }
  // The scale is that of a mean, so that it means the same at any size of batch.
  b.enter("loss");
  if (step.scalesLoss())
    gain = b.div(argument(Scalar::LossScale),
                 static_cast<double>(elementCount(step.inputs().front().shape)));
  update(options.accumulate > 1 ? accumulate(inputs) : differentiate(inputs));
}

std::string TrainingStep::prefixOf(State state) {
  constexpr std::array kPrefixes{"", "exp_avg.", "exp_avg_sq."};
  return kPrefixes[static_cast<size_t>(state)];
}

TrainingStep::TrainingStep(const ModelOptions &model, const TensorFile *rows,
                           const StepOptions &options)
    : context(createContext()), source(requireModelFolder(model, "training")) {
  int64_t batch = model.batch.value_or(options.accumulate);
  if (batch % options.accumulate != 0)
    throw InputError(llvm::formatv("--accumulate {0} does not divide --batch {1}, which counts the "
                                   "rows of all micro-batches together",
                                   options.accumulate, batch));
  OwningOpRef<ModuleOp> imported = importHuggingFace(*context, source,
                                                     {.dtype = model.dtype,
                                                      .batch = batch / options.accumulate,
                                                      .length = model.length,
                                                      .inputs = rows,
                                                      .lossOnly = true,
                                                      .training = {{options.dropout}}});
  for (TensorSpec &spec : getArgumentSpecs(getEntry(*imported))) {
    if (spec.isWeight()) {
      weightSpecs.push_back(spec);
    } else if (spec.name != kDropoutKeys) {
      spec.shape.front() = batch;
      inputSpecs.push_back(spec);
    }
  }
  program = ModuleOp::create(imported->getLoc());
  declareComputeType(*program, computeType());
  StepBuilder(*this, options, getEntry(*imported)).build();
}

} // namespace mw
