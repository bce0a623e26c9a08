// Checkpoints hold a position and a fingerprint, so neither the order nor the hash may ever change.
#include "jobs/data/DataLoader.h"

#include "jobs/corpus/Corpus.h"
#include "support/Error.h"
#include "support/SplitMix.h"

#include "llvm/Support/xxhash.h"

namespace mw {

static int64_t rowSize(const Shape &shape) { return elementCount(std::span(shape).subspan(1)); }

DataLoader::DataLoader(const Model &model, std::vector<TensorSpec> ofBatch,
                       std::optional<uint64_t> shuffleSeed)
    : specs(std::move(ofBatch)), corpus(model.modelOptions().corpus), seed(shuffleSeed) {
  const TensorFile &data = *model.givenInputs();
  for (const TensorSpec &spec : specs) {
    if (const Shape &given = data.at(spec.name).shape; !given.empty())
      count = std::max(count, given.front());
    if (int64_t largest = corpus ? corpus->summary().largestToken : 0;
        corpus && spec.name == "input_ids" && spec.range && largest >= spec.range->high)
      throw InputError(
          llvm::formatv("{0}: the tokenizer gives the token {1}, but the model's are from 0 to {2}",
                        data.path().string(), largest, spec.range->high - 1));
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
  if (corpus)
    count = corpus->summary().rows;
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
  if (corpus) {
    const auto &names = text::Corpus::kColumnNames;
    std::vector<int64_t> values = corpus->read(
        static_cast<text::Corpus::Column>(llvm::find(names, specs[input].name) - names.begin()),
        row);
    return convertElements(DType::I64, reinterpret_cast<const std::byte *>(values.data()),
                           specs[input].dtype, target, std::ssize(values));
  }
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
