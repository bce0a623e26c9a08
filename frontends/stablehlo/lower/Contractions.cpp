// Dot products, ragged ones too, and convolutions.
#include "frontends/lowering/FloatBits.h"
#include "frontends/lowering/Reductions.h"
#include "frontends/lowering/Windows.h"
#include "frontends/stablehlo/lower/Conversions.h"
#include "frontends/stablehlo/lower/Lowerings.h"
#include "ir/Letters.h"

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

namespace {

/// A dot's dimensions as the letters of an einsum: those of each operand, and those of each role.
struct DotLetters {
  explicit DotLetters(const OpSite &site);

  std::string lhs, rhs, batching, contracting, lhsOnly, rhsOnly;
};

} // namespace

DotLetters::DotLetters(const OpSite &site)
    : lhs(Subscripts::alphabet(rankOf(site[0]))),
      rhs(StringRef(Subscripts::alphabet(rankOf(site[1]))).upper()) {
  for (StringRef role : {"batching", "contracting"}) {
    Numbers left = site.dims("lhs_" + role.str() + "_dimensions", lhs.size());
    Numbers right = site.dims("rhs_" + role.str() + "_dimensions", rhs.size());
    site.require(left.size() == right.size(), "needs its " + role + " dimensions in pairs");
    for (auto [mine, other] : llvm::zip(left, right)) {
      site.require(shapeOf(site[0])[mine] == shapeOf(site[1])[other] && llvm::isUpper(rhs[other]) &&
                       !llvm::is_contained(rhs, lhs[mine]),
                   "has " + role + " dimensions that do not match");
      rhs[other] = lhs[mine];
      (role == "batching" ? batching : contracting) += lhs[mine];
    }
  }
  llvm::copy_if(lhs, std::back_inserter(lhsOnly),
                [&](char letter) { return !llvm::is_contained(rhs, letter); });
  llvm::copy_if(rhs, std::back_inserter(rhsOnly), llvm::isUpper);
}

static Values dotGeneral(OpSite &site) {
  Type element = site.type().getElementType();
  if (llvm::is_contained(site.operands, nullptr))
    return {site.b.constant(site.type(), 0)};
  DotLetters dot(site);
  std::string spec = spell(dot.lhs, dot.rhs, dot.batching + dot.lhsOnly + dot.rhsOnly);
  if (site.find("accumulation_type")) {
    site.require(element.isFloat(), "can have an algorithm only for floats");
    return {contractByAlgorithm(site, spec)};
  }
  return {contract(site.b, spec, factor(site, 0), factor(site, 1), element)};
}

/// The group of each row of a ragged dot's left operand. The `rows` begin with the batch, in which
/// each element has groups of its own: group g of element i is number g * elements + i.
static Value raggedGroups(const OpSite &site, const DotLetters &dot, StringRef rows, char ragged) {
  TensorBuilder &b = site.b;
  auto shape = llvm::map_to_vector(placesIn(dot.lhs, rows),
                                   [&](int64_t dim) { return shapeOf(site[0])[dim]; });
  Value sizes = site.indices(2);
  auto place = static_cast<int64_t>(rows.find(ragged));
  site.require(
      rankOf(sizes) == 1 ||
          (rankOf(sizes) > 1 && shapeOf(sizes).drop_back() == ArrayRef(shape).take_front(place)),
      "needs group sizes for all rows alike, or for each of the dimensions before the ragged one");
  int64_t last = typeOf(sizes).getRank() - 1;
  Value groups = b.groupsOfSortedRows(CumsumOp::create(b, sizes, last), shape[place]);
  groups = b.broadcast(groups, shape, llvm::to_vector(llvm::seq(place - last, place + 1)));
  for (size_t dim = 0; dim < dot.batching.size(); ++dim)
    groups = b.add(b.mul(groups, static_cast<double>(shape[dim])),
                   b.convert(b.iota(shape, dim), elementOf(groups)));
  return groups;
}

/// The ragged dimension is one of the result's, or one that is summed over, as for a weight's
/// gradient.
static Values raggedDot(OpSite &site) {
  TensorBuilder &b = site.b;
  if (llvm::is_contained(site.operands, nullptr))
    return {b.constant(site.type(), 0)};
  DotLetters dot(site);
  Numbers raggedDims = site.dims("lhs_ragged_dimensions", dot.lhs.size()),
          groupDims = site.dims("rhs_group_dimensions", dot.rhs.size());
  site.require(raggedDims.size() == 1, "needs one ragged dimension");
  char ragged = dot.lhs[raggedDims[0]];
  if (llvm::is_contained(dot.batching, ragged))
    return dotGeneral(site);
  bool sumsRows = llvm::is_contained(dot.contracting, ragged);
  site.require(sumsRows ? groupDims.empty()
                        : groupDims.size() == 1 && llvm::isUpper(dot.rhs[groupDims[0]]),
               "needs a dimension of groups just if its ragged dimension is not contracted");
  site.require(elementOf(site[0]).isFloat() && elementOf(site[0]) == elementOf(site[1]) &&
                   site.type().getElementType().isFloat(),
               "needs operands of one float type");

  std::string rows = dot.batching + (sumsRows ? dot.contracting : dot.lhsOnly),
              depth = sumsRows ? dot.lhsOnly : dot.contracting;
  Value groups = raggedGroups(site, dot, rows, ragged);
  int64_t count = shapeOf(site[2]).back();
  ArrayRef<int64_t> batch = shapeOf(groups).take_front(dot.batching.size());
  Value lhs = b.transpose(site[0], placesIn(dot.lhs, rows + depth)), rhs;
  // All rows' letters are lower case, and no tensor has as many dimensions as to reach "Z".
  std::string grouped = "Z" + depth;
  Shape shape;
  if (sumsRows) {
    rhs = b.transpose(site[1], placesIn(dot.rhs, rows + dot.rhsOnly));
    shape.push_back(count);
    llvm::append_range(shape, batch);
    llvm::append_range(shape, shapeOf(lhs).drop_front(rows.size()));
    llvm::append_range(shape, shapeOf(rhs).drop_front(rows.size()));
  } else {
    char group = dot.rhs[groupDims[0]];
    std::erase(dot.rhsOnly, group);
    rhs = b.transpose(site[1], placesIn(dot.rhs, group + dot.batching + depth + dot.rhsOnly));
    site.require(shapeOf(rhs).front() == count, "needs a size for each group");
    shape = shapeOf(groups).vec();
    llvm::append_range(shape, shapeOf(rhs).take_back(dot.rhsOnly.size()));
  }
  site.requireShape(shape);

  auto withBatchInGroups = [&](ArrayRef<int64_t> whole) {
    Shape merged = whole.drop_front(batch.size()).vec();
    merged.front() = count * elementCount(batch);
    return merged;
  };
  grouped += dot.rhsOnly;
  std::string others = rows + dot.rhsOnly;
  Value product =
      sumsRows
          ? GroupedMatmulOp::create(b, site.type().clone(withBatchInGroups(shape)),
                                    spell(rows + depth, others, grouped), lhs, rhs, rows, groups)
          : GroupedMatmulOp::create(b, site.type(), spell(rows + depth, grouped, others), lhs,
                                    b.reshape(rhs, withBatchInGroups(shapeOf(rhs))), rows, groups);
  return {b.reshape(product, shape)};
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
  lowerings["chlo.ragged_dot"] = raggedDot;
  lowerings["stablehlo.convolution"] = convolution;
  lowerings["stablehlo.dot_general"] = dotGeneral;
}

} // namespace mw::stablehlo
