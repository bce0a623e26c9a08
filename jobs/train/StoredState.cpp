#include "jobs/train/StoredState.h"

#include "runtime/tensors/AdapterFiles.h"
#include "runtime/tensors/StoredParts.h"

namespace mw {

using State = TrainingStep::State;

constexpr const char *kMasterPrefix = "master.";

StoredState::Bound::Bound(std::vector<Part> given, const ArgumentSources &sources)
    : parts(std::move(given)), tensors(
                                   [&] {
                                     auto specs = llvm::map_range(parts, std::mem_fn(&Part::spec));
                                     return std::vector<TensorSpec>(specs.begin(), specs.end());
                                   }(),
                                   sources) {}

void StoredState::Bound::load(Instance &instance) const {
  for (auto [index, part] : llvm::enumerate(parts))
    instance.load(part.number, tensors.slice(index, 0), part.layer);
}

std::vector<StoredState::Part> StoredState::partsOf(const TensorSpec &whole, size_t number,
                                                    DType held) {
  std::vector<Part> parts;
  std::vector<StoredPart> stored = storedParts(whole);
  for (auto [layer, part] : llvm::enumerate(stored)) {
    part.spec.storedShape = whole.storedShape.value_or(whole.shape);
    parts.push_back({part.spec, number, held, part.first,
                     stored.size() > 1 ? std::optional<int64_t>(layer) : std::nullopt});
  }
  return parts;
}

std::vector<StoredState::Part> StoredState::partsOf(State state, const std::string &prefix) const {
  std::vector<Part> parts;
  for (auto [index, weight] : llvm::enumerate(step.loss().trained))
    llvm::append_range(parts, partsOf(weight.spec, step.numberOf(state, index),
                                      TrainingStep::masterType(weight.spec)));
  for (Part &part : parts)
    part.spec.name.insert(0, prefix);
  return parts;
}

std::vector<StoredState::Part> StoredState::optimizerParts(bool withMasters) const {
  std::vector<Part> parts;
  for (State state : {State::Mean, State::MeanSquare})
    llvm::append_range(parts, partsOf(state, TrainingStep::prefixOf(state)));
  if (withMasters)
    llvm::append_range(parts, partsOf(State::Weight, kMasterPrefix));
  for (Part &part : parts)
    part.spec.dtype = part.held;
  return parts;
}

void StoredState::bindWeights(const ArgumentSources &sources, bool resumes) {
  const Bound &trained = pending.emplace_back(partsOf(State::Weight, ""), sources);
  for (auto [index, part] : llvm::enumerate(trained.parts))
    changing.emplace_back(part).spec.dtype = trained.tensors.stored(index, 0).dtype;

  // A buffer that is not a weight starts as zeros.
  for (auto [index, buffer] : llvm::enumerate(step.loss().buffers)) {
    std::vector<Part> parts = partsOf(buffer.spec, step.numberOfBuffer(index), buffer.spec.dtype);
    llvm::append_range(changing, parts);
    if (resumes || buffer.spec.isWeight())
      pending.emplace_back(parts, sources);
  }

  std::vector<Part> parts;
  for (auto [index, weight] : llvm::enumerate(step.loss().frozen))
    llvm::append_range(parts, partsOf(weight.spec, step.numberOfFrozen(index), weight.spec.dtype));
  frozen.emplace(parts, sources);
  if (step.model().modelOptions().hasAdapter())
    return;
  for (auto [index, part] : llvm::enumerate(parts)) {
    Copy &copy = unchanged.emplace_back(part.spec, frozen->tensors.stored(index, 0));
    copy.spec.dtype = copy.tensor.dtype;
  }

  if (!sources.checkpoint)
    return;
  const StoredTensors &all = sources.checkpoint->all();
  for (const std::string &name : step.model().leftOverWeights())
    if (auto found = all.find(name); found != all.end() && found->second.obstacle.empty())
      unchanged.push_back({{name, found->second.dtype, found->second.shape}, found->second});
}

StoredState::StoredState(const TrainingStep &step, const CheckpointFolder &folder) : step(step) {
  const ModelOptions &options = step.model().modelOptions();
  std::optional<int64_t> saved = folder.savedStep();
  std::optional<Checkpoint> weights;
  if (options.hasAdapter() && options.randomWeights)
    throw InputError("an adapter is of no use without its model's weights, so it is not trained "
                     "under --random-weights");
  if (saved && !options.hasAdapter())
    weights.emplace(folder.weightsFile());
  else if (options.weights && !options.randomWeights)
    weights = openCheckpoint(*options.weights);
  if (options.hasAdapter() && (saved || options.adapter))
    weights->addAdapter(saved ? folder.path() : *options.adapter);
  bindWeights({.checkpoint = weights ? &*weights : nullptr,
               .seed = options.seed,
               .randomWeights = options.randomWeights && !saved,
               .startsAdapter = options.startsAdapter},
              saved.has_value());
  if (saved) {
    Checkpoint optimizer(folder.stateFile(*saved));
    bool hasMasters =
        optimizer.find(kMasterPrefix + storedParts(changing.front().spec).front().tensor);
    pending.emplace_back(optimizerParts(hasMasters), ArgumentSources{.checkpoint = &optimizer});
  }
}

void StoredState::load(Instance &instance) {
  for (const Bound &each : std::exchange(pending, {}))
    each.load(instance);
  loadFrozen(instance);
}

void StoredState::loadFrozen(Instance &instance) const { frozen->load(instance); }

void StoredState::write(const Instance &instance, ArrayRef<Part> parts, ArrayRef<Copy> copies,
                        AtomicFile &file, const Metadata &metadata) const {
  std::vector<TensorSpec> specs;
  for (const Part &part : parts)
    specs.push_back(part.spec);
  for (const Copy &copy : copies)
    specs.push_back(copy.spec);

  std::vector<std::byte> held;
  HostTensor copy;
  auto source = [&](size_t index, int64_t first, int64_t count, std::byte *target) {
    if (index >= parts.size()) {
      if (first == 0)
        copy = copies[index - parts.size()].tensor.read();
      int64_t width = byteWidth(copy.dtype);
      std::copy_n(copy.data.get() + first * width, count * width, target);
      return;
    }
    const Part &part = parts[index];
    held.resize(std::max<size_t>(held.size(), count * byteWidth(part.held)));
    instance.read(part.number, part.first + first, count, held.data());
    convertElements(part.held, held.data(), part.spec.dtype, target, count);
  };
  writeAsStored(file, specs, source, metadata);
}

void StoredState::save(const Instance &instance, CheckpointFolder &folder, int64_t number,
                       std::string_view record) const {
  bool rounds = llvm::any_of(
      changing, [](const Part &part) { return byteWidth(part.spec.dtype) < byteWidth(part.held); });
  folder.save(
      number, record,
      [&](AtomicFile &file, const Metadata &metadata) {
        write(instance, optimizerParts(rounds), {}, file, metadata);
      },
      [&](AtomicFile &file, const Metadata &metadata) {
        std::vector<Part> parts = changing;
        if (step.model().modelOptions().hasAdapter())
          for (Part &part : parts)
            part.spec.name.insert(0, peft::kPrefix);
        write(instance, parts, unchanged, file, metadata);
      });
}

} // namespace mw
