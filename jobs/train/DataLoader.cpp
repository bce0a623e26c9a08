// Checkpoints hold a position and a fingerprint, so neither the order nor the hash may ever change.
#include "jobs/train/DataLoader.h"

#include "support/SplitMix.h"

#include "support/Error.h"
#include "llvm/Support/xxhash.h"

namespace mw {

static int64_t rowSize(const Shape &shape) { return elementCount(std::span(shape).subspan(1)); }

DataLoader::DataLoader(const TrainingStep &step, std::optional<uint64_t> shuffleSeed)
    : seed(shuffleSeed) {
  const TensorFile &data = *step.model().givenInputs();
  for (const LossSignature::Argument &input : step.loss().data) {
    specs.emplace_back(input.spec).shape.front() = step.batch();
    if (const Shape &given = data.at(input.spec.name).shape; !given.empty())
      count = std::max(count, given.front());
  }
  if (count == 0)
    throw InputError(data.path().string() + ": holds no rows");
  std::vector<TensorSpec> whole = specs;
  for (TensorSpec &spec : whole) {
    // One row of positions is broadcast to all rows.
    spec.shape.front() = 1;
    if (spec.name != "position_ids" || data.at(spec.name).shape != spec.shape)
      spec.shape.front() = count;
  }
  Arguments checked(whole, {.inputs = &data});
  for (size_t input = 0; input < checked.size(); ++input)
    tensors.push_back(checked.slice(input, 0));
}

int64_t DataLoader::rowAt(int64_t position) {
  if (!seed)
    return position % count;
  if (epoch != position / count) {
    epoch = position / count;
    order.resize(count);
    std::iota(order.begin(), order.end(), 0);
    uint64_t key = splitMix(*seed, ~static_cast<uint64_t>(epoch));
    for (int64_t last = count - 1; last > 0; --last)
      std::swap(order[last], order[splitMix(key, last) % (last + 1)]);
  }
  return order[position % count];
}

void DataLoader::copyRow(size_t input, int64_t row, std::byte *target) const {
  const HostTensor &all = tensors[input];
  int64_t length = rowSize(all.shape);
  convertElements(all.dtype, all.data.get() + row % all.shape[0] * length * byteWidth(all.dtype),
                  specs[input].dtype, target, length);
}

std::vector<HostTensor> DataLoader::batchAt(int64_t position) {
  std::vector<HostTensor> batch;
  for (const TensorSpec &spec : specs)
    batch.push_back(HostTensor::allocate(spec.dtype, spec.shape));
  int64_t size = batch.front().shape.front();
  for (int64_t index = 0; index < size; ++index) {
    int64_t row = rowAt(position + index);
    for (auto [input, tensor] : llvm::enumerate(batch))
      copyRow(input, row, tensor.data.get() + index * (tensor.bytes() / size));
  }
  return batch;
}

std::string DataLoader::fingerprint() const {

  uint64_t hash = 0;
  for (auto [input, spec] : llvm::enumerate(specs)) {
    hash = splitMix(hash, llvm::xxh3_64bits(spec.name));
    std::vector<uint8_t> bytes(rowSize(spec.shape) * byteWidth(spec.dtype));
    for (int64_t row = 0; row < count; ++row) {
      copyRow(input, row, reinterpret_cast<std::byte *>(bytes.data()));
      hash = splitMix(hash, llvm::xxh3_64bits(bytes));
    }
  }
  const TensorSpec &first = specs.front();
  return llvm::formatv(
      "{0} rows{1}, hash {2:x-16}", count,
      first.name == "input_ids" ? " of " + std::to_string(rowSize(first.shape)) + " tokens" : "",
      hash);
}

} // namespace mw
