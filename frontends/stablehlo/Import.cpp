// Lowers the source's entry function op by op, and inlines what it calls.
#include "frontends/stablehlo/Import.h"

#include "frontends/stablehlo/Derivatives.h"
#include "frontends/stablehlo/Effects.h"
#include "frontends/stablehlo/EntryFunction.h"
#include "frontends/stablehlo/SourceChecks.h"
#include "frontends/stablehlo/lower/CountedLoops.h"
#include "frontends/stablehlo/manual/ManualRegions.h"
#include "ir/DeadCode.h"
#include "ir/Program.h"

#include "llvm/Support/SaveAndRestore.h"

namespace mw::stablehlo {

static bool isReturn(Operation &op) { return op.getName().stripDialect() == "return"; }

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

class ModuleImporter : public RegionImporter {
public:
  ModuleImporter(ModuleOp source, Location file)
      : source(source), symbols(source), b(file, source.getContext()),
        shardings(source, file, notes) {}

  OwningOpRef<ModuleOp> run() {
    func::FuncOp entry = getEntry(source);
    if (!entry)
      refuse("the program needs a function @main, or just one public function");
    dropEffects(source, entry, notes, b.getLoc());
    requireSupported(source, lowerings, b.getLoc());
    requireInlinable(entry, symbols, b.getLoc());
    noteIgnoredAttributes(source, notes, b.getLoc());

    OwningOpRef<ModuleOp> module = ModuleOp::create(b.getLoc());
    if (!shardings.getMesh().dimensions().empty())
      setMesh(*module, shardings.getMesh());
    b.setInsertionPointToEnd(module->getBody());
    func::FuncOp function = importEntry(b, entry, *this);
    expandDynamicSlices(function);
    dissolveManualRegions(function, shardings.getMesh());
    raiseLogistics(function);
    eraseDeadOps(function);
    maskPiecewiseLogarithms(function);
    return module;
  }

  Values inlineRegion(Region &region, ValueRange arguments) override {
    if (!region.hasOneBlock() || region.front().empty() || !isReturn(region.front().back()))
      refuse("a function or a region must be one block that ends with a return");
    if (region.getNumArguments() != arguments.size())
      refuse("a region takes " + Twine(region.getNumArguments()) + " arguments, and is given " +
             Twine(arguments.size()));
    llvm::SaveAndRestore deeper(depth, depth + 1);
    requireWithinLimits(0, depth, b.getLoc());
    for (auto [argument, given] : llvm::zip(region.getArguments(), arguments))
      define(argument, given, "a region is given");
    for (Operation &op : llvm::drop_end(region.front()))
      lower(&op);
    Values results = lookUp(region.front().back().getOperands());
    // A region may be lowered again, and must not see the values of this time.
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
    func::FuncOp function = getFunction(callee);
    Values operands(arguments);
    for (auto [index, operand] :
         llvm::enumerate(MutableArrayRef(operands).take_front(function.getNumArguments())))
      operand = shardings.constrain(b, operand, findSharding(function.getArgAttrDict(index)));
    Values results = inlineRegion(function.getBody(), operands);
    for (auto [index, result] :
         llvm::enumerate(MutableArrayRef(results).take_front(function.getNumResults())))
      result = shardings.constrain(b, result, findSharding(function.getResultAttrDict(index)));
    return results;
  }

  func::FuncOp getFunction(Attribute callee) override {
    return requireFunction(callee, symbols, b.getLoc());
  }
  Shardings &getShardings() override { return shardings; }
  ImportNotes &getNotes() override { return notes; }

private:
  [[noreturn]] void refuse(const Twine &why) const { refuseAt(b.getLoc(), why); }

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

  void lower(Operation *op) {
    requireWithinLimits(++loweredOps, 0, b.getLoc());
    Location outer = b.getLoc();
    b.setLoc(constraints.placeOf(op, outer));
    OpSite site(*this, b, op, lookUp(op->getOperands()));
    // jax.export wraps CHLO's ops in composites, whose decompositions are slower and less exact.
    StringRef wrapped = op->getName().stripDialect() == "composite" ? findWord(op, "name") : "";
    auto lowering = lowerings.find(
        wrapped.starts_with("chlo.") && lowerings.contains(wrapped) ? wrapped.str() : kindOf(op));
    site.require(lowering != lowerings.end(), "cannot stand here");

    Values results(op->getNumResults());
    if (results.empty() || !llvm::all_of(op->getResults(), isEmpty))
      results = lowering->second(site);
    site.require(results.size() == op->getNumResults(), "has the wrong number of results");
    for (auto [own, result] : llvm::zip(op->getResults(), results)) {
      define(own, result, op->getName().getStringRef() + " gives");
      values[own] = shardings.constrainResult(b, result ? fold(result) : result, own);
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
  ImportNotes notes;
  Shardings shardings;
  ConstraintPlaces constraints{source};
  Lowerings lowerings = collectLowerings();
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
