#include "frontends/stablehlo/SourceChecks.h"

#include "frontends/stablehlo/syntax/Attributes.h"
#include "ir/Program.h"
#include "support/UnsupportedOps.h"

namespace mw::stablehlo {

/// With every call inlined.
constexpr int64_t kMaxOps = 500'000;
/// Of calls and regions within each other.
constexpr int kMaxNesting = 64;

/// What is not supported about values of this type, or "".
static std::string typeFault(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return "tuples and other values that are not ranked tensors";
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

void requireSupported(ModuleOp source, const Lowerings &lowerings, Location place) {
  UnsupportedOps unsupported;
  source.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
    llvm::SmallSetVector<Type, 4> types(llvm::from_range, op->getResultTypes());
    for (Region &region : op->getRegions())
      for (Block &block : region)
        types.insert_range(block.getArgumentTypes());
    std::string fault;
    bool declares = op->getParentOp() == source &&
                    (isa<func::FuncOp>(op) || op->getName().getStringRef() == "sdy.mesh");
    if (!declares && op->getName().stripDialect() != "return" && !lowerings.contains(kindOf(op)))
      fault = kindOf(op);
    for (Type type : types)
      if (fault.empty())
        fault = typeFault(type);
    if (!fault.empty())
      unsupported.add(fault, formatLocation(findPlace(op->getLoc(), place)));
  });
  if (!unsupported.empty())
    refuseAt(place, unsupported.describe());
}

void requireWithinLimits(int64_t ops, int nesting, Location place) {
  if (ops > kMaxOps)
    refuseAt(place, "with its calls inlined, the program has more than " + Twine(kMaxOps) +
                        " ops; put its layers in a lax.scan");
  if (nesting > kMaxNesting)
    refuseAt(place, "calls and regions are recursive, or nested more than " + Twine(kMaxNesting) +
                        " deep");
}

func::FuncOp requireFunction(Attribute callee, SymbolTable &symbols, Location place) {
  auto name = dyn_cast_if_present<FlatSymbolRefAttr>(callee);
  auto function = name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
  if (!function)
    refuseAt(place, "a call or a composite names no function of the module");
  return function;
}

static int64_t countInlinedOps(func::FuncOp function, int nesting, SymbolTable &symbols,
                               DenseMap<Operation *, int64_t> &counts, Location place) {
  if (int64_t known = counts.lookup(function))
    return known;
  requireWithinLimits(0, nesting, place);
  int64_t ops = 0;
  SmallVector<Attribute> callees;
  function.walk([&](Operation *op) {
    ++ops;
    if (Attribute callee = findAttribute(op, isa<func::CallOp>(op) ? "callee" : "decomposition"))
      callees.push_back(callee);
  });
  for (Attribute callee : callees)
    ops += countInlinedOps(requireFunction(callee, symbols, place), nesting + 1, symbols, counts,
                           place);
  requireWithinLimits(ops, nesting, place);
  return counts[function] = ops;
}

void requireInlinable(func::FuncOp entry, SymbolTable &symbols, Location place) {
  DenseMap<Operation *, int64_t> counts;
  countInlinedOps(entry, 0, symbols, counts, place);
}

/// Why the attribute has no effect, or "" if it is honoured or asks for nothing.
static StringRef whyIgnored(NamedAttribute attribute) {
  StringRef name = attribute.getName();
  auto text = dyn_cast<StringAttr>(attribute.getValue());
  auto isAmong = [&](ArrayRef<StringRef> words) {
    return text && llvm::is_contained(words, text.getValue());
  };
  if (name == "mhlo.memory_kind" || name == "_xla_buffer_placement" || name == "_xla_compute_type")
    return isAmong({"device", "dense", "unpinned_host"})
               ? ""
               : "all tensors and all work stay on the devices";
  if (name == "mhlo.layout_mode")
    return isAmong({"default", "auto"}) ? "" : "inputs and outputs are in row-major order";
  if (name == "result_accuracy")
    return "each function has one implementation";

  // Those that are read elsewhere, and those that only steer XLA's own import.
  static constexpr StringRef kAccountedFor[] = {"sdy.sharding",
                                                "xla.sdy.allowed_direction",
                                                "xla.sdy.has_unreduced_axes",
                                                "xla.sdy.import_mhlo_shardings",
                                                "xla.sdy.meshes",
                                                "xla.sdy.python_integration_complete",
                                                "xla.sdy.sharding",
                                                "xla.sdy.sharding_group_id",
                                                "xla.sdy.use_tuple_args"};
  bool isAboutSharding =
      name.starts_with("sdy.") || name.starts_with("xla.sdy.") || name.starts_with("mhlo.spmd_");
  return isAboutSharding && !llvm::is_contained(kAccountedFor, name)
             ? "only the shardings of arguments, results and ops are read"
             : "";
}

void noteIgnoredAttributes(ModuleOp source, ImportNotes &notes, Location place) {
  source.walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto noteIgnored = [&](DictionaryAttr attributes) {
      for (NamedAttribute attribute : attributes)
        if (StringRef why = whyIgnored(attribute); !why.empty())
          notes.add(findPlace(op->getLoc(), place),
                    attribute.getName().getValue() + " is ignored: " + why);
    };
    for (DictionaryAttr attributes : collectAttributes(op)) {
      noteIgnored(attributes);
      if (auto frontend = attributes.getAs<DictionaryAttr>("mhlo.frontend_attributes"))
        noteIgnored(frontend);
    }
  });
}

} // namespace mw::stablehlo
