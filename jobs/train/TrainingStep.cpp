// The step adds the model's loss, the number of its targets and its gradients over all
// micro-batches, and only then divides. A loss that is a mean counts as one target.

#include "jobs/train/TrainingStep.h"

#include "compiler/ComputeType.h"
#include "frontends/nn/Dropout.h"
#include "ir/Program.h"
#include "ir/Role.h"
#include "ir/State.h"
#include "support/Error.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"
#include "mlir/IR/IRMapping.h"

namespace mw {
namespace {

using State = TrainingStep::State;
using Scalar = TrainingStep::Scalar;

/// Puts the step in the place of the entry function of `step.module()`, a copy of the model.
class StepBuilder {
public:
  StepBuilder(const TrainingStep &step, const StepOptions &options)
      : step(step), loss(step.loss()), options(options), model(getEntry(step.module())), b(model) {}

  void build();

private:
  /// The loss, the number of targets, the gradients and any experts' loads, which add up over the
  /// micro-batches, and then the buffers, which pass from one to the next.
  using Totals = SmallVector<Value>;

  Value argument(size_t number) { return function.getArgument(number); }
  Value argument(Scalar scalar) { return argument(step.numberOf(scalar)); }
  Value argument(State state, size_t weight) { return argument(step.numberOf(state, weight)); }
  size_t summedCount() const { return 2 + loss.trained.size() + (loss.expertLoads ? 1 : 0); }
  /// Locates the ops that follow.
  void enter(StringRef name);

  NamedAttrList attributesOf(const LossSignature::Argument &ofModel);
  Value addArgument(const TensorSpec &spec, NamedAttrList attributes = {});
  void addResult(Value value, StringRef name);
  SmallVector<Value> addState();
  void addScalars();
  SmallVector<Value> addInputs();
  Value makeDropoutKeys(ArrayRef<int64_t> shape);

  void cloneModel(ValueRange inputs, ValueRange buffers);
  void sumBatchTotals(ValueRange inputs, ValueRange buffers);
  Totals differentiate(ValueRange inputs, ValueRange buffers);
  Totals accumulate(ValueRange inputs, ValueRange buffers);
  void update(const Totals &totals);
  Value imbalanceOf(Value loads);

  const TrainingStep &step;
  const LossSignature &loss;
  const StepOptions &options;
  func::FuncOp model, function;
  TensorBuilder b;
  /// From the model's weights, frozen or not, to the step's values of them.
  IRMapping values;
  /// The sum over all micro-batches that each op of the model with `mw.batch_total` stands for.
  DenseMap<Operation *, Value> batchTotals;
  /// The trained weights, in the types in which the model takes them.
  SmallVector<Value> weights;
  /// What the loss is multiplied by before it is differentiated. May be null.
  Value gain;
  SmallVector<Value> results;
};

} // namespace

//===------------------------------------------------------------------------------------------===//
// The signature
//===------------------------------------------------------------------------------------------===//

void StepBuilder::enter(StringRef name) {
  std::string place = name.str();
  if (size_t open = place.find('{'), close = place.find('}', open); close != std::string::npos)
    place.replace(open, close + 1 - open, "*");
  b.setLoc(NameLoc::get(b.getStringAttr(place)));
}

NamedAttrList StepBuilder::attributesOf(const LossSignature::Argument &ofModel) {
  NamedAttrList attributes(model.getArgAttrDict(ofModel.number));
  attributes.erase(kRoleAttr);
  return attributes;
}

Value StepBuilder::addArgument(const TensorSpec &spec, NamedAttrList attributes) {
  enter(spec.name);
  attributes.set(kNameAttr, b.getStringAttr(spec.name));
  auto type = RankedTensorType::get(spec.shape, getElementType(spec.dtype, b.getContext()));
  unsigned number = function.getNumArguments();
  (void)function.insertArgument(number, type, attributes.getDictionary(b.getContext()), b.getLoc());
  return argument(number);
}

void StepBuilder::addResult(Value value, StringRef name) {
  (void)function.insertResult(
      results.size(), value.getType(),
      b.getDictionaryAttr(b.getNamedAttr(kNameAttr, b.getStringAttr(name))));
  results.push_back(value);
}

/// Returns the buffers.
SmallVector<Value> StepBuilder::addState() {
  for (State state : TrainingStep::kStates) {
    for (const LossSignature::Argument &weight : loss.trained) {
      NamedAttrList attributes = attributesOf(weight);
      if (state != State::Weight) {
        attributes.erase(kWeightAttr);
        attributes.set(kStateAttr, b.getStringAttr(kOptimizerState));
      }
      addArgument({TrainingStep::prefixOf(state) + weight.spec.name,
                   TrainingStep::masterType(weight.spec), weight.spec.shape},
                  attributes);
    }
  }
  return llvm::map_to_vector(loss.buffers, [&](const LossSignature::Argument &buffer) {
    return addArgument(buffer.spec, attributesOf(buffer));
  });
}

void StepBuilder::addScalars() {
  for (const char *name : {"step", "seed", "updates"})
    addArgument({name, DType::I64, {}});
  for (const char *name : {"learning_rate", "loss_scale"})
    addArgument({name, DType::F64, {}});
}

/// Makes the attributes those of a stack of such tensors, which is not sharded along its length.
static void addLeadingDimension(NamedAttrList &attributes) {
  if (auto axes = dyn_cast_if_present<AxesAttr>(attributes.get(kAxesAttr))) {
    std::vector<std::string> names = axes.strings();
    names.emplace(names.begin());
    attributes.set(kAxesAttr, AxesAttr::get(axes.getContext(), ArrayRef(names)));
  }
  if (auto sharding = dyn_cast_if_present<ShardingAttr>(attributes.get(kShardingAttr))) {
    NamedSharding named = sharding.getNamed();
    named.dims.emplace(named.dims.begin());
    attributes.set(kShardingAttr, ShardingAttr::get(sharding.getContext(), named));
  }
}

/// Returns the data, and then the keys if the model takes them. With several micro-batches, each
/// has a first dimension that counts them. So it is the rows of one micro-batch that are sharded,
/// and none of them moves.
SmallVector<Value> StepBuilder::addInputs() {
  auto stacked = [&](const LossSignature::Argument &input) {
    std::pair all(input.spec, attributesOf(input));
    if (options.accumulate > 1) {
      all.first.shape.insert(all.first.shape.begin(), options.accumulate);
      addLeadingDimension(all.second);
    }
    return all;
  };
  SmallVector<Value> inputs;
  for (const auto &[spec, attributes] : llvm::map_range(loss.data, stacked))
    inputs.push_back(addArgument(spec, attributes));
  if (loss.dropoutKeys) {
    auto [spec, attributes] = stacked(*loss.dropoutKeys);
    Value keys = b.convert(makeDropoutKeys(spec.shape), getElementType(spec.dtype, b.getContext()));
    auto axes = dyn_cast_if_present<AxesAttr>(attributes.get(kAxesAttr));
    inputs.push_back(axes ? b.constrain(keys, axes.strings()) : keys);
  }
  return inputs;
}

/// A key for each row, from the seed, the step and the row's place among all of the step's.
Value StepBuilder::makeDropoutKeys(ArrayRef<int64_t> shape) {
  enter("dropout");
  Value key = hashCounter(b, argument(Scalar::Seed), argument(Scalar::Step));
  Value row = b.iota(shape, 0);
  if (options.accumulate > 1)
    row = b.add(b.mul(row, static_cast<double>(shape[1])), b.iota(shape, 1));
  return hashCounter(b, b.broadcast(key, shape, {}), row);
}

//===------------------------------------------------------------------------------------------===//
// The body
//===------------------------------------------------------------------------------------------===//

void StepBuilder::cloneModel(ValueRange inputs, ValueRange buffers) {
  for (auto [ofModel, input] : llvm::zip(loss.data, inputs))
    values.map(model.getArgument(ofModel.number), input);
  if (loss.dropoutKeys)
    values.map(model.getArgument(loss.dropoutKeys->number), inputs.back());
  for (auto [ofModel, buffer] : llvm::zip(loss.buffers, buffers))
    values.map(model.getArgument(ofModel.number), buffer);
  for (Operation &op : model.front().without_terminator()) {
    if (Value total = batchTotals.lookup(&op))
      values.map(op.getResult(0), total);
    else
      b.clone(op, values);
  }
}

/// A forward pass over all micro-batches, of which only what leads to these totals stays.
void StepBuilder::sumBatchTotals(ValueRange inputs, ValueRange buffers) {
  auto ops = llvm::filter_to_vector(model.getOps<StopGradientOp>(), [](StopGradientOp op) {
    return op->hasAttr(StopGradientOp::kBatchTotalAttr);
  });
  if (ops.empty())
    return;
  enter("batch totals");
  auto zeros = llvm::map_to_vector(ops, [&](StopGradientOp op) { return b.constantLike(op, 0); });
  auto scan = ScanOp::create(b, options.accumulate, zeros, inputs, TypeRange());
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(scan.getBody());
  // A region cannot be cloned twice under one mapping.
  llvm::SaveAndRestore mapping(values);
  cloneModel(scan.getSlices(), buffers);
  SmallVector<Value> sums;
  for (auto [op, carry, total] : llvm::zip(ops, scan.getCarries(), scan.getResults())) {
    sums.push_back(b.add(carry, values.lookup(op.getResult())));
    batchTotals[op] = total;
  }
  YieldOp::create(b, sums);
}

StepBuilder::Totals StepBuilder::differentiate(ValueRange inputs, ValueRange buffers) {
  cloneModel(inputs, buffers);
  auto result = [&](unsigned number) {
    return values.lookup(model.front().getTerminator()->getOperand(number));
  };

  enter("loss");
  Value total = b.widen(b.reshape(result(loss.loss), {}));
  Totals totals{total, loss.targets
                           ? b.convert(b.reshape(result(*loss.targets), {}), b.getF64Type())
                           : b.scalarTensor(b.getF64Type(), 1)};
  Value objective = gain ? b.mul(total, b.convert(gain, elementOf(total))) : total;
  llvm::append_range(totals, GradientOp::create(b, objective, weights).getResults());
  if (loss.expertLoads)
    totals.push_back(b.convert(result(*loss.expertLoads), b.getF64Type()));
  llvm::append_range(totals, llvm::map_range(loss.bufferUpdates, result));
  return totals;
}

/// Sums that start at zero and only grow stay partial, so they are all-reduced once, after the
/// loop.
StepBuilder::Totals StepBuilder::accumulate(ValueRange inputs, ValueRange buffers) {
  sumBatchTotals(inputs, buffers);
  enter("micro-batches");
  Type lossElement = getAccumulatorType(getElementTypeOrSelf(model.getResultTypes()[loss.loss]));
  Totals first{b.scalarTensor(lossElement, 0), b.scalarTensor(b.getF64Type(), 0)};
  for (size_t weight = 0; weight < weights.size(); ++weight)
    first.push_back(b.constantLike(argument(State::Weight, weight), 0));
  if (loss.expertLoads)
    first.push_back(b.constant(
        cast<RankedTensorType>(model.getResultTypes()[*loss.expertLoads]).clone(b.getF64Type()),
        0));
  llvm::append_range(first, buffers);

  auto scan = ScanOp::create(b, options.accumulate, first, inputs, TypeRange());
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(scan.getBody());
  Totals totals = differentiate(scan.getSlices(), scan.getCarries().drop_front(summedCount()));
  enter("micro-batches");
  for (auto [sum, carry] : llvm::zip(totals, scan.getCarries().take_front(summedCount())))
    sum = b.add(carry, sum);
  YieldOp::create(b, totals);
  return scan.getResults();
}

void StepBuilder::update(const Totals &totals) {
  enter("optimizer");
  Value targets = totals[1], one = b.constantLike(targets, 1);
  Value divisor = b.select(b.equal(targets, 0), one, targets);
  Value mean = b.div(b.convert(totals[0], b.getF64Type()), divisor);
  ArrayRef<Value> gradients = ArrayRef(totals).slice(2, weights.size());
  AdamW optimizer(b, options.optimizer,
                  {gradients, b.div(one, gain ? b.mul(divisor, gain) : divisor), mean,
                   argument(Scalar::Rate), argument(Scalar::Updates)});

  SmallVector<Value> state(step.stateCount());
  for (auto [index, weight, gradient] : llvm::enumerate(loss.trained, gradients)) {
    enter(weight.spec.name);
    WeightState next =
        optimizer.update({argument(State::Weight, index), argument(State::Mean, index),
                          argument(State::MeanSquare, index)},
                         gradient, /*isMatrix=*/weight.spec.storedShape->size() > 1);
    state[step.numberOf(State::Weight, index)] = next.weight;
    state[step.numberOf(State::Mean, index)] = next.mean;
    state[step.numberOf(State::MeanSquare, index)] = next.meanSquare;
  }
  for (auto [index, buffer] : llvm::enumerate(loss.buffers)) {
    enter(buffer.spec.name);
    size_t number = step.numberOfBuffer(index);
    state[number] = optimizer.commit(totals[summedCount() + index], argument(number));
  }

  for (auto [number, next] : llvm::enumerate(state)) {
    addResult(next, function.getArgAttrOfType<StringAttr>(number, kNameAttr));
    function.setResultAttr(number, kUpdatesAttr, b.getI64IntegerAttr(static_cast<int64_t>(number)));
  }
  addResult(mean, "loss");
  addResult(optimizer.gradientNorm(), "gradient_norm");
  addResult(targets, "targets");
  if (loss.expertLoads)
    addResult(imbalanceOf(totals[summedCount() - 1]), "expert_imbalance");
}

Value StepBuilder::imbalanceOf(Value loads) {
  enter("expert_imbalance");
  Value all = b.reduce(Reduction::Sum, loads, 1);
  Value shares = b.div(b.reduce(Reduction::Max, loads, 1), b.max(all, b.constantLike(all, 1)));
  return b.mul(b.reduce(Reduction::Max, shares, 0), static_cast<double>(shapeOf(loads)[1]));
}

void StepBuilder::build() {
  function = func::FuncOp::create(b, model.getName(), b.getFunctionType({}, {}));
  function->setDiscardableAttrs(model->getDiscardableAttrDictionary());
  b.setInsertionPointToEnd(function.addEntryBlock());

  SmallVector<Value> buffers = addState();
  addScalars();
  for (const LossSignature::Argument &weight : loss.frozen)
    values.map(model.getArgument(weight.number), addArgument(weight.spec, attributesOf(weight)));
  SmallVector<Value> inputs = addInputs();
  for (auto [index, weight] : llvm::enumerate(loss.trained)) {
    enter(weight.spec.name);
    Value ofModel = model.getArgument(weight.number);
    weights.push_back(b.convert(argument(State::Weight, index), elementOf(ofModel)));
    values.map(ofModel, weights.back());
  }
  // The scale is that of a mean, so that it means the same at any size of batch.
  enter("loss");
  int64_t terms = loss.targets ? step.tokens().value_or(step.batch()) : options.accumulate;
  if (step.scalesLoss())
    gain = b.div(argument(Scalar::LossScale), static_cast<double>(terms));

  update(options.accumulate > 1 ? accumulate(inputs, buffers) : differentiate(inputs, buffers));
  func::ReturnOp::create(b, model.getLoc(), results);
  model.erase();
}

//===------------------------------------------------------------------------------------------===//
// TrainingStep
//===------------------------------------------------------------------------------------------===//

std::string TrainingStep::prefixOf(State state) {
  constexpr std::array kPrefixes{"", "exp_avg.", "exp_avg_sq."};
  return kPrefixes[static_cast<size_t>(state)];
}

static ModelOptions forMicroBatch(ModelOptions model, const StepOptions &options) {
  if (model.batch && *model.batch % options.accumulate != 0)
    throw InputError(llvm::formatv("--accumulate {0} does not divide --batch {1}, which counts the "
                                   "rows of all micro-batches together",
                                   options.accumulate, *model.batch));
  if (model.batch)
    *model.batch /= options.accumulate;
  model.lossOnly = true;
  model.training = {options.dropout};
  return model;
}

static bool computesInHalves(ModuleOp module) {
  auto isHalf = [](Type type) { return getElementTypeOrSelf(type).isF16(); };
  return module
      .walk([&](Operation *op) {
        return llvm::any_of(op->getResultTypes(), isHalf) ? WalkResult::interrupt()
                                                          : WalkResult::advance();
      })
      .wasInterrupted();
}

TrainingStep::TrainingStep(const ModelOptions &model, const StepOptions &options)
    : source(forMicroBatch(model, options)), signature(getEntry(source.module())),
      rows(signature.rows * options.accumulate), dtype(getComputeType(source.module())),
      usesHalves(computesInHalves(source.module())), program(source.module().clone()) {
  if (model.batch && model.batch != rows)
    throw InputError(llvm::formatv(
        "--batch is {0}, but the program takes {1} rows at a time, and --accumulate is {2}",
        *model.batch, signature.rows, options.accumulate));
  if (model.length && llvm::none_of(signature.data, [&](const LossSignature::Argument &input) {
        return llvm::is_contained(ArrayRef(input.spec.shape).drop_front(), *model.length);
      }))
    throw InputError(
        llvm::formatv("--length {0}: the program fixes its shapes, and none of its data "
                      "has a dimension of that size",
                      *model.length));
  if (options.dropout > 0 && !model.isResizable())
    throw InputError("--dropout cannot change a program; write the dropout into it, with an "
                     "argument 'dropout_keys' for its seeds");

  if (!model.hasAdapter() &&
      llvm::any_of(signature.frozen, [](const LossSignature::Argument &weight) {
        return NarrowName::parse(weight.spec.name).has_value();
      }))
    throw InputError("narrow weights cannot be trained; train an adapter over them with "
                     "--lora-rank, or widen them with `meshwright merge`");

  declareComputeType(*program, dtype);
  StepBuilder(*this, options).build();
}

std::vector<TensorSpec> TrainingStep::batchSpecs() const {
  std::vector<TensorSpec> specs;
  for (const LossSignature::Argument &input : signature.data)
    specs.emplace_back(input.spec).shape.front() = rows;
  return specs;
}

std::optional<int64_t> TrainingStep::tokens() const {
  for (const auto &[number, spec] : signature.data)
    if (spec.name == "input_ids")
      return elementCount(spec.shape) / signature.rows * rows;
  return std::nullopt;
}

} // namespace mw
