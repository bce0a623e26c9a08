// Walks a graph, its subgraphs and its functions, and translates each node.
#include "frontends/onnx/Import.h"

#include "frontends/onnx/Signature.h"
#include "frontends/onnx/ops/Translations.h"
#include "support/Error.h"

#include "llvm/ADT/ScopeExit.h"
#include "mlir/IR/Verifier.h"

namespace mw {
namespace onnx {
namespace {

/// The names of one graph or of one call of a function.
struct Scope {
  const Graph &graph;
  /// Of a subgraph, whose nodes may use the names around it.
  Scope *outer = nullptr;
  /// What the references in a function's attributes stand for.
  const Attributes *references = nullptr;
  int depth = 0;
  llvm::StringMap<Value> values;
};

class GraphImporter {
public:
  GraphImporter(MLIRContext &context, const ModelFile &model, const OnnxOptions &options)
      : model(model), b(UnknownLoc::get(&context), &context), signature(b, model.graph, options),
        handler(&context, [this](Diagnostic &diagnostic) { complaint = diagnostic.str(); }) {}

  OnnxProgram run() && {
    Scope scope{model.graph};
    for (const auto &[name, value] : signature.inputs())
      define(scope, name, value);
    llvm::StringSet<> seen;
    for (const std::string &name : model.graph.outputs)
      if (!seen.insert(name).second)
        throw InputError("two outputs are called '" + name + "'");
    if (seen.empty())
      throw InputError("the graph has no output");
    return std::move(signature).finish(importGraph(scope));
  }

private:
  static void define(Scope &scope, const std::string &name, Value value) {
    if (!name.empty() && !scope.values.try_emplace(name, value).second)
      throw InputError("two values are called '" + name + "'");
  }

  /// Null for an optional input that is left out.
  Value lookUp(Scope &scope, const std::string &name) {
    if (name.empty())
      return {};
    for (Scope *each = &scope; each; each = each->outer) {
      if (auto known = each->values.find(name); known != each->values.end())
        return known->second;
      if (auto stored = each->graph.initializers.find(name);
          stored != each->graph.initializers.end())
        return each->values[name] = signature.addInitializer(name, stored->second, each->depth > 0);
    }
    throw InputError("'" + name + "' is used before anything defines it");
  }

  SmallVector<Value> importGraph(Scope &scope) {
    if (scope.depth > kMaxNesting)
      throw InputError("calls, branches and loops are nested more than " +
                       std::to_string(kMaxNesting) + " deep");
    for (const Node &node : scope.graph.nodes)
      importNode(scope, scope.references ? resolveReferences(node, *scope.references) : node);
    return llvm::map_to_vector(scope.graph.outputs, [&](const std::string &name) {
      Value value = lookUp(scope, name);
      if (!value)
        throw InputError("the output '" + name + "' has no value");
      return value;
    });
  }

  static Node resolveReferences(Node node, const Attributes &given) {
    for (auto &[name, value] : std::exchange(node.attributes, {})) {
      const auto *reference = std::get_if<Reference>(&value);
      if (!reference)
        node.attributes[name] = value;
      else if (given.contains(reference->name))
        node.attributes[name] = given.at(reference->name);
    }
    return node;
  }

  void importNode(Scope &scope, const Node &node) {
    if (++nodes > kMaxNodes)
      throw InputError("with its functions inlined, it has more than " + std::to_string(kMaxNodes) +
                       " nodes");
    b.setLoc(NameLoc::get(b.getStringAttr(node.name)));
    auto inputs = llvm::map_to_vector(node.inputs, [&](auto &name) { return lookUp(scope, name); });
    auto evaluate = [&](Value tensor) {
      return evaluateTensor(tensor, [&](BlockArgument input) { return signature.absorb(input); });
    };
    auto inlineGraph = [&](const Graph &graph, ValueRange arguments) {
      Scope inner{graph, &scope, scope.references, scope.depth + 1};
      for (auto [input, argument] : llvm::zip(graph.inputs, arguments))
        define(inner, input.name, argument);
      llvm::scope_exit restore([&, location = b.getLoc()] { b.setLoc(location); });
      return importGraph(inner);
    };
    NodeSite site(b, node, model.opset, inputs, {evaluate, inlineGraph});
    if (auto function = model.functions.find(node.op); function != model.functions.end())
      call(site, function->second, node, inputs, scope.depth);
    else
      translate(site, translations().lookup(node.op));

    for (auto [name, value] : llvm::zip(node.outputs, site.outputs)) {
      site.require(name.empty() || value, "its output '" + name + "' is not supported");
      define(scope, name, value);
    }
  }

  void call(NodeSite &site, const Function &function, const Node &node, ArrayRef<Value> inputs,
            int depth) {
    site.require(inputs.size() <= function.parameters.size(), "it has too many inputs");
    Attributes references = node.attributes;
    references.insert(function.defaults.begin(), function.defaults.end());
    Scope scope{function.body, nullptr, &references, depth + 1};
    for (auto [index, name] : llvm::enumerate(function.parameters))
      define(scope, name, site.has(index) ? inputs[index] : Value());
    for (auto [index, value] : llvm::enumerate(importGraph(scope)))
      site.give(index, value);
  }

  void translate(NodeSite &site, Translation translation) {
    Operation *mark = site.makeSequence({}).getDefiningOp();
    site.give(0, translation(site));
    site.refuseUnreadAttributes();

    // An op that holds the outputs keeps them in use, and follows them when they are folded.
    SmallVector<Value *> outputs;
    for (Value &output : site.outputs)
      if (output)
        outputs.push_back(&output);
    Operation *holder =
        site.makeSequence(llvm::map_to_vector(outputs, [&](Value *output) { return *output; }))
            .getDefiningOp();
    simplify(site, mark, holder);
    for (auto [output, simplified] : llvm::zip(outputs, holder->getOperands()))
      *output = simplified;
    holder->erase();
    mark->erase();
  }

  /// Erases the unused ops between `mark` and `holder`, and verifies and folds the others.
  void simplify(NodeSite &site, Operation *mark, Operation *holder) {
    for (Operation *next = holder->getPrevNode(); next != mark;) {
      Operation *op = std::exchange(next, next->getPrevNode());
      if (Value result = op->getResult(0); isTensor(result) && isEmpty(result)) {
        TensorBuilder behind(op->getNextNode());
        result.replaceAllUsesWith(
            makeEmpty(behind, site.checked(shapeOf(result)), elementOf(result)));
      }
      if (op->use_empty())
        op->erase();
    }
    for (Operation *op = mark->getNextNode(); op != holder; op = op->getNextNode()) {
      if (isa<UnrealizedConversionCastOp>(op))
        continue;
      site.require(llvm::none_of(op->getOperands(), [](Value x) { return isEmpty(x); }),
                   "it cannot take a tensor without elements");
      if (failed(verify(op)))
        site.refuse("its inputs do not fit it: " + complaint);
      if (Value constant = foldOp(op))
        op->getResult(0).replaceAllUsesWith(constant);
    }
    for (Value output : holder->getOperands())
      if (isTensor(output))
        site.checked(shapeOf(output));
  }

  const ModelFile &model;
  TensorBuilder b;
  Signature signature;
  std::string complaint;
  ScopedDiagnosticHandler handler;
  int64_t nodes = 0;
};

void findUnsupportedOps(const Graph &graph, ModelFile &model) {
  for (const Node &node : graph.nodes) {
    if (!translations().contains(node.op) && !model.functions.contains(node.op))
      model.unsupported.add(node.op, node.name);
    for (const auto &[name, attribute] : node.attributes)
      if (const auto *inner = std::get_if<std::shared_ptr<Graph>>(&attribute))
        findUnsupportedOps(**inner, model);
  }
}

void requireSupportedOps(ModelFile &model) {
  findUnsupportedOps(model.graph, model);
  for (const auto &[name, function] : model.functions) {
    findUnsupportedOps(function.body, model);
    findUnsupportedOps({.nodes = {{"If", name, {}, {}, function.defaults}}}, model);
  }
  if (!model.unsupported.empty())
    throw InputError(model.unsupported.describe());
}

} // namespace
} // namespace onnx

OnnxProgram importOnnx(MLIRContext &context, const std::filesystem::path &path,
                       const OnnxOptions &options) {
  onnx::ModelFile model = onnx::readModelFile(path);
  try {
    onnx::requireSupportedOps(model);
    return onnx::GraphImporter(context, model, options).run();
  } catch (const InputError &error) {
    throw InputError(path.string() + ": " + error.what());
  }
}

} // namespace mw
