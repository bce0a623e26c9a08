// Dot products and convolutions.
#include "frontends/lowering/Reductions.h"
#include "frontends/lowering/Windows.h"
#include "frontends/stablehlo/lower/Site.h"

namespace mw::stablehlo {

/// Floats stay as they are, since an einsum accumulates in at least f32 by itself.
static Value factor(const Site &site, size_t index) {
  Value operand = site[index];
  if (elementOf(operand).isFloat() && site.type().getElementType().isFloat())
    return operand;
  return convert(site.b, operand, isUnsigned(site.op->getOperand(index)),
                 site.op->getResult(0).getType());
}

static Values dotGeneral(Site &site) {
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
  return {
      contract(site.b, lhs + "," + rhs + "->" + result, factor(site, 0), factor(site, 1), element)};
}

static Values convolution(Site &site) {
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
    shape[order[dim]] = how.windows.back().places(shapeOf(input)[dim]);
    if (backwards[index])
      kernel = ReverseOp::create(b, kernel, ArrayRef(dim));
  }
  site.requireShape(shape);
  for (auto [place, dim] : llvm::enumerate(order))
    back[dim] = static_cast<int64_t>(place);
  return {b.transpose(convolve(b, input, kernel, how, site.type().getElementType()), back)};
}

void addContractions(Lowerings &lowerings) {
  lowerings["stablehlo.convolution"] = convolution;
  lowerings["stablehlo.dot_general"] = dotGeneral;
}

} // namespace mw::stablehlo
