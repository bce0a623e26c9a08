#include "ir/Program.h"

#include "ir/Phase.h"
#include "ir/Types.h"

namespace mw {

void registerDialects(DialectRegistry &registry) {
  registry.insert<MWDialect, arith::ArithDialect, func::FuncDialect, math::MathDialect>();
}

std::unique_ptr<MLIRContext> createContext() {
  DialectRegistry registry;
  registerDialects(registry);
  auto context = std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->loadAllAvailableDialects();
  return context;
}

func::FuncOp getEntry(ModuleOp module) {
  if (auto main = module.lookupSymbol<func::FuncOp>("main"))
    return main;
  auto functions = llvm::filter_to_vector(module.getOps<func::FuncOp>(),
                                          [](func::FuncOp each) { return each.isPublic(); });
  return functions.size() == 1 ? functions.front() : nullptr;
}

static TensorSpec makeSpec(Type type, DictionaryAttr attributes, const Twine &defaultName) {
  TensorSpec spec{defaultName.str(), getDType(type), cast<ShapedType>(type).getShape().vec()};
  if (!attributes)
    return spec;
  if (auto name = attributes.getAs<StringAttr>(kNameAttr))
    spec.name = name.str();
  if (auto stored = attributes.getAs<DenseI64ArrayAttr>(kWeightAttr))
    spec.storedShape = stored.asArrayRef().vec();
  if (auto range = attributes.getAs<DenseI64ArrayAttr>(kRangeAttr))
    spec.range = {range[0], range[1], range.size() > 2 ? std::optional(range[2]) : std::nullopt};
  if (auto width = attributes.getAs<IntegerAttr>(kUnsignedAttr))
    spec.unsignedType = parseDType("u" + std::to_string(width.getInt()));
  return spec;
}

std::vector<TensorSpec> getArgumentSpecs(func::FuncOp function) {
  std::vector<TensorSpec> specs;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    specs.push_back(makeSpec(type, function.getArgAttrDict(index), "arg" + Twine(index)));
  return specs;
}

std::vector<TensorSpec> getResultSpecs(func::FuncOp function) {
  std::vector<TensorSpec> specs;
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    specs.push_back(makeSpec(type, function.getResultAttrDict(index), "result" + Twine(index)));
  return specs;
}

template <typename Op>
static Op findDeclaration(ModuleOp module) {
  auto ops = module.getOps<Op>();
  return ops.empty() ? nullptr : *ops.begin();
}

/// Makes an `Op` in place of the module's own, or else before its first function.
template <typename Op, typename... Attributes>
static void declare(ModuleOp module, Attributes... attributes) {
  Op old = findDeclaration<Op>(module);
  OpBuilder builder = OpBuilder::atBlockEnd(module.getBody());
  if (Operation *next = old ? old.getOperation() : findDeclaration<func::FuncOp>(module))
    builder.setInsertionPoint(next);
  Op::create(builder, builder.getUnknownLoc(), attributes...);
  if (old)
    old.erase();
}

Mesh getMesh(Operation *op) {
  auto module = isa<ModuleOp>(op) ? cast<ModuleOp>(op) : op->getParentOfType<ModuleOp>();
  auto mesh = findDeclaration<MeshOp>(module);
  if (!mesh)
    return {};
  std::vector<Mesh::Dimension> dimensions;
  for (auto [name, size] :
       llvm::zip(mesh.getNames().getAsValueRange<StringAttr>(), mesh.getSizes()))
    dimensions.push_back({name.str(), size});
  return Mesh(dimensions);
}

void setMesh(ModuleOp module, const Mesh &mesh) {
  SmallVector<StringRef> names;
  SmallVector<int64_t> sizes;
  for (const Mesh::Dimension &dimension : mesh.dimensions()) {
    names.push_back(dimension.name);
    sizes.push_back(dimension.size);
  }
  Builder builder(module);
  declare<MeshOp>(module, builder.getStrArrayAttr(names), builder.getDenseI64ArrayAttr(sizes));
}

std::optional<Rules> getRules(ModuleOp module) {
  auto table = findDeclaration<RulesOp>(module);
  if (!table)
    return std::nullopt;
  Rules rules;
  for (auto [name, axes] : llvm::zip(table.getNames().getAsValueRange<StringAttr>(),
                                     table.getAxes().getAsRange<ArrayAttr>())) {
    Rule &rule = rules.emplace_back(Rule{name.str(), {}});
    for (StringRef axis : axes.getAsValueRange<StringAttr>())
      rule.axes.push_back(axis.str());
  }
  return rules;
}

void setRules(ModuleOp module, const Rules &rules) {
  Builder builder(module);
  SmallVector<StringRef> names;
  SmallVector<Attribute> axes;
  for (const Rule &rule : rules) {
    names.push_back(rule.name);
    axes.push_back(builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(rule.axes)));
  }
  declare<RulesOp>(module, builder.getStrArrayAttr(names), builder.getArrayAttr(axes));
}

std::string formatLocation(Location location) {
  if (Location plain = labelWithPhase(location, Phase::Forward); plain != location)
    return formatLocation(plain) + " (" +
           cast<FusedLocWith<StringAttr>>(location).getMetadata().str() + ")";
  // A caller, and the line of the helper that it calls.
  if (auto call = dyn_cast<FusedLocWith<UnitAttr>>(location);
      call && call.getLocations().size() == 2)
    return formatLocation(call.getLocations()[0]) + " (through " +
           formatLocation(call.getLocations()[1]) + ")";
  if (auto file = location->findInstanceOf<FileLineColLoc>())
    return llvm::formatv("{0}:{1}:{2}", file.getFilename().getValue(), file.getLine(),
                         file.getColumn());
  if (auto named = location->findInstanceOf<NameLoc>())
    return named.getName().str();
  return "";
}

} // namespace mw
