// Checks what the whole source is made of, and then lowers its entry function op by op.
#include "frontends/stablehlo/Import.h"

#include "frontends/stablehlo/Locations.h"
#include "frontends/stablehlo/lower/CountedLoops.h"
#include "frontends/stablehlo/lower/Site.h"
#include "ir/Program.h"
#include "support/Error.h"
#include "support/UnsupportedOps.h"

#include "mlir/IR/Iterators.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mw::stablehlo {

/// With every call inlined.
constexpr int64_t kMaxOps = 500'000;
/// Of calls and regions within each other.
constexpr int kMaxDepth = 64;

Location findPlace(Location location, Location fallback) {
  constexpr int kMaxSteps = 256;
  SmallVector<Location> pending{location};
  bool found = false;
  for (int step = 0; step < kMaxSteps && !pending.empty(); ++step) {
    Location next = pending.pop_back_val();
    if (auto named = dyn_cast<NameLoc>(next)) {
      pending.push_back(named.getChildLoc());
    } else if (auto call = dyn_cast<CallSiteLoc>(next)) {
      pending.append({call.getCaller(), call.getCallee()});
    } else if (auto fused = dyn_cast<FusedLoc>(next)) {
      llvm::append_range(pending, llvm::reverse(fused.getLocations()));
    } else if (auto file = dyn_cast<FileLineColRange>(next)) {
      Location place =
          FileLineColLoc::get(file.getFilename(), file.getStartLine(), file.getStartColumn());
      if (!file.getFilename().getValue().contains("-packages/"))
        return place;
      if (!std::exchange(found, true))
        fallback = place;
    }
  }
  return fallback;
}

void refuseAt(Location place, const Twine &why) {
  throw InputError(formatLocation(place) + ": " + why.str());
}

static bool isEmpty(Value source) { return llvm::is_contained(shapeOf(source), 0); }

static bool isReturn(Operation &op) {
  return isa<func::ReturnOp>(op) || op.getName().getStringRef() == "stablehlo.return";
}

/// The op's key among the lowerings.
static std::string kindOf(Operation *op) {
  std::string name = op->getName().getStringRef().str();
  if (auto target = op->getAttrOfType<StringAttr>("call_target_name"))
    name += " @" + target.str();
  return name;
}

/// What is not supported about values of this type, or "".
static std::string typeFault(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return "tokens, tuples and other values that are not ranked tensors";
  if (!tensor.hasStaticShape())
    return "tensors of dynamic shape (export with concrete sizes)";
  Type element = loweredType(tensor).getElementType();
  if (!isSupportedScalar(element))
    return element.isIntOrFloat() || isa<ComplexType>(element)
               ? llvm::formatv("tensors of {0}", tensor.getElementType()).str()
               : "tensors of other elements than numbers";
  Shape sizes = tensor.getShape().vec();
  std::ranges::replace(sizes, 0, 1);
  return isSupportedTensor(RankedTensorType::get(sizes, element))
             ? ""
             : "tensors of more than 16 dimensions or 2^48 elements";
}

/// The constant that `op` gives if all its operands are splats, or null.
static Value foldSplats(TensorBuilder &b, Operation *op) {
  SmallVector<Attribute> splats;
  for (Value operand : op->getOperands()) {
    SplatElementsAttr splat;
    if (!matchPattern(operand, m_Constant(&splat)))
      return {};
    splats.push_back(splat);
  }
  Attribute folded;
  SmallVector<OpFoldResult> results;
  if (isa<BroadcastOp, ReshapeOp, TransposeOp, SliceOp, ReverseOp>(op))
    folded = cast<SplatElementsAttr>(splats.front()).resizeSplat(typeOf(op->getResult(0)));
  else if (isElementwise(op) && succeeded(op->fold(splats, results)) && !results.empty())
    folded = isa<Value>(results[0])
                 ? splats[llvm::find(op->getOperands(), cast<Value>(results[0])) -
                          op->getOperands().begin()]
                 : cast<Attribute>(results[0]);
  if (!isa_and_present<DenseElementsAttr>(folded))
    return {};
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(op);
  return arith::ConstantOp::create(b, cast<TypedAttr>(folded));
}

namespace {

class ModuleImporter : public Importer {
public:
  ModuleImporter(ModuleOp source, Location file)
      : source(source), symbols(source), b(file, source.getContext()), shardings(source, file) {
    for (auto add : {addElementwise, addMovement, addContractions, addReductions, addControlFlow})
      add(lowerings);
  }

  OwningOpRef<ModuleOp> run() {
    func::FuncOp entry = getEntry(source);
    if (!entry)
      refuse("the program needs a function @main, or just one public function");
    requireSupported();
    countOps(entry, 0);

    OwningOpRef<ModuleOp> module = ModuleOp::create(b.getLoc());
    if (!shardings.getMesh().dimensions().empty())
      setMesh(*module, shardings.getMesh());
    b.setInsertionPointToEnd(module->getBody());
    func::FuncOp function = importEntry(entry);
    expandDynamicSlices(function);
    function->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (isOpTriviallyDead(op))
        op->erase();
    });
    return module;
  }

  Values inlineRegion(Region &region, ValueRange arguments) override {
    if (!region.hasOneBlock() || region.front().empty() || !isReturn(region.front().back()))
      refuse("a function or a region must be one block that ends with a return");
    if (region.getNumArguments() != arguments.size())
      refuse("a region takes " + Twine(region.getNumArguments()) + " arguments, and is given " +
             Twine(arguments.size()));
    llvm::SaveAndRestore deeper(depth, depth + 1);
    requireWithinLimits(0, depth);
    for (auto [argument, given] : llvm::zip(region.getArguments(), arguments))
      define(argument, given, "a region is given");
    for (Operation &op : llvm::drop_end(region.front()))
      lower(&op);
    Values results = lookUp(region.front().back().getOperands());
    // What has been lowered once must not pass for defined when the region is lowered again.
    for (Operation &op : region.front())
      for (Value result : op.getResults())
        values.erase(result);
    return results;
  }

  Values mapRegion(Region &region, ValueRange arguments) override {
    llvm::SaveAndRestore mapping(mappedShape, std::optional(shapeOf(arguments.front())));
    Values results = inlineRegion(region, arguments);
    if (llvm::is_contained(results, nullptr))
      refuse("a region of scalars must return scalars");
    return results;
  }

  Values inlineCall(Attribute callee, ValueRange arguments) override {
    func::FuncOp function = resolve(callee);
    Values operands(arguments);
    for (auto [index, operand] :
         llvm::enumerate(ArrayRef(operands).take_front(function.getNumArguments())))
      operands[index] = constrain(operand, findSharding(function.getArgAttrDict(index)));
    Values results = inlineRegion(function.getBody(), operands);
    for (auto [index, result] :
         llvm::enumerate(ArrayRef(results).take_front(function.getNumResults())))
      results[index] = constrain(result, findSharding(function.getResultAttrDict(index)));
    return results;
  }

  const Shardings &getShardings() const override { return shardings; }

private:
  [[noreturn]] void refuse(const Twine &why) const { refuseAt(b.getLoc(), why); }

  func::FuncOp resolve(Attribute callee) {
    auto name = dyn_cast_if_present<FlatSymbolRefAttr>(callee);
    auto function = name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
    if (!function)
      refuse("a call or a composite names no function of the module");
    return function;
  }

  //===----------------------------------------------------------------------------------------===//
  // The whole source
  //===----------------------------------------------------------------------------------------===//

  void requireSupported() {
    UnsupportedOps unsupported;
    source.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
      llvm::SmallSetVector<Type, 4> types(llvm::from_range, op->getResultTypes());
      for (Region &region : op->getRegions())
        for (Block &block : region)
          types.insert_range(block.getArgumentTypes());
      std::vector<std::string> faults;
      bool declares = op->getParentOp() == source &&
                      (isa<func::FuncOp>(op) || op->getName().getStringRef() == "sdy.mesh");
      if (!declares && op->getName().stripDialect() != "return" && !lowerings.contains(kindOf(op)))
        faults.push_back(kindOf(op));
      for (Type type : types)
        if (std::string fault = typeFault(type); !fault.empty() && faults.empty())
          faults.push_back(fault);
      for (const std::string &fault : faults)
        unsupported.add(fault, formatLocation(findPlace(op->getLoc(), b.getLoc())));
    });
    if (!unsupported.empty())
      refuse(unsupported.describe());
  }

  void requireWithinLimits(int64_t ops, int nesting) const {
    if (ops > kMaxOps)
      refuse("with its calls inlined, the program has more than " + Twine(kMaxOps) +
             " ops; put its layers in a lax.scan");
    if (nesting > kMaxDepth)
      refuse("calls and regions are recursive, or nested more than " + Twine(kMaxDepth) + " deep");
  }

  /// Finds a program that is too large before any time is spent on it.
  int64_t countOps(func::FuncOp function, int nesting) {
    if (int64_t known = opCounts.lookup(function))
      return known;
    requireWithinLimits(0, nesting);
    int64_t ops = 0;
    SmallVector<Attribute> callees;
    function.walk([&](Operation *op) {
      ++ops;
      if (Attribute callee = op->getAttr(isa<func::CallOp>(op) ? "callee" : "decomposition"))
        callees.push_back(callee);
    });
    for (Attribute callee : callees)
      ops += countOps(resolve(callee), nesting + 1);
    requireWithinLimits(ops, nesting);
    return opCounts[function] = ops;
  }

  //===----------------------------------------------------------------------------------------===//
  // The signature
  //===----------------------------------------------------------------------------------------===//

  /// Tensor files give unsigned integers as wider signed ones.
  RankedTensorType outerType(Value sourceValue) {
    if (isEmpty(sourceValue))
      refuse("an argument or a result has no elements");
    RankedTensorType type = loweredType(sourceValue.getType());
    unsigned width = type.getElementTypeBitWidth();
    return isUnsigned(sourceValue) && width < 64 ? type.clone(b.getIntegerType(2 * width)) : type;
  }

  /// Keeps our own attributes, and adds the sharding. One with open dimensions is a constraint.
  DictionaryAttr declare(DictionaryAttr attributes, Value &tensor) {
    NamedAttrList kept;
    for (NamedAttribute each : attributes ? attributes.getValue() : ArrayRef<NamedAttribute>())
      if (each.getName().getValue().starts_with("mw."))
        kept.push_back(each);
    DeclaredSharding sharding = shardings.read(findSharding(attributes), 0, tensor, b.getLoc());
    if (!sharding.open.empty())
      tensor = sharding.constrain(b, tensor);
    else if (sharding.dims)
      kept.set(kShardingAttr, sharding.dims);
    return kept.getDictionary(b.getContext());
  }

  func::FuncOp importEntry(func::FuncOp entry) {
    b.setLoc(findPlace(entry.getLoc(), b.getLoc()));
    auto types = llvm::map_to_vector(entry.getArguments(),
                                     [&](Value argument) -> Type { return outerType(argument); });
    auto function = func::FuncOp::create(b, "main", b.getFunctionType(types, {}));
    b.setInsertionPointToEnd(function.addEntryBlock());

    Values arguments(function.getArguments());
    for (auto [index, argument, own] : llvm::enumerate(arguments, entry.getArguments())) {
      function.setArgAttrs(index, declare(entry.getArgAttrDict(index), argument));
      Type element = loweredType(own.getType()).getElementType();
      if (element != elementOf(argument))
        function.setArgAttr(
            index, kRangeAttr,
            b.getDenseI64ArrayAttr({0, int64_t{1} << element.getIntOrFloatBitWidth()}));
      argument = b.convert(argument, element);
    }

    Values results = inlineRegion(entry.getBody(), arguments);
    Operation &terminator = entry.front().back();
    if (!llvm::equal(terminator.getOperandTypes(), entry.getResultTypes()))
      refuse("@main does not return what it declares");
    b.setLoc(findPlace(terminator.getLoc(), b.getLoc()));
    SmallVector<DictionaryAttr> attributes;
    for (auto [index, result, own] : llvm::enumerate(results, terminator.getOperands())) {
      if (RankedTensorType type = outerType(own); type != result.getType())
        result = b.apply<arith::ExtUIOp>(type, result);
      attributes.push_back(declare(entry.getResultAttrDict(index), result));
    }
    func::ReturnOp::create(b, results);
    function.setFunctionType(b.getFunctionType(types, ValueRange(results).getTypes()));
    function.setAllResultAttrs(attributes);
    return function;
  }

  //===----------------------------------------------------------------------------------------===//
  // Ops
  //===----------------------------------------------------------------------------------------===//

  Values lookUp(ValueRange operands) {
    return llvm::map_to_vector(operands, [&](Value operand) {
      auto found = values.find(operand);
      if (found == values.end())
        refuse("a value is used before it is defined");
      Value value = found->second;
      return value && mappedShape && rankOf(value) == 0 ? b.broadcast(value, *mappedShape, {})
                                                        : value;
    });
  }

  void define(Value sourceValue, Value lowered, const Twine &what) {
    RankedTensorType declared = loweredType(sourceValue.getType());
    bool fits = lowered ? lowered.getType() == declared : isEmpty(sourceValue);
    if (mappedShape)
      fits = lowered && declared.getRank() == 0 &&
             (fits || lowered.getType() == declared.clone(*mappedShape));
    if (!fits)
      refuse(what + " " + (lowered ? llvm::formatv("{0}", lowered.getType()).str() : "nothing") +
             llvm::formatv(" where {0} is declared", declared));
    values[sourceValue] = lowered;
  }

  Value constrain(Value tensor, Attribute sharding, size_t index = 0) {
    return tensor ? shardings.read(sharding, index, tensor, b.getLoc()).constrain(b, tensor)
                  : tensor;
  }

  void lower(Operation *op) {
    requireWithinLimits(++loweredOps, 0);
    Location outer = b.getLoc();
    b.setLoc(findPlace(op->getLoc(), outer));
    Site site(*this, b, op, lookUp(op->getOperands()));
    auto lowering = lowerings.find(kindOf(op));
    site.require(lowering != lowerings.end(), "cannot stand here");

    Values results(op->getNumResults());
    if (results.empty() || !llvm::all_of(op->getResults(), isEmpty))
      results = lowering->second(site);
    site.require(results.size() == op->getNumResults(), "has the wrong number of results");
    // A custom call's sharding is its meaning, and its lowering has applied it.
    Attribute sharding = op->hasAttr("call_target_name") && !op->hasAttr("sdy.sharding")
                             ? nullptr
                             : findSharding(op->getRawDictionaryAttrs());
    for (auto [index, own, result] : llvm::enumerate(op->getResults(), results)) {
      define(own, result, op->getName().getStringRef() + " gives");
      values[own] = constrain(result ? fold(result) : result, sharding, index);
    }
    b.setLoc(outer);
  }

  /// JAX writes every number as a scalar that is then broadcast, and leaves arithmetic on them.
  Value fold(Value tensor) {
    Operation *op = tensor.getDefiningOp();
    Value folded = op && op->getNumOperands() > 0 ? foldSplats(b, op) : nullptr;
    return folded ? folded : tensor;
  }

  ModuleOp source;
  SymbolTable symbols;
  TensorBuilder b;
  Shardings shardings;
  Lowerings lowerings;
  DenseMap<Operation *, int64_t> opCounts;
  DenseMap<Value, Value> values;
  /// While a region of scalars is being applied to tensors: their shape.
  std::optional<ArrayRef<int64_t>> mappedShape;
  int64_t loweredOps = 0;
  int depth = 0;
};

} // namespace
} // namespace mw::stablehlo

namespace mw {

OwningOpRef<ModuleOp> importStablehlo(ModuleOp source, StringRef path) {
  Location file = NameLoc::get(StringAttr::get(source.getContext(), path));
  return stablehlo::ModuleImporter(source, file).run();
}

} // namespace mw
