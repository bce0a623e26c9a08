#include "runtime/tensors/NarrowWeights.h"

#include "runtime/tensors/Quantize.h"
#include "runtime/tensors/RandomTensors.h"
#include "support/Error.h"

#include <algorithm>
#include <cmath>

namespace mw {

static std::span<uint8_t> bytesIn(const HostTensor &tensor) {
  return {reinterpret_cast<uint8_t *>(tensor.data.get()), static_cast<size_t>(tensor.bytes())};
}

/// The weights that these stand for are about as large as those that `drawWeight` gives.
static HostTensor drawNarrow(const NarrowName &name, const TensorSpec &spec, int64_t columns,
                             uint64_t seed) {
  bool isFp8 = name.format == NarrowFormat::Fp8;
  double scale = (isFp8 ? 2 : 0.4) / std::sqrt(static_cast<double>(columns));
  if (name.isScales)
    return HostTensor::of(
        spec.dtype, spec.shape,
        std::vector(elementCount(spec.shape), isFp8 ? scale : 127 + std::round(std::log2(scale))));
  HostTensor codes = drawInput({spec.name, DType::I8, spec.shape, {}, {{-128, 128}}}, seed);
  for (uint8_t &code : bytesIn(codes))
    code &= isFp8 ? 0xBF : 0xFF;
  return codes;
}

StoredTensor NarrowWeights::bind(const NarrowName &name, const TensorSpec &spec) {
  Shape wide = spec.shape;
  if (wide.size() < 2 || (!name.isScales && wide.back() * name.codesInByte() % name.group != 0))
    throw InputError("the weight '" + spec.name + "' has a name that does not fit its shape");
  wide.back() *= name.isScales ? name.group : name.codesInByte();
  if (name.format == NarrowFormat::Int8 || name.format == NarrowFormat::Int4)
    return quantized(name, spec, wide);
  if (!checkpoint)
    return {spec.dtype, spec.shape,
            [name, spec, wide, seed = seed] { return drawNarrow(name, spec, wide.back(), seed); }};
  return name.format == NarrowFormat::Fp8 ? fromFp8(name, spec, wide) : fromMxfp4(name, spec, wide);
}

static Shape swapLastTwo(Shape shape) {
  std::swap(shape.back(), shape[shape.size() - 2]);
  return shape;
}

static HostTensor transposeMatrices(const HostTensor &given) {
  HostTensor from = given.as(DType::F32),
             to = HostTensor::allocate(DType::F32, swapLastTwo(given.shape));
  int64_t rows = to.shape.back(), columns = from.shape.back();
  const auto *source = reinterpret_cast<const float *>(from.data.get());
  auto *target = reinterpret_cast<float *>(to.data.get());
  for (int64_t start = 0; start < from.size(); start += rows * columns)
    for (int64_t column = 0; column < columns; ++column)
      for (int64_t row = 0; row < rows; ++row)
        *target++ = source[start + row * columns + column];
  return to;
}

StoredTensor NarrowWeights::quantized(const NarrowName &name, const TensorSpec &spec,
                                      const Shape &wide) {
  auto &chosen =
      chosenScales.try_emplace(name.matrix, std::make_shared<std::optional<HostTensor>>())
          .first->second;
  auto load = [name, chosen,
               matrix = findWide(
                   {name.matrix, DType::F32, name.isTransposed ? swapLastTwo(wide) : wide})] {
    int bits = 8 / static_cast<int>(name.codesInByte());
    if (name.isScales && *chosen)
      return (*chosen)->data;
    HostTensor weights = name.isTransposed ? transposeMatrices(matrix.read()) : matrix.read();
    if (!*chosen)
      *chosen = chooseScales(weights, name.group, bits);
    if (!*chosen)
      throw InputError("the weight '" + name.matrix + "' is not finite, so it cannot be quantized");
    return name.isScales ? (*chosen)->data : quantize(weights, **chosen, bits).data;
  };
  return StoredTensor::lazy(name.isScales ? DType::BF16 : DType::I8, spec.shape, load);
}

StoredTensor NarrowWeights::source(const std::string &name, const Shape &shape, const char *kind,
                                   bool (*isOfKind)(const StoredTensor &)) const {
  std::optional<std::string> stored = checkpoint->resolve(name);
  std::string subject = checkpoint->path().string() + ": ";
  if (!stored)
    throw InputError(subject + "the checkpoint has no weight '" + name +
                     "'; check that it belongs to this model and its configuration");
  const StoredTensor &tensor = checkpoint->all().at(*stored);
  if (!isOfKind(tensor))
    throw InputError(subject + "'" + name + "' must hold " + kind);
  if (tensor.shape != shape)
    throw InputError(subject + "'" + name + "' has shape " + formatShape(tensor.shape) +
                     ", but the model expects " + formatShape(shape));
  return tensor;
}

/// Each row gets the scales of its blocks, so that rows can be sharded anywhere.
StoredTensor NarrowWeights::fromFp8(const NarrowName &name, const TensorSpec &spec,
                                    const Shape &wide) const {
  if (!name.isScales) {
    StoredTensor codes = source(name.matrix, wide, "F8_E4M3",
                                [](const StoredTensor &each) { return each.isFloat8; });
    return StoredTensor::lazy(DType::I8, wide, [codes, matrix = name.matrix] {
      HostTensor read = codes.read();
      if (std::ranges::any_of(bytesIn(read), [](uint8_t code) { return (code & 0x7F) == 0x7F; }))
        throw InputError("the weight '" + matrix + "' holds NaN");
      return read.data;
    });
  }
  Shape blocks = wide;
  int64_t rows = wide[wide.size() - 2],
          down = blocks[wide.size() - 2] = ceilDiv(rows, name.blockRows);
  int64_t across = blocks.back() = ceilDiv(wide.back(), name.blockColumns);
  StoredTensor scales =
      source(name.sources().back(), blocks, "floats",
             [](const StoredTensor &each) { return each.obstacle.empty() && isFloat(each.dtype); });
  return StoredTensor::lazy(DType::F32, spec.shape, [=, shape = spec.shape] {
    std::vector<double> ofBlocks = scales.read().toDoubles(), ofGroups;
    for (int64_t row = 0; row < elementCount(shape) / shape.back(); ++row)
      for (int64_t group = 0; group < shape.back(); ++group)
        ofGroups.push_back(ofBlocks[(row / rows * down + row % rows / name.blockRows) * across +
                                    group * name.group / name.blockColumns]);
    return HostTensor::of(DType::F32, shape, ofGroups).data;
  });
}

/// The checkpoint has neighbouring codes in one byte, and `mw.dequantize` the two halves of a
/// group.
StoredTensor NarrowWeights::fromMxfp4(const NarrowName &name, const TensorSpec &spec,
                                      const Shape &wide) const {
  Shape shape = wide;
  shape.back() /= name.group;
  size_t half = name.group / 2;
  if (!name.isScales)
    shape.push_back(name.group / 2);
  StoredTensor stored =
      source(name.sources()[name.isScales ? 1 : 0], shape, "U8", [](const StoredTensor &each) {
        return each.obstacle.empty() && each.dtype == DType::U8;
      });
  return StoredTensor::lazy(DType::I8, spec.shape, [=] {
    HostTensor read = stored.read();
    std::span<uint8_t> pairs = bytesIn(read);
    if (name.isScales && std::ranges::count(pairs, 0xFF) > 0)
      throw InputError("the scales of '" + name.matrix + "' hold NaN");
    if (name.isScales)
      return read.data;
    HostTensor halves = HostTensor::allocate(DType::I8, shape);
    std::span<uint8_t> target = bytesIn(halves);
    for (size_t start = 0; start < pairs.size(); start += half) {
      auto code = [&](size_t index) { return pairs[start + index / 2] >> 4 * (index % 2) & 0xF; };
      for (size_t index = 0; index < half; ++index)
        target[start + index] = code(index) | code(half + index) << 4;
    }
    return halves.data;
  });
}

} // namespace mw
