// This file spells with three letters of its own: R for the rank of an update, and N and O for the
// places in a byte and the bytes in a group.
#include "frontends/nn/Matrix.h"

#include "ir/Letters.h"
#include "ir/Role.h"
#include "runtime/tensors/AdapterFiles.h"
#include "support/Error.h"

namespace mw {

/// As in MXFP4 and in llama.cpp's simplest formats.
constexpr int64_t kGroupSize = 32;

static Shape outputShapeOf(const ModelSizes &sizes, const Matrix::Spec &spec) {
  return spec.outputShape.value_or(sizes.shapeOf(spec.output));
}

static int64_t storedOutputsOf(const ModelSizes &sizes, const Matrix::Spec &spec) {
  return spec.rows ? spec.rows->second : elementCount(outputShapeOf(sizes, spec));
}

static std::string rowsSuffixOf(const Matrix::Spec &spec) {
  return spec.rows ? WeightName::spellRows(spec.rows->first) : "";
}

static std::string lettersOfMatrix(const Matrix::Spec &spec, bool inputsFirst) {
  return (spec.kind == MatrixKind::Experts ? "x" : "") +
         (inputsFirst ? spec.input + spec.output : spec.output + spec.input);
}

/// The matrix as a plain checkpoint has it, or transposed.
static TensorSpec plainSpecOf(const ModelBuilder &b, const Matrix::Spec &spec, bool inputsFirst) {
  Shape input = b.sizes.shapeOf(spec.input), output = outputShapeOf(b.sizes, spec);
  Shape shape = inputsFirst ? input : output,
        stored{storedOutputsOf(b.sizes, spec), elementCount(input)};
  llvm::append_range(shape, inputsFirst ? output : input);
  if (inputsFirst)
    std::swap(stored[0], stored[1]);
  if (spec.kind == MatrixKind::Experts) {
    shape.insert(shape.begin(), b.sizes.experts);
    if (!StringRef(spec.name).contains("{}"))
      stored.insert(stored.begin(), b.sizes.experts);
  }
  return {b.pathOf(spec.name), b.dtype, shape, stored};
}

/// Without a checkpoint to ask, FP8 is in all linear layers but the head, and MXFP4 in the experts.
static std::optional<NarrowName> findStoredFormat(const ModelBuilder &b, const Matrix::Spec &spec) {
  if (!b.narrowing.stored)
    return std::nullopt;
  NarrowName name{spec.name, *b.narrowing.stored, kGroupSize, b.narrowing.blockRows,
                  b.narrowing.blockColumns};
  bool isUsuallyNarrow = spec.kind == MatrixKind::Experts ||
                         (spec.kind == MatrixKind::Projection && name.format == NarrowFormat::Fp8);
  return (b.checkpoint ? b.isStored(name.sources().back()) : isUsuallyNarrow) ? std::optional(name)
                                                                              : std::nullopt;
}

/// The embedding and the head lose the most from 4 bits, and so get 8. A router's near ties would
/// fall otherwise, so it stays as it is.
static std::optional<NarrowName> findAskedFormat(const ModelBuilder &b, const Matrix::Spec &spec) {
  if (!b.narrowing.asked || spec.kind == MatrixKind::Router)
    return std::nullopt;
  int64_t lastSize = b.sizes.shapeOf(spec.input).back();
  bool mayHaveFourBits = lastSize % 2 == 0 &&
                         (spec.kind == MatrixKind::Projection || spec.kind == MatrixKind::Experts);
  NarrowName name{spec.name, mayHaveFourBits ? *b.narrowing.asked : NarrowFormat::Int8, kGroupSize};
  while (lastSize % name.group != 0 || name.group % name.codesInByte() != 0)
    --name.group;
  name.isTransposed = spec.inputsFirst;
  return name;
}

void Matrix::declareWeights(const Spec &spec) {
  std::optional<NarrowName> narrow = findStoredFormat(b, spec);
  if (!narrow)
    narrow = findAskedFormat(b, spec);
  // Groups run along the last dimension, which is best the inputs'. MXFP4 is stored so.
  bool inputsFirst = spec.inputsFirst && (!narrow || narrow->format == NarrowFormat::Fp8);
  TensorSpec plain = plainSpecOf(b, spec, inputsFirst);
  std::string letters = lettersOfMatrix(spec, inputsFirst);
  std::vector<std::string> axes = b.sizes.axesOf(letters);
  if (!narrow) {
    plain.name += rowsSuffixOf(spec);
    weights = {b.parameter(plain, axes), letters};
    return;
  }

  if (narrow->format == NarrowFormat::Fp8)
    narrow->group = std::gcd(plain.shape.back(), narrow->blockColumns);
  if (plain.shape.back() % narrow->group != 0)
    throw InputError("'" + plain.name + "' has rows that are not whole groups of MXFP4");
  narrow->matrix = plain.name;
  size_t format = llvm::to_underlying(narrow->format);
  codeType = std::array{CodeType::Int8, CodeType::Int4, CodeType::E4M3, CodeType::E2M1}[format];
  TensorSpec ofScales = plain, ofCodes = plain;
  ofScales.dtype = std::array{DType::BF16, DType::BF16, DType::F32, DType::I8}[format];
  ofScales.shape.back() /= narrow->group;
  ofScales.storedShape->back() /= narrow->group;
  ofCodes = {narrow->spell() + rowsSuffixOf(spec), DType::I8, ofScales.shape, plain.storedShape};
  ofCodes.shape.push_back(narrow->group / narrow->codesInByte());
  ofCodes.storedShape->back() /= narrow->codesInByte();
  narrow->isScales = true;
  ofScales.name = narrow->spell() + rowsSuffixOf(spec);
  scales = {b.parameter(ofScales, axes, ModelBuilder::Use::Buffer), letters};
  axes.emplace_back();
  weights = {b.parameter(ofCodes, axes), letters};
}

/// PEFT holds the experts' A as [expert x rank, input], and their B as [output, rank x expert].
void Matrix::declareUpdate(const Spec &spec, const LowRank &update) {
  bool ofExperts = spec.kind == MatrixKind::Experts;
  int64_t ranks = update.rank * (ofExperts ? b.sizes.experts : 1);
  auto declare = [&](const std::string &name, const std::string &letters, const Shape &stored) {
    Shape shape, outputs = outputShapeOf(b.sizes, spec);
    std::vector<std::string> axes;
    for (char letter : letters) {
      size_t place = output.find(letter);
      shape.push_back(letter == 'R'                ? update.rank
                      : place != std::string::npos ? outputs[place]
                                                   : b.sizes.shapeOf({&letter, 1})[0]);
      axes.push_back(letter == 'R' ? "" : b.sizes.axesOf({&letter, 1})[0]);
    }
    return Lettered{b.parameter({update.module + name, b.dtype, shape, stored}, axes,
                                ModelBuilder::Use::Adapter),
                    letters};
  };
  std::string experts = ofExperts ? "x" : "", halves = spec.adaptedHalf ? "w" : "";
  updateScale = update.scale;
  inputFactor = declare(std::string(peft::kInputFactor), experts + "R" + spec.input,
                        {ranks, elementCount(b.sizes.shapeOf(spec.input))});
  outputFactor = declare(std::string(peft::kOutputFactor) + rowsSuffixOf(spec),
                         halves + output + "R" + experts,
                         {storedOutputsOf(b.sizes, spec) * (spec.adaptedHalf ? 2 : 1), ranks});
  if (!ofExperts)
    return;
  Value factor = outputFactor.value;
  if (spec.adaptedHalf)
    factor = b.sliceAt(factor, 0, *spec.adaptedHalf);
  outputFactor = {b.transpose(factor, placesIn(output + "Rx", "x" + output + "R")),
                  "x" + output + "R"};
}

Matrix::Matrix(ModelBuilder &b, const Spec &spec) : b(b), output(spec.output) {
  declareWeights(spec);
  std::string module = spec.adaptedAs.empty()
                           ? StringRef(b.pathOf(spec.name)).rsplit('.').first.str()
                           : b.pathOf(spec.adaptedAs);
  if (std::optional<LowRank> update = b.updateOf(module, spec.kind))
    declareUpdate(spec, *update);
  if (b.merges && (scales.value || inputFactor.value))
    recordMerged(spec);
}

void Matrix::recordMerged(const Spec &spec) const {
  TensorSpec plain = plainSpecOf(b, spec, spec.inputsFirst);
  std::string letters = lettersOfMatrix(spec, spec.inputsFirst);
  Value whole = weights.value;
  if (scales.value) {
    Shape shape = shapeOf(scales.value).vec();
    whole = dequantize(weights.value, scales.value);
    shape.back() = elementCount(shapeOf(whole).take_back(3));
    whole = b.transpose(b.reshape(whole, shape), placesIn(weights.letters, letters));
  }
  if (inputFactor.value) {
    Value update = b.einsum(spell(outputFactor.letters, inputFactor.letters, letters),
                            outputFactor.value, inputFactor.value);
    whole = b.add(whole, b.mul(update, updateScale));
  }
  plain.name += rowsSuffixOf(spec);
  b.recordMerged(plain, whole);
}

Matrix Matrix::part(char letter, int64_t first, int64_t count, const std::string &letters) const {
  Matrix part = *this;
  part.output = letters;
  for (Lettered *each : {&part.weights, &part.scales, &part.outputFactor}) {
    if (!each->value)
      continue;
    Value slice = b.sliceAlong(each->value, each->letters.find(letter), first, count);
    Shape shape = shapeOf(slice).vec(), outputs = b.sizes.shapeOf(letters);
    size_t begin = each->letters.find(output), end = begin + output.size();
    if (end == each->letters.size())
      outputs.back() = shape[end - 1]; // It may count groups.
    shape.insert(shape.erase(shape.begin() + begin, shape.begin() + end), outputs.begin(),
                 outputs.end());
    *each = {b.reshape(slice, shape), each->letters.replace(begin, output.size(), letters)};
  }
  return part;
}

Value Matrix::dequantize(Value bytes, Value ofGroups) const {
  Shape shape = shapeOf(bytes).vec();
  shape.insert(shape.end() - 1, DequantizeOp::codesInByte(codeType));
  return DequantizeOp::create(b,
                              RankedTensorType::get(shape, getElementType(b.dtype, b.getContext())),
                              codeType, bytes, ofGroups);
}

Value Matrix::contract(const Lettered &x, const Lettered &weight, const std::string &to,
                       Type element, Value experts) const {
  std::string spec = spell(x.letters, weight.letters, to);
  return experts ? b.groupedMatmul(spec, x.value, weight.value, "blc", experts)
                 : b.einsum(spec, x.value, weight.value, element);
}

/// `x` with `count` dimensions from `dim` on replaced by `sizes`.
static Value regrouped(TensorBuilder &b, Value x, size_t dim, size_t count,
                       ArrayRef<int64_t> sizes) {
  Shape shape = shapeOf(x).take_front(dim).vec();
  llvm::append_range(shape, llvm::concat<const int64_t>(sizes, shapeOf(x).drop_front(dim + count)));
  return b.reshape(x, shape);
}

Value Matrix::multiply(Value x, const std::string &from, const std::string &to, Type element,
                       Value experts) const {
  Value product;
  if (!scales.value) {
    product = contract({x, from}, weights, to, element, experts);
  } else {
    // The activations are split into the weights' groups, and not the other way round, so the codes
    // keep one sharding however a mesh cuts across the groups.
    Lettered wide{dequantize(weights.value, scales.value), weights.letters + "NO"}, split{x, from};
    ArrayRef<int64_t> groups = shapeOf(wide.value).take_back(3);
    size_t inInput = from.find(weights.letters.back()), inOutput = to.find(weights.letters.back());
    if (inInput != std::string::npos)
      split = {regrouped(b, x, inInput, 1, groups), std::string(from).insert(inInput + 1, "NO")};
    product = inOutput == std::string::npos
                  ? contract(split, wide, to, element, experts)
                  : regrouped(b,
                              contract(split, wide, std::string(to).insert(inOutput + 1, "NO"),
                                       element, experts),
                              inOutput, 3, elementCount(groups));
  }
  if (!inputFactor.value)
    return product;

  // The factor that has the contracted letters comes first.
  auto isContracted = [&](char letter) {
    return llvm::is_contained(from, letter) && !llvm::is_contained(to, letter);
  };
  bool isForward = llvm::any_of(inputFactor.letters, isContracted);
  const Lettered &first = isForward ? inputFactor : outputFactor,
                 &second = isForward ? outputFactor : inputFactor;
  std::string between = experts ? "blc" : from;
  if (!experts)
    std::erase_if(between, isContracted);
  between += 'R';
  Value low = b.mul(contract({x, from}, first, between, {}, experts), updateScale);
  return b.add(product, contract({low, between}, second, to, element, experts));
}

Value Matrix::lookUp(Value indices) const {
  std::string rows = rankOf(indices) == 1 ? "l" : "bl";
  auto gather = [&](Value table, const std::string &rest) {
    return b.gather(spell(output + rest, rows, rows + rest), table, indices);
  };
  if (!scales.value)
    return gather(weights.value, "e");
  return regrouped(b, dequantize(gather(weights.value, "eO"), gather(scales.value, "e")),
                   rows.size(), 3, b.sizes.width);
}

} // namespace mw
