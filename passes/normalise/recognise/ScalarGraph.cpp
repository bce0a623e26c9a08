// Traces tensors back to scalar code.
#include "passes/normalise/recognise/ScalarGraph.h"

#include "passes/normalise/recognise/Formulas.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

namespace mw::recognise {

View::View(Value tensor, std::string all) : tensor(tensor), letters(std::move(all)) {
  for (auto [dim, letter] : llvm::enumerate(letters))
    if (shapeOf(tensor)[dim] == 1)
      letter = kUnit;
}

std::string View::realLetters() const {
  std::string real = letters;
  std::erase(real, kUnit);
  return real;
}

static bool isUnitReshape(Operation *op) {
  auto realSizes = [](Value tensor) {
    return llvm::filter_to_vector(shapeOf(tensor), [](int64_t size) { return size != 1; });
  };
  return isa<ReshapeOp>(op) && realSizes(op->getOperand(0)) == realSizes(op->getResult(0));
}

bool isPassThrough(Operation *op) {
  return isa<TransposeOp, BroadcastOp, ConstrainOp, arith::ExtFOp, arith::TruncFOp>(op) ||
         isUnitReshape(op);
}

std::optional<double> floatValue(Value scalar) {
  FloatAttr number;
  if (!matchPattern(scalar, m_Constant(&number)))
    return std::nullopt;
  return number.getValueAsDouble();
}

llvm::SetVector<Operation *> sliceOf(Value root, function_ref<bool(Value)> given) {
  llvm::SetVector<Operation *> slice;
  auto visit = [&](auto &self, Value value) -> void {
    Operation *op = value.getDefiningOp();
    if (!op || slice.contains(op) || (given && given(value)))
      return;
    for (Value operand : op->getOperands())
      self(self, operand);
    slice.insert(op);
  };
  visit(visit, root);
  return slice;
}

ScalarGraph::ScalarGraph(Location location) : builder(location, location.getContext()) {
  builder.setInsertionPointToEnd(&block);
}

//===------------------------------------------------------------------------------------------===//
// Tracing
//===------------------------------------------------------------------------------------------===//

void ScalarGraph::noteSizes(const View &view) {
  for (auto [dim, letter] : llvm::enumerate(view.letters))
    sizes[letter] = shapeOf(view.tensor)[dim];
}

Value ScalarGraph::trace(const View &view) {
  Value &scalar = traced[{view.tensor.getAsOpaquePointer(), view.letters}];
  if (scalar)
    return scalar;
  noteSizes(view);
  scalar = lookInto(view);
  if (!scalar) {
    scalar = block.addArgument(getAccumulatorType(elementOf(view.tensor)), view.tensor.getLoc());
    sources[scalar.getAsOpaquePointer()] = view;
  }
  origins.try_emplace(scalar.getAsOpaquePointer(), view);
  return scalar;
}

/// The letters of the operand of a transpose, a broadcast or a unit reshape.
static std::string inputLetters(Operation *op, const View &result) {
  std::string letters(rankOf(op->getOperand(0)), kUnit);
  if (auto transpose = dyn_cast<TransposeOp>(op)) {
    for (auto [letter, dim] : llvm::zip(result.letters, transpose.getPermutation()))
      letters[dim] = letter;
  } else if (auto broadcast = dyn_cast<BroadcastOp>(op)) {
    for (auto [letter, dim] : llvm::zip(letters, broadcast.getDims()))
      letter = result.letters[dim];
  } else {
    std::string real = result.realLetters();
    size_t next = 0;
    for (auto [letter, size] : llvm::zip(letters, shapeOf(op->getOperand(0))))
      if (size != 1)
        letter = real[next++];
  }
  return letters;
}

/// Null for a leaf.
Value ScalarGraph::lookInto(const View &view) {
  Operation *op = view.tensor.getDefiningOp();
  if (!op)
    return {};
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return findFormula(constant.getValue(), view, *this);
  if (auto iota = dyn_cast<IotaOp>(op))
    return builder.convert(position(view.letters[iota.getDim()]),
                           getAccumulatorType(elementOf(iota)));
  if (auto constraint = dyn_cast<ConstrainOp>(op))
    return traceConstraint(constraint, view);
  if (isa<TransposeOp, BroadcastOp>(op) || isUnitReshape(op))
    return trace({op->getOperand(0), inputLetters(op, view)});
  return traceElementwise(op, view);
}

Value ScalarGraph::traceConstraint(ConstrainOp constraint, const View &view) {
  if (AxesAttr axes = constraint.getAxesAttr())
    names.emplace_back(view, axes);
  Value scalar = trace({constraint.getInput(), view.letters});
  // Whoever reads the scalar from a tensor reads it from the constrained one, if that is no larger.
  View &origin = origins.at(scalar.getAsOpaquePointer());
  if (origin.realLetters().size() == view.realLetters().size())
    origin = view;
  return scalar;
}

Value ScalarGraph::traceElementwise(Operation *op, const View &view) {
  auto isTensor = [](Value value) { return isa<RankedTensorType>(value.getType()); };
  // A bitcast needs its floats in their own width.
  if (!isElementwise(op) || isa<arith::BitcastOp>(op) ||
      !llvm::all_of(op->getOperands(), [&](Value operand) {
        return isTensor(operand) || matchPattern(operand, m_Constant());
      }))
    return {};
  return apply(op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                 return trace({operand, isTensor(operand) ? view.letters : ""});
               }));
}

//===------------------------------------------------------------------------------------------===//
// Leaves
//===------------------------------------------------------------------------------------------===//

Value ScalarGraph::position(char letter) {
  if (letter == kUnit)
    return builder.constant(builder.getI64Type(), 0);
  Value &leaf = positions[letter];
  if (!leaf)
    leaf = block.addArgument(builder.getI64Type(), builder.getLoc());
  return leaf;
}

std::optional<char> ScalarGraph::letterOf(Value scalar) const {
  for (auto [letter, leaf] : positions)
    if (leaf == scalar)
      return letter;
  return std::nullopt;
}

static const View *lookUp(const std::map<void *, View> &views, Value scalar) {
  auto found = views.find(scalar.getAsOpaquePointer());
  return found == views.end() ? nullptr : &found->second;
}

const View *ScalarGraph::sourceOf(Value scalar) const { return lookUp(sources, scalar); }
const View *ScalarGraph::originOf(Value scalar) const { return lookUp(origins, scalar); }

SmallVector<Value> ScalarGraph::elementsIn(Value scalar) const {
  llvm::SetVector<Value> leaves;
  for (Operation *op : sliceOf(scalar))
    for (Value operand : op->getOperands())
      if (sourceOf(operand))
        leaves.insert(operand);
  if (sourceOf(scalar))
    leaves.insert(scalar);
  return {leaves.begin(), leaves.end()};
}

Value ScalarGraph::onDiagonal(Value scalar, char from, char to, function_ref<bool(Value)> holds) {
  IRMapping moved;
  moved.map(position(from), position(to));
  for (Value leaf : elementsIn(scalar)) {
    View view = *originOf(leaf);
    if (view.has(from) && view.has(to))
      return {};
    std::ranges::replace(view.letters, from, to);
    moved.map(leaf, trace(view));
  }
  for (Operation *op : sliceOf(scalar)) {
    Value result = op->getResult(0);
    auto operands =
        llvm::map_to_vector(op->getOperands(), [&](Value x) { return moved.lookupOrDefault(x); });
    if (result.getType().isInteger(1) && holds(result))
      moved.map(result, boolean(true));
    else if (!operands.empty())
      moved.map(result, apply(op, operands));
  }
  return moved.lookupOrDefault(scalar);
}

//===------------------------------------------------------------------------------------------===//
// Building
//===------------------------------------------------------------------------------------------===//

Value ScalarGraph::negate(Value condition) {
  Operation *op = condition.getDefiningOp();
  if (auto compare = dyn_cast_if_present<arith::CmpIOp>(op))
    return builder.createOrFold<arith::CmpIOp>(arith::invertPredicate(compare.getPredicate()),
                                               compare.getLhs(), compare.getRhs());
  if (isa_and_present<arith::XOrIOp>(op) && matchPattern(op->getOperand(1), m_One()))
    return op->getOperand(0);
  if (isa_and_present<arith::OrIOp>(op)) {
    Value first = negate(op->getOperand(0));
    return both(first, negate(op->getOperand(1)));
  }
  return builder.createOrFold<arith::XOrIOp>(condition, boolean(true));
}

Value ScalarGraph::select(Value condition, Value ifTrue, Value ifFalse) {
  if (ifTrue.getType().isInteger(1)) {
    if (matchPattern(ifFalse, m_Zero()))
      return both(condition, ifTrue);
    if (matchPattern(ifTrue, m_Zero()))
      return both(negate(condition), ifFalse);
    if (matchPattern(ifTrue, m_One()))
      return either(condition, ifFalse);
  }
  return builder.createOrFold<arith::SelectOp>(condition, ifTrue, ifFalse);
}

static bool isConstant(Value scalar) { return matchPattern(scalar, m_Constant()); }

Value ScalarGraph::apply(Operation *like, ArrayRef<Value> operands) {
  Type type = getAccumulatorType(elementOf(like->getResult(0)));
  bool fromBoolean = operands[0].getType().isInteger(1);
  if (isa<arith::SelectOp>(like))
    return select(operands[0], operands[1], operands[2]);
  if (isa<arith::ExtFOp, arith::TruncFOp>(like) && operands[0].getType() == type)
    return operands[0];
  if (isa<arith::XOrIOp>(like) && fromBoolean && matchPattern(operands[1], m_One()))
    return negate(operands[0]);

  // Arithmetic on a truth value is a choice of constants: (1 - seen) * -1e30 is seen ? 0 : -1e30.
  if (isa<arith::UIToFPOp>(like) && fromBoolean) {
    Value one = builder.constant(type, 1);
    return select(operands[0], one, builder.constant(type, 0));
  }
  SmallVector<Value> varying = llvm::filter_to_vector(operands, std::not_fn(isConstant));
  auto choice = varying.size() == 1 ? varying[0].getDefiningOp<arith::SelectOp>() : nullptr;
  if (choice && isConstant(choice.getTrueValue()) && isConstant(choice.getFalseValue())) {
    auto arm = [&](Value constant) {
      SmallVector<Value> constants(operands);
      std::ranges::replace(constants, varying[0], constant);
      return apply(like, constants);
    };
    Value ifTrue = arm(choice.getTrueValue());
    return select(choice.getCondition(), ifTrue, arm(choice.getFalseValue()));
  }

  Operation *op = builder.clone(*like);
  op->setOperands(operands);
  op->getResult(0).setType(type);
  SmallVector<Value> folded;
  return succeeded(builder.tryFold(op, folded)) && !folded.empty() ? folded[0] : op->getResult(0);
}

} // namespace mw::recognise
