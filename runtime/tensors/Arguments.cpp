// Finds each argument's tensors, and checks them against what the program expects.
#include "runtime/tensors/Arguments.h"

#include "runtime/tensors/AdapterFiles.h"
#include "runtime/tensors/NarrowWeights.h"
#include "runtime/tensors/RandomTensors.h"
#include "runtime/tensors/StoredParts.h"
#include "support/Error.h"
#include "support/Spelling.h"

#include <algorithm>
#include <array>

namespace mw {

namespace {

/// Holds any value of any integer type.
using WideInteger = __int128_t;

/// The integers from `least` to `most`, and perhaps one more.
struct AllowedValues {
  WideInteger least, most;
  std::optional<int64_t> except;

  static AllowedValues of(DType dtype) {
    WideInteger count = dtype == DType::Bool ? 2 : WideInteger{1} << (8 * byteWidth(dtype));
    WideInteger least = dtype == DType::Bool || isUnsigned(dtype) ? 0 : -count / 2;
    return {least, least + count - 1};
  }

  /// Those that both the spec's type and its range allow.
  static AllowedValues of(const TensorSpec &spec) {
    AllowedValues all = of(spec.sourceType());
    if (!spec.range)
      return all;
    return {std::max<WideInteger>(spec.range->low, all.least),
            std::min<WideInteger>(spec.range->high - 1, all.most), spec.range->except};
  }

  bool contains(WideInteger value) const {
    return (value >= least && value <= most) || value == except;
  }
};

} // namespace

static std::string spellInteger(WideInteger value) {
  return value < 0 ? std::to_string(static_cast<int64_t>(value))
                   : std::to_string(static_cast<uint64_t>(value));
}

static void checkValues(const std::string &subject, const StoredTensor &stored,
                        const AllowedValues &allowed) {
  // Bools are seen as bytes, since a kernel may rely on each being 0 or 1.
  DType dtype = stored.dtype == DType::Bool ? DType::U8 : stored.dtype;
  if (AllowedValues possible = AllowedValues::of(dtype);
      possible.least >= allowed.least && possible.most <= allowed.most)
    return;
  HostTensor tensor = stored.read();
  std::array<int64_t, 4096> batch;
  for (int64_t first = 0, size = tensor.size(); first < size; first += std::ssize(batch)) {
    int64_t count = std::min(size - first, std::ssize(batch));
    convertElements(dtype, tensor.data.get() + first * byteWidth(dtype), DType::I64,
                    reinterpret_cast<std::byte *>(batch.data()), count);
    for (int64_t index = 0; index < count; ++index) {
      WideInteger value = batch[index];
      if (dtype == DType::U64)
        value = static_cast<uint64_t>(value);
      if (!allowed.contains(value))
        throw InputError(subject + " holds " + spellInteger(value) + " at " +
                         formatShape(coordinatesOf(first + index, tensor.shape)) +
                         ", but its values must be from " + spellInteger(allowed.least) + " to " +
                         spellInteger(allowed.most) +
                         (allowed.except ? ", or " + std::to_string(*allowed.except) : ""));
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
                     ", but the model expects " + std::string(toString(spec.sourceType())) +
                     "; save it as " + (isFloat(spec.dtype) ? "floats" : "integers"));
  if (!isFloat(spec.dtype))
    checkValues(subject, tensor, AllowedValues::of(spec));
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

static StoredTensor bindWeight(const TensorSpec &slice, const ArgumentSources &sources) {
  if (sources.randomWeights)
    return drawn(slice, sources.seed, drawWeight);
  if (!sources.checkpoint)
    throw InputError("the model needs the weight '" + slice.name +
                     "', and there is no checkpoint; pass --weights FOLDER, or --random-weights");
  const StoredTensor *tensor = sources.checkpoint->find(slice.name);
  // An adapter may leave out some layers, and a new one has no file.
  if (!tensor && peft::isFactor(slice.name) &&
      (sources.checkpoint->hasAdapter() || sources.startsAdapter))
    return drawn({slice.name, DType::F32, slice.shape}, sources.seed, drawAdapterFactor);
  if (!tensor && peft::isFactor(slice.name))
    throw InputError(
        "the program has a LoRA adapter; name the folder of its weights with --adapter");
  if (!tensor)
    throw InputError(sources.checkpoint->path().string() + ": the checkpoint has no weight '" +
                     slice.name + "'; check that it belongs to this model and its configuration");
  return checked(*tensor, slice, sources.checkpoint->path());
}

static StoredTensor bindPart(const StoredPart &part, const ArgumentSources &sources,
                             NarrowWeights &narrow) {
  TensorSpec spec{part.tensor, part.spec.dtype, *part.spec.storedShape,
                  {},          part.spec.range, part.spec.unsignedType};
  std::optional<NarrowName> name = NarrowName::parse(spec.name);
  bool isDerived = name && (sources.randomWeights ||
                            (sources.checkpoint && !sources.checkpoint->resolve(spec.name)));
  StoredTensor whole = isDerived ? narrow.bind(*name, spec) : bindWeight(spec, sources);
  return {whole.dtype, part.spec.shape, [whole, shape = part.spec.shape, offset = part.offset] {
            HostTensor all = whole.read();
            return HostTensor{
                all.dtype, shape, {all.data, all.data.get() + offset * byteWidth(all.dtype)}};
          }};
}

static std::vector<StoredTensor> bindSlices(const TensorSpec &spec, const ArgumentSources &sources,
                                            NarrowWeights &narrow) {
  if (!spec.storedShape)
    return {bindInput(spec, sources)};
  std::vector<StoredTensor> slices;
  for (const StoredPart &part : storedParts(spec))
    slices.push_back(bindPart(part, sources, narrow));
  return slices;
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
  NarrowWeights narrow(sources.randomWeights ? nullptr : sources.checkpoint, sources.seed,
                       [&](const TensorSpec &matrix) { return bindWeight(matrix, sources); });
  for (const TensorSpec &spec : this->specs)
    bound.push_back(bindSlices(spec, sources, narrow));
}

HostTensor Arguments::whole(size_t argument) const {
  const TensorSpec &expected = specs[argument];
  if (slices(argument) == 1)
    return {expected.dtype, expected.shape, slice(argument, 0).as(expected.dtype).data};
  HostTensor stack = HostTensor::allocate(expected.dtype, expected.shape);
  for (int64_t index = 0; index < slices(argument); ++index) {
    HostTensor layer = slice(argument, index);
    convertElements(layer.dtype, layer.data.get(), stack.dtype,
                    stack.data.get() + index * layer.size() * byteWidth(stack.dtype), layer.size());
  }
  return stack;
}

} // namespace mw
