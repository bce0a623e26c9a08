// Finds each argument's tensors, and holds them against what the program expects.
#include "runtime/tensors/Arguments.h"

#include "runtime/tensors/RandomTensors.h"
#include "support/Error.h"
#include "support/Spelling.h"

#include <algorithm>
#include <array>

namespace mw {

using Range = TensorSpec::Range;

/// The values that both the spec and its type allow. Nothing if that is all of them.
static std::optional<Range> allowedValues(const TensorSpec &spec) {
  if (isFloat(spec.dtype))
    return std::nullopt;
  if (spec.dtype == DType::I64)
    return spec.range;
  int64_t count = spec.dtype == DType::Bool ? 2 : int64_t{1} << (8 * byteWidth(spec.dtype));
  int64_t low = spec.dtype == DType::Bool || spec.dtype == DType::U8 ? 0 : -count / 2;
  Range range = spec.range.value_or(Range{low, low + count});
  return Range{std::max(range.low, low), std::min(range.high, low + count), range.except};
}

static Shape coordinatesOf(int64_t index, const Shape &shape) {
  Shape coordinates = rowMajorStrides(shape);
  for (size_t dim = 0; dim < shape.size(); ++dim)
    coordinates[dim] = index / coordinates[dim] % shape[dim];
  return coordinates;
}

static void checkValues(const std::string &subject, const HostTensor &tensor, const Range &range) {
  // Bools are seen as bytes, since a kernel may rely on each being 0 or 1.
  DType dtype = tensor.dtype == DType::Bool ? DType::U8 : tensor.dtype;
  std::array<int64_t, 4096> batch;
  for (int64_t first = 0, size = tensor.size(); first < size; first += std::ssize(batch)) {
    int64_t count = std::min(size - first, std::ssize(batch));
    convertElements(dtype, tensor.data.get() + first * byteWidth(dtype), DType::I64,
                    reinterpret_cast<std::byte *>(batch.data()), count);
    for (int64_t index = 0; index < count; ++index) {
      int64_t value = batch[index];
      if ((value >= range.low && value < range.high) || value == range.except)
        continue;
      throw InputError(subject + " holds " + std::to_string(value) + " at " +
                       formatShape(coordinatesOf(first + index, tensor.shape)) +
                       ", but its values must be from " + std::to_string(range.low) + " to " +
                       std::to_string(range.high - 1) +
                       (range.except ? ", or " + std::to_string(*range.except) : ""));
    }
  }
}

/// `tensor`, once it is known to be what `spec` asks for.
static StoredTensor checked(const StoredTensor &tensor, const TensorSpec &spec,
                            const std::filesystem::path &source) {
  std::string subject = source.string() + ": '" + spec.name + "'";
  if (tensor.shape != spec.shape)
    throw InputError(subject + " has shape " + formatShape(tensor.shape) +
                     ", but the model expects " + formatShape(spec.shape));
  if (isFloat(tensor.dtype) != isFloat(spec.dtype))
    throw InputError(subject + " holds " + std::string(toString(tensor.dtype)) +
                     ", but the model expects " + std::string(toString(spec.dtype)) +
                     "; save it as " + (isFloat(spec.dtype) ? "floats" : "integers"));
  if (std::optional<Range> range = allowedValues(spec))
    checkValues(subject, tensor.read(), *range);
  return tensor;
}

static StoredTensor drawn(const TensorSpec &spec, uint64_t seed,
                          HostTensor (*draw)(const TensorSpec &, uint64_t)) {
  return {spec.dtype, spec.shape, [=] { return draw(spec, seed); }};
}

static StoredTensor bindInput(const TensorSpec &spec, const ArgumentSources &sources) {
  if (!sources.inputs)
    return drawn(spec, sources.seed, drawInput);
  return checked(sources.inputs->at(spec.name), spec, sources.inputs->path());
}

static StoredTensor bindWeight(const TensorSpec &piece, const ArgumentSources &sources) {
  if (sources.randomWeights)
    return drawn(piece, sources.seed, drawWeight);
  if (!sources.checkpoint)
    throw InputError("the model needs the weight '" + piece.name +
                     "', and there is no checkpoint; pass --weights FOLDER, or --random-weights");
  const StoredTensor *tensor = sources.checkpoint->find(piece.name);
  if (!tensor)
    throw InputError(sources.checkpoint->path().string() + ": the checkpoint has no weight '" +
                     piece.name + "'; check that it belongs to this model and its configuration");
  return checked(*tensor, piece, sources.checkpoint->path());
}

static std::vector<StoredTensor> bindPieces(const TensorSpec &spec,
                                            const ArgumentSources &sources) {
  if (!spec.storedShape)
    return {bindInput(spec, sources)};
  TensorSpec piece{spec.name, spec.dtype, *spec.storedShape, spec.storedShape, spec.range};
  if (!spec.isStacked())
    return {bindWeight(piece, sources)};
  std::vector<StoredTensor> pieces;
  for (int64_t layer = 0; layer < spec.shape.front(); ++layer) {
    piece.name = std::string(spec.name).replace(spec.name.find("{}"), 2, std::to_string(layer));
    pieces.push_back(bindWeight(piece, sources));
  }
  return pieces;
}

static void checkAllExpected(const TensorFile &inputs, const std::vector<TensorSpec> &specs,
                             std::vector<std::string> expected) {
  for (const TensorSpec &spec : specs)
    if (!spec.isWeight())
      expected.push_back(spec.name);
  for (const std::string &name : inputs.names())
    if (std::ranges::find(expected, name) == expected.end())
      throw InputError(inputs.path().string() + ": '" + name + "' is not an input of the model" +
                       suggestion(name, expected));
}

Arguments::Arguments(std::vector<TensorSpec> specs, const ArgumentSources &sources)
    : specs(std::move(specs)) {
  if (sources.inputs)
    checkAllExpected(*sources.inputs, this->specs, sources.absorbedInputs);
  for (const TensorSpec &spec : this->specs)
    bound.push_back(bindPieces(spec, sources));
}

HostTensor Arguments::whole(size_t argument) const {
  const TensorSpec &expected = specs[argument];
  if (pieces(argument) == 1)
    return {expected.dtype, expected.shape, piece(argument, 0).as(expected.dtype).data};
  HostTensor stack = HostTensor::allocate(expected.dtype, expected.shape);
  for (int64_t index = 0; index < pieces(argument); ++index) {
    HostTensor layer = piece(argument, index);
    convertElements(layer.dtype, layer.data.get(), stack.dtype,
                    stack.data.get() + index * layer.size() * byteWidth(stack.dtype), layer.size());
  }
  return stack;
}

} // namespace mw
