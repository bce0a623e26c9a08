// Dot products and convolutions.
#include "frontends/lowering/FloatBits.h"
#include "frontends/lowering/Reductions.h"
#include "frontends/lowering/Windows.h"
#include "frontends/stablehlo/lower/Conversions.h"
#include "frontends/stablehlo/lower/Lowerings.h"

#include "mlir/AsmParser/AsmParser.h"

namespace mw::stablehlo {

/// Floats stay as they are, since an einsum accumulates in at least f32 by itself.
static Value factor(const OpSite &site, size_t index) {
  Value operand = site[index];
  if (elementOf(operand).isFloat() && site.type().getElementType().isFloat())
    return operand;
  return convert(site.b, operand, isUnsigned(site.op->getOperand(index)),
                 site.op->getResult(0).getType());
}

/// A float type that a dot's algorithm names: as a type in generic form, and as a word in pretty
/// form.
static FloatType algorithmType(const OpSite &site, StringRef name) {
  Attribute given = site.find(name);
  Type type;
  if (auto word = dyn_cast_if_present<StringAttr>(given);
      word && llvm::all_of(word.getValue(), llvm::isAlnum))
    type = parseType(word.getValue(), site.b.getContext());
  else if (auto attribute = dyn_cast_if_present<TypeAttr>(given))
    type = attribute.getValue();
  site.require(isa_and_present<FloatType>(type), "needs a float type as its " + name);
  return cast<FloatType>(type);
}

/// Rounds to a precision type. One that tensors cannot hold, such as tf32, is emulated in f32.
static Value roundTo(TensorBuilder &b, Value operand, FloatType type) {
  if (isSupportedScalar(type))
    return b.convert(operand, type);
  int64_t mantissaBits = type.getFPMantissaWidth() - 1;
  return reducePrecision(b, b.convert(operand, b.getF32Type()), type.getWidth() - 1 - mantissaBits,
                         mantissaBits);
}

/// An algorithm rounds the operands to their precision types, and sums in its accumulation type.
static Value contractByAlgorithm(const OpSite &site, StringRef spec) {
  TensorBuilder &b = site.b;
  Value lhs = factor(site, 0), rhs = factor(site, 1);
  bool hasComponents = llvm::any_of(
      ArrayRef<StringRef>{"lhs_component_count", "rhs_component_count", "num_primitive_operations"},
      [&](StringRef name) { return site.numbers(name, 1, 1).front() > 1; });
  if (hasComponents) {
    site.note("a dot algorithm of several passes, such as BF16_BF16_F32_X3, runs as one product of "
              "the unrounded operands, which is at least as precise");
  } else {
    lhs = roundTo(b, lhs, algorithmType(site, "lhs_precision_type"));
    rhs = roundTo(b, rhs, algorithmType(site, "rhs_precision_type"));
  }

  FloatType accumulation = algorithmType(site, "accumulation_type");
  Type sums = accumulation.isF64() ? accumulation : b.getF32Type();
  if (sums.isF64()) {
    lhs = b.convert(lhs, sums);
    rhs = b.convert(rhs, sums);
  }
  Value product = contract(b, spec, lhs, rhs, sums);
  if (accumulation != sums) {
    site.note(llvm::formatv("a dot algorithm that accumulates in {0} sums in f32, and rounds once",
                            accumulation));
    product = roundTo(b, product, accumulation);
  }
  return b.convert(product, site.type().getElementType());
}

static Values dotGeneral(OpSite &site) {
  Type element = site.type().getElementType();
  if (llvm::is_contained(site.operands, nullptr))
    return {site.b.constant(site.type(), 0)};
  std::string lhs = Subscripts::alphabet(rankOf(site[0])), result;
  std::string rhs = StringRef(Subscripts::alphabet(rankOf(site[1]))).upper();
  for (StringRef role : {"batching", "contracting"}) {
    Numbers left = site.dims("lhs_" + role.str() + "_dimensions", lhs.size());
    Numbers right = site.dims("rhs_" + role.str() + "_dimensions", rhs.size());
    site.require(left.size() == right.size(), "needs its " + role + " dimensions in pairs");
    for (auto [mine, other] : llvm::zip(left, right)) {
      site.require(shapeOf(site[0])[mine] == shapeOf(site[1])[other] && llvm::isUpper(rhs[other]) &&
                       !llvm::is_contained(rhs, lhs[mine]),
                   "has " + role + " dimensions that do not match");
      rhs[other] = lhs[mine];
      if (role == "batching")
        result += lhs[mine];
    }
  }
  for (char letter : lhs + rhs)
    if (llvm::count(lhs + rhs, letter) == 1)
      result += letter;
  std::string spec = lhs + "," + rhs + "->" + result;
  if (site.find("accumulation_type")) {
    site.require(element.isFloat(), "can have an algorithm only for floats");
    return {contractByAlgorithm(site, spec)};
  }
  return {contract(site.b, spec, factor(site, 0), factor(site, 1), element)};
}

static Values convolution(OpSite &site) {
  TensorBuilder &b = site.b;
  size_t rank = site.shape().size(), spatial = rank - 2;
  site.require(rank >= 2 && spatial <= Convolution::kMaxWindows && rankOf(site[0]) == rank &&
                   rankOf(site[1]) == rank,
               "needs three tensors of one rank, from 2 to 8");
  Value input = b.transpose(factor(site, 0), site.permutation("input_order", rank));
  Value kernel = b.transpose(factor(site, 1), site.permutation("kernel_order", rank));
  Numbers order = site.permutation("output_order", rank);

  Convolution how{.featureGroups = site.numbers("feature_group_count", 1, 1).front(),
                  .batchGroups = site.numbers("batch_group_count", 1, 1).front()};
  int64_t batch = shapeOf(input)[0], features = shapeOf(input)[1], outputs = shapeOf(kernel)[0];
  site.require(std::min(how.featureGroups, how.batchGroups) == 1 && batch % how.batchGroups == 0 &&
                   features % how.featureGroups == 0 &&
                   features / how.featureGroups == shapeOf(kernel)[1] &&
                   outputs % (how.featureGroups * how.batchGroups) == 0,
               "has features, or groups of them, that do not match");

  Numbers strides = site.steps("window_strides", spatial),
          edges = site.numbers("padding", 2 * spatial, 0);
  Numbers spread = site.steps("lhs_dilation", spatial),
          dilation = site.steps("rhs_dilation", spatial);
  Numbers backwards = site.numbers("window_reversal", spatial, 0);
  Numbers shape(rank), back(rank);
  shape[order[0]] = batch / how.batchGroups;
  shape[order[1]] = outputs;
  for (size_t index = 0; index < spatial; ++index) {
    int64_t dim = static_cast<int64_t>(index) + 2;
    how.windows.push_back({shapeOf(kernel)[dim],
                           strides[index],
                           dilation[index],
                           {edges[2 * index], edges[2 * index + 1], spread[index] - 1}});
    shape[order[dim]] = how.windows.back().positions(shapeOf(input)[dim]);
    if (backwards[index])
      kernel = ReverseOp::create(b, kernel, ArrayRef(dim));
  }
  site.requireShape(shape);
  for (auto [position, dim] : llvm::enumerate(order))
    back[dim] = static_cast<int64_t>(position);
  return {b.transpose(convolve(b, input, kernel, how, site.type().getElementType()), back)};
}

void addContractions(Lowerings &lowerings) {
  lowerings["stablehlo.convolution"] = convolution;
  lowerings["stablehlo.dot_general"] = dotGeneral;
}

} // namespace mw::stablehlo
