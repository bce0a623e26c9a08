// If, Loop and Scan.
#include "frontends/onnx/ops/Translations.h"
#include "reference/numerics/Wide.h"
#include "support/Error.h"

#include "llvm/ADT/ScopeExit.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mw::onnx {

constexpr int64_t kMaxUnrolledIterations = 1024;

static bool hasElements(Value value) { return isTensor(value) && !isEmpty(value); }

static int64_t firstInteger(HostTensor tensor) { return reference::integers(tensor).front(); }

/// The value of an integer or a boolean of rank 0 that depends on no input.
static std::optional<int64_t> constantInteger(Value scalar) {
  std::optional<HostTensor> known = evaluateIfConstant(scalar);
  return known ? std::optional(firstInteger(*known)) : std::nullopt;
}

static Value asCondition(const NodeSite &n, Value value) {
  n.require(isTensor(value) && typeOf(value).getNumElements() == 1 && elementOf(value).isInteger(1),
            "its condition must be one bool");
  return n.b.reshape(value, {});
}

static Value giveAll(NodeSite &n, ArrayRef<Value> results) {
  for (auto [index, result] : llvm::enumerate(results))
    n.give(index, result);
  return results.front();
}

/// The shape of one tensor like `slice` for each iteration.
static Shape stackedShape(const NodeSite &n, int64_t tripCount, Value slice) {
  n.require(hasElements(slice), "its scan outputs must be tensors with elements");
  Shape shape = shapeOf(slice).vec();
  shape.insert(shape.begin(), tripCount);
  return n.checked(shape);
}

/// Makes a scan of a finished body, which yields the carries and then a slice of each stack.
static ScanOp moveIntoScan(const NodeSite &n, Region &body, int64_t tripCount, ValueRange inits,
                           ValueRange sliced) {
  auto stackTypes =
      llvm::map_to_vector(body.front().getTerminator()->getOperands().drop_front(inits.size()),
                          [&](Value slice) -> Type {
                            Shape shape = stackedShape(n, tripCount, slice);
                            return typeOf(slice).clone(shape);
                          });
  auto scan = ScanOp::create(n.b, tripCount, inits, sliced, stackTypes);
  scan.getRegion().takeBody(body);
  return scan;
}

//===------------------------------------------------------------------------------------------===//
// If
//===------------------------------------------------------------------------------------------===//

static Value branch(NodeSite &n) {
  TensorBuilder &b = n.b;
  std::array graphs{&n.subgraph("then_branch"), &n.subgraph("else_branch")};
  for (const Graph *graph : graphs)
    n.require(!n.outputs.empty() && graph->outputs.size() == n.outputs.size(),
              "each branch needs a value for each output");
  Value condition = asCondition(n, n.any(0));
  if (std::optional<int64_t> known = constantInteger(condition))
    return giveAll(n, n.context.inlineGraph(*graphs[*known == 0], {}));

  // The op's types are known only once its regions are built, so they are built in another.
  auto draft = IfOp::create(b, TypeRange(), condition);
  std::array<SmallVector<Value>, 2> yielded;
  for (auto [graph, region, values] : llvm::zip(graphs, draft->getRegions(), yielded)) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(&region.front());
    values = n.context.inlineGraph(*graph, {});
    YieldOp::create(b, llvm::filter_to_vector(values, hasElements));
  }
  n.require(llvm::all_of(yielded[0], isTensor) &&
                llvm::equal(ValueRange(yielded[0]).getTypes(), ValueRange(yielded[1]).getTypes()),
            "its condition depends on the inputs, so its branches must give the same shapes");

  SmallVector<Value> results = yielded[0];
  TypeRange types = draft.getThenRegion().front().getTerminator()->getOperandTypes();
  IfOp op = types.empty() ? nullptr : IfOp::create(b, types, condition);
  unsigned next = 0;
  for (Value &result : results)
    result =
        isEmpty(result) ? makeEmpty(b, shapeOf(result), elementOf(result)) : op.getResult(next++);
  if (op)
    for (auto [region, built] : llvm::zip(op->getRegions(), draft->getRegions()))
      region.takeBody(built);
  draft.erase();
  return giveAll(n, results);
}

//===------------------------------------------------------------------------------------------===//
// Loop
//===------------------------------------------------------------------------------------------===//

namespace {

/// The node takes a limit on the iterations, a condition, and the carries. Its body takes the
/// number of the iteration, the condition and the carries, and gives the condition, the carries,
/// and a slice of each scan output.
class LoopTranslation {
public:
  explicit LoopTranslation(NodeSite &n) : n(n), b(n.b), body(n.subgraph("body")) {
    for (size_t index = 2; index < n.inputCount(); ++index)
      inits.push_back(n.operand(index));
    n.require(body.inputs.size() == inits.size() + 2 &&
                  body.outputs.size() == n.outputs.size() + 1 &&
                  n.outputs.size() >= std::max<size_t>(inits.size(), 1),
              "its body's inputs and outputs do not match its own");
    n.require(n.has(0) || n.has(1), "it has neither a trip count nor a condition, and so no end");
    if (n.has(0)) {
      n.indices(0);
      limit = b.convert(n.scalar(0), b.getI64Type());
    }
    condition = n.has(1) ? asCondition(n, n.any(1)) : b.scalarTensor(b.getI1Type(), 1);
  }

  /// As an `mw.scan` if the trip count is known, and otherwise as an `mw.while`.
  SmallVector<Value> rolled() {
    n.require(llvm::all_of(inits, hasElements),
              "it carries a sequence or a tensor without elements");
    SmallVector<Value> carries{nullptr, b.scalarTensor(b.getI64Type(), 0)};
    carries[0] = goesOn(condition, carries[1]);
    llvm::append_range(carries, inits);
    auto loop = WhileOp::create(b, carries);
    llvm::scope_exit eraseUnlessFinished([&] { loop.erase(); });

    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(loop.getBody());
    Value iteration = loop.getCarries()[1];
    SmallVector<Value> next = iterate(iteration, loop.getCarries().drop_front(2));
    n.require(llvm::equal(ValueRange(next).slice(1, inits.size()).getTypes(),
                          ValueRange(inits).getTypes()),
              "a value that it carries changes its shape");
    Value again = std::exchange(next[0], b.add(iteration, 1));
    std::optional<int64_t> tripCount = findTripCount(again);
    if (!tripCount) {
      n.require(!hasScanOutputs(), "its scan outputs have a length that depends on its condition");
      next.insert(next.begin(), goesOn(again, next[0]));
      YieldOp::create(b, next);
      eraseUnlessFinished.release();
      return loop.getResults().drop_front(2);
    }

    YieldOp::create(b, next);
    b.setInsertionPoint(loop);
    if (*tripCount <= 0)
      return withoutIterations(ArrayRef(next).drop_front(1 + inits.size()));
    loop.getBody()->eraseArgument(0);
    return moveIntoScan(n, loop.getRegion(), *tripCount, ArrayRef(carries).drop_front(), {})
        .getResults()
        .drop_front();
  }

  /// With a copy of the body for each iteration, so that shapes may differ among them.
  SmallVector<Value> unrolled() {
    int64_t most = limit ? n.knownInteger(0) : INT64_MAX, iteration = 0;
    SmallVector<Value> carries = inits;
    SmallVector<SmallVector<Value>> slices(n.outputs.size() - inits.size());
    for (Value again = condition; iteration < most && firstInteger(n.known(again, "its condition"));
         ++iteration) {
      n.require(iteration < kMaxUnrolledIterations,
                "it has more than " + Twine(kMaxUnrolledIterations) + " iterations");
      SmallVector<Value> next =
          iterate(b.scalarTensor(b.getI64Type(), static_cast<double>(iteration)), carries);
      again = next[0];
      carries = llvm::to_vector(ArrayRef(next).slice(1, inits.size()));
      for (auto [stack, slice] : llvm::zip(slices, llvm::drop_begin(next, 1 + inits.size())))
        stack.push_back(b.reshape(slice, stackedShape(n, 1, slice)));
    }
    n.require(iteration > 0 || !hasScanOutputs(),
              "it has no iteration that gives its scan outputs a shape");
    for (const SmallVector<Value> &stack : slices)
      carries.push_back(concatenate(n, stack, 0));
    return carries;
  }

private:
  bool hasScanOutputs() const { return n.outputs.size() > inits.size(); }

  Value goesOn(Value again, Value iteration) {
    return limit ? b.both(again, b.less(iteration, limit)) : again;
  }

  /// The body's outputs. Its condition is ignored if the node has none.
  SmallVector<Value> iterate(Value iteration, ValueRange carries) {
    SmallVector<Value> arguments{iteration, b.scalarTensor(b.getI1Type(), 1)};
    for (auto [argument, input] : llvm::zip(arguments, body.inputs))
      if (input.shape && input.shape->size() == 1)
        argument = b.reshape(argument, 1);
    llvm::append_range(arguments, carries);
    SmallVector<Value> outputs = n.context.inlineGraph(body, arguments);
    outputs[0] = n.has(1) ? asCondition(n, outputs[0]) : condition;
    return outputs;
  }

  /// The limit, if the condition always holds. An input is built in only where it decides a shape.
  std::optional<int64_t> findTripCount(Value again) {
    if (!limit || constantInteger(again).value_or(0) == 0)
      return std::nullopt;
    if (hasScanOutputs())
      return firstInteger(n.known(condition, "its condition")) != 0 ? n.knownInteger(0) : 0;
    std::optional<int64_t> count = constantInteger(limit);
    return constantInteger(condition).value_or(0) != 0 && count <= kMaxDimension ? count
                                                                                 : std::nullopt;
  }

  SmallVector<Value> withoutIterations(ArrayRef<Value> slices) {
    SmallVector<Value> results = inits;
    for (Value slice : slices) {
      Shape shape = stackedShape(n, 0, slice);
      results.push_back(makeEmpty(b, shape, elementOf(slice)));
    }
    return results;
  }

  NodeSite &n;
  TensorBuilder &b;
  const Graph &body;
  SmallVector<Value> inits;
  /// Of rank 0. The limit is null if there is none.
  Value limit, condition;
};

} // namespace

/// Whether shapes depend on the iteration shows only once the body has been translated.
static Value loop(NodeSite &n) {
  LoopTranslation translation(n);
  std::string whyUnrolled;
  try {
    return giveAll(n, translation.rolled());
  } catch (const InputError &error) {
    whyUnrolled = error.what();
  }
  try {
    return giveAll(n, translation.unrolled());
  } catch (const InputError &error) {
    if (whyUnrolled == error.what())
      throw;
    throw InputError(whyUnrolled + "\n  nor can the loop be unrolled: " + error.what());
  }
}

//===------------------------------------------------------------------------------------------===//
// Scan
//===------------------------------------------------------------------------------------------===//

/// The permutation that brings `axis` to the front.
static Shape frontFirst(const NodeSite &n, int64_t axis, size_t rank) {
  Shape order = dimRange(0, rank);
  auto moved = order.begin() + n.axis(axis, rank);
  std::rotate(order.begin(), moved, moved + 1);
  return order;
}

static Value scan(NodeSite &n) {
  TensorBuilder &b = n.b;
  const Graph &body = n.subgraph("body");
  int64_t scanned = n.integer("num_scan_inputs");
  n.require(scanned >= 1 && std::cmp_less_equal(scanned, n.inputCount()),
            "its num_scan_inputs is out of range");
  size_t states = n.inputCount() - scanned;
  n.require(body.inputs.size() == n.inputCount() && body.outputs.size() == n.outputs.size() &&
                n.outputs.size() >= std::max<size_t>(states, 1),
            "its body's inputs and outputs do not match its own");
  auto perTensor = [&](StringRef name, size_t count) {
    Shape list = n.integers(name, Shape(count));
    n.require(list.size() == count, "its " + name + " needs " + Twine(count) + " numbers");
    return list;
  };
  auto orient = [&](Value stack, int64_t direction) {
    return direction == 0 ? stack : b.reverse(stack, int64_t{0});
  };

  auto inits = llvm::map_to_vector(llvm::seq(states), [&](size_t index) { return n.input(index); });
  SmallVector<Value> sliced;
  for (auto [index, axis, direction] : llvm::enumerate(
           perTensor("scan_input_axes", scanned), perTensor("scan_input_directions", scanned))) {
    Value input = n.input(states + index);
    sliced.push_back(orient(b.transpose(input, frontFirst(n, axis, rankOf(input))), direction));
    n.require(shapeOf(sliced.back())[0] == shapeOf(sliced.front())[0],
              "its scan inputs differ in length");
  }

  // The types of the stacks are known only once the body is built.
  int64_t tripCount = shapeOf(sliced.front())[0];
  auto draft = ScanOp::create(b, tripCount, inits, sliced, TypeRange());
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(draft.getBody());
    YieldOp::create(b, n.context.inlineGraph(body, draft.getBody()->getArguments()));
  }
  SmallVector<Value> results =
      moveIntoScan(n, draft.getRegion(), tripCount, inits, sliced).getResults();
  draft.erase();

  size_t stacks = results.size() - states;
  for (auto [stack, axis, direction] :
       llvm::zip(llvm::drop_begin(results, states), perTensor("scan_output_axes", stacks),
                 perTensor("scan_output_directions", stacks)))
    stack = b.transpose(orient(stack, direction),
                        invertPermutationVector(frontFirst(n, axis, rankOf(stack))));
  return giveAll(n, results);
}

Translations controlFlowOps() { return {{"If", branch}, {"Loop", loop}, {"Scan", scan}}; }

} // namespace mw::onnx
