// Matmuls, einsums and convolutions.
#include "frontends/lowering/Reductions.h"
#include "frontends/lowering/Windows.h"
#include "frontends/onnx/ops/Translations.h"

namespace mw::onnx {
namespace {

/// A tensor with a letter for each dimension.
struct EinsumOperand {
  Value tensor;
  std::string letters;

  bool has(char letter) const { return letters.find(letter) != std::string::npos; }
  int64_t sizeOf(char letter) const {
    return has(letter) ? shapeOf(tensor)[letters.find(letter)] : 1;
  }
};

} // namespace

/// Without the dimensions of size 1 that are to be repeated to match `other`.
static EinsumOperand dropBroadcasts(TensorBuilder &b, const EinsumOperand &term,
                                    const EinsumOperand &other, StringRef kept) {
  std::string letters;
  Shape shape;
  for (auto [letter, size] : llvm::zip(term.letters, shapeOf(term.tensor))) {
    if (size == 1 && other.sizeOf(letter) != 1 && kept.contains(letter))
      continue;
    letters += letter;
    shape.push_back(size);
  }
  return {b.reshape(term.tensor, shape), letters};
}

/// A transposed matrix is the matrix with its letters swapped.
static EinsumOperand untransposed(const EinsumOperand &term) {
  auto transpose = term.tensor.getDefiningOp<TransposeOp>();
  if (!transpose || term.letters.size() != 2)
    return term;
  return {transpose.getInput(), {term.letters[1], term.letters[0]}};
}

static Value multiply(NodeSite &n, const EinsumOperand &lhs, const EinsumOperand &rhs,
                      const std::string &result) {
  n.require(elementOf(lhs.tensor) == elementOf(rhs.tensor), "its inputs must hold one type");
  EinsumOperand left = dropBroadcasts(n.b, lhs, rhs, result);
  EinsumOperand right = untransposed(dropBroadcasts(n.b, rhs, lhs, result));
  for (char letter : left.letters)
    if (right.has(letter) && left.sizeOf(letter) != right.sizeOf(letter))
      n.refuse("it cannot multiply the shapes " + formatShape(shapeOf(lhs.tensor)) + " and " +
               formatShape(shapeOf(rhs.tensor)));
  Shape shape = n.checked(llvm::map_to_vector(
      result, [&](char letter) { return (left.has(letter) ? left : right).sizeOf(letter); }));
  if (isEmpty(left.tensor) || isEmpty(right.tensor))
    return n.b.constant(typeOf(left.tensor).clone(shape), 0);
  return contract(n.b, left.letters + "," + right.letters + "->" + result, left.tensor,
                  right.tensor);
}

/// Letters for the last `count` of some leading dimensions, which are aligned at their ends.
static std::string batchLetters(size_t count, size_t among) {
  return Subscripts::alphabet(among).substr(among - count);
}

static Value matmul(NodeSite &n, Value lhs, Value rhs) {
  n.require(rankOf(lhs) > 0 && rankOf(rhs) > 0, "it cannot take a scalar");
  std::string rows = rankOf(lhs) > 1 ? "x" : "", columns = rankOf(rhs) > 1 ? "z" : "";
  size_t left = rankOf(lhs) - 1 - rows.size(), right = rankOf(rhs) - 1 - columns.size();
  size_t batch = std::max(left, right);
  return multiply(n, {lhs, batchLetters(left, batch) + rows + "y"},
                  {rhs, batchLetters(right, batch) + "y" + columns},
                  Subscripts::alphabet(batch) + rows + columns);
}

static Value matmul(NodeSite &n) {
  Value lhs = n.any(0), rhs = n.any(1), left = lhs, right = rhs;
  if (rankOf(rhs) == 2) {
    left = unmerged(lhs, 1);
  } else if (Value a = unmerged(lhs, 2), c = unmerged(rhs, 2);
             a != lhs && c != rhs && shapeOf(a).drop_back(2) == shapeOf(c).drop_back(2) &&
             shapeOf(lhs).drop_back(2) == shapeOf(rhs).drop_back(2)) {
    left = a;
    right = c;
  }
  Value product = matmul(n, left, right);
  if (left == lhs)
    return product;
  Shape shape = shapeOf(lhs).vec();
  shape.back() = shapeOf(rhs).back();
  return n.b.reshape(product, shape);
}

static Value gemm(NodeSite &n) {
  TensorBuilder &b = n.b;
  auto matrix = [&](size_t index, StringRef transposed) {
    n.require(rankOf(n.any(index)) == 2, "it needs two matrices");
    return n.flag(transposed) ? b.transpose(n.any(index), {1, 0}) : n.any(index);
  };
  auto scaled = [&](Value x, double factor) {
    n.require(factor == 1 || elementOf(x).isFloat() || std::abs(factor) < double(kMaxDimension),
              "its factor is too large for integers");
    return factor == 1 ? x : b.mul(x, factor);
  };
  Value lhs = matrix(0, "transA"), rhs = matrix(1, "transB"), bias = n.has(2) ? n.any(2) : Value();
  bool sameForAllRows = !bias || rankOf(bias) < 2;
  Value y = matmul(n, sameForAllRows ? unmerged(lhs, 1) : lhs, rhs);
  y = scaled(y, n.real("alpha", 1));
  if (double beta = n.real("beta", 1); bias && beta != 0)
    y = b.add(y, n.broadcast(scaled(bias, beta), shapeOf(y)));
  return b.reshape(y, {shapeOf(lhs)[0], shapeOf(rhs)[1]});
}

//===------------------------------------------------------------------------------------------===//
// Einsum
//===------------------------------------------------------------------------------------------===//

/// Sums over the letters that are not `needed`.
static EinsumOperand sumOthers(TensorBuilder &b, const EinsumOperand &term, StringRef needed) {
  std::string letters;
  Shape dims;
  for (auto [dim, letter] : llvm::enumerate(term.letters))
    if (needed.contains(letter))
      letters += letter;
    else
      dims.push_back(int64_t(dim));
  return {dims.empty() ? term.tensor : b.reduce(Reduction::Sum, term.tensor, dims), letters};
}

static bool areDistinct(StringRef letters) {
  return llvm::all_of(letters, [&](char letter) { return letters.count(letter) == 1; });
}

/// The inputs and the letters of the result, with letters of their own in place of "...".
static std::pair<SmallVector<EinsumOperand>, std::string> parseEquation(NodeSite &n) {
  const auto *given = n.find<std::string>("equation");
  std::string equation = given ? *given : "", spare;
  std::erase(equation, ' ');
  for (char letter : StringRef("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"))
    if (equation.find(letter) == std::string::npos)
      spare += letter;
  auto spell = [&](StringRef word, size_t hidden) {
    auto [front, back] = word.split("...");
    std::string letters = (front + StringRef(spare).take_back(hidden) + back).str();
    n.require(llvm::all_of(letters, llvm::isAlpha) && areDistinct(letters),
              "'" + word + "' must be distinct letters, with at most one '...'");
    return letters;
  };

  auto [left, right] = StringRef(equation).split("->");
  SmallVector<EinsumOperand> terms;
  size_t mostHidden = 0;
  for (StringRef word : llvm::split(left, ',')) {
    Value tensor = n.input(terms.size());
    size_t hidden =
        word.contains("...") ? std::max(rankOf(tensor) + 3, word.size()) - word.size() : 0;
    mostHidden = std::max(mostHidden, hidden);
    terms.push_back({tensor, spell(word, hidden)});
    n.require(terms.back().letters.size() == rankOf(tensor),
              "'" + word + "' does not fit the shape " + formatShape(shapeOf(tensor)));
  }
  n.require(terms.size() == n.inputCount(), "its equation needs a term for each input");
  if (StringRef(equation).contains("->"))
    return {terms, spell(right, right.contains("...") ? mostHidden : 0)};
  std::string single;
  llvm::copy_if(left, std::back_inserter(single),
                [&](char letter) { return llvm::isAlpha(letter) && left.count(letter) == 1; });
  llvm::sort(single);
  return {terms, spell("..." + single, mostHidden)};
}

static Value einsum(NodeSite &n) {
  auto [terms, result] = parseEquation(n);
  EinsumOperand product = terms.front();
  for (size_t next = 1; next < terms.size(); ++next) {
    std::string needed = result, kept;
    for (const EinsumOperand &later : llvm::drop_begin(terms, next + 1))
      needed += later.letters;
    EinsumOperand lhs = sumOthers(n.b, product, needed + terms[next].letters);
    EinsumOperand rhs = sumOthers(n.b, terms[next], needed + lhs.letters);
    for (char letter : needed)
      if ((lhs.has(letter) || rhs.has(letter)) && !StringRef(kept).contains(letter))
        kept += letter;
    product = {multiply(n, lhs, rhs, kept), kept};
  }
  product = sumOthers(n.b, product, result);
  n.require(product.letters.size() == result.size(), "its result has a letter that no input has");
  return n.b.transpose(product.tensor, llvm::map_to_vector(result, [&](char letter) {
                         return int64_t(product.letters.find(letter));
                       }));
}

//===------------------------------------------------------------------------------------------===//
// Convolution
//===------------------------------------------------------------------------------------------===//

static Value convolution(NodeSite &n) {
  constexpr int64_t kMaxStep = int64_t{1} << 20;
  Value x = n.floats(0), kernel = n.floats(1);
  size_t rank = rankOf(x);
  n.require(rank >= 3 && rank <= 2 + Convolution::kMaxWindows && rankOf(kernel) == rank,
            "its input and its weights must have one rank, from 3 to 8");
  ArrayRef<int64_t> sizes = shapeOf(x).drop_front(2), taps = shapeOf(kernel).drop_front(2);
  auto list = [&](StringRef name, size_t count, int64_t lowest) {
    Shape values = n.integers(name, Shape(count, lowest));
    n.require(values.size() == count &&
                  llvm::all_of(values, [&](int64_t x) { return x >= lowest && x <= kMaxStep; }),
              "its " + name + " must be " + Twine(count) + " numbers from " + Twine(lowest) +
                  " to " + Twine(kMaxStep));
    return values;
  };
  Shape strides = list("strides", sizes.size(), 1), dilations = list("dilations", sizes.size(), 1);
  Shape pads = list("pads", 2 * sizes.size(), 0);
  StringRef automatic = n.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  n.require(ArrayRef(n.integers("kernel_shape", taps.vec())) == taps,
            "its kernel_shape is not that of its weights");

  int64_t groups = n.integer("group", 1);
  n.require(groups > 0 && shapeOf(x)[1] % groups == 0 && shapeOf(kernel)[0] % groups == 0 &&
                shapeOf(x)[1] / groups == shapeOf(kernel)[1],
            "its channels do not fit its weights and its group");
  Convolution convolution{.featureGroups = groups};
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    Window window{taps[dim], strides[dim], dilations[dim], {pads[dim], pads[sizes.size() + dim]}};
    if (automatic.starts_with("SAME")) {
      int64_t reach = (ceilDiv(size, window.stride) - 1) * window.stride + window.span();
      int64_t total = std::max<int64_t>(reach - size, 0);
      int64_t low = automatic == "SAME_UPPER" ? total / 2 : total - total / 2;
      window.padding = {low, total - low};
    }
    n.require(window.positions(size) > 0, "its kernel is larger than its input");
    convolution.windows.push_back(window);
  }
  Value y = convolve(n.b, x, kernel, convolution);
  if (!n.has(2))
    return y;
  return n.b.add(y, n.b.broadcast(n.broadcast(n.floats(2), shapeOf(y)[1]), shapeOf(y), 1));
}

Translations contractionOps() {
  return {{"Conv", convolution}, {"Einsum", einsum}, {"Gemm", gemm}, {"MatMul", matmul}};
}

} // namespace mw::onnx
