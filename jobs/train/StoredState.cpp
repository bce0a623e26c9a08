#include "jobs/train/StoredState.h"

#include "runtime/tensors/StoredParts.h"

namespace mw {

using State = TrainingStep::State;

constexpr const char *kMasterPrefix = "master.";

std::vector<StoredState::Part> StoredState::partsOf(State state, const std::string &prefix) const {
  std::vector<Part> parts;
  for (auto [weight, whole] : llvm::enumerate(step.weights())) {
    for (auto [layer, part] : llvm::enumerate(storedParts(whole))) {
      parts.push_back({part.spec, step.numberOf(state, weight), part.first,
                       whole.isStacked() ? std::optional<int64_t>(layer) : std::nullopt});
      parts.back().spec.name.insert(0, prefix);
    }
  }
  return parts;
}

std::vector<StoredState::Part> StoredState::optimizerParts(bool withMasters) const {
  std::vector<Part> parts;
  for (State state : {State::Mean, State::MeanSquare})
    llvm::append_range(parts, partsOf(state, TrainingStep::prefixOf(state)));
  if (withMasters)
    llvm::append_range(parts, partsOf(State::Weight, kMasterPrefix));
  for (Part &part : parts)
    part.spec.dtype = step.masterType();
  return parts;
}

void StoredState::bind(const std::vector<Part> &parts, const ArgumentSources &sources) {
  std::vector<TensorSpec> specs;
  specs.reserve(parts.size());
  for (const Part &part : parts)
    specs.push_back(part.spec);
  pending.emplace_back(parts, Arguments(specs, sources));
}

StoredState::StoredState(const TrainingStep &step, const ModelOptions &model,
                         const CheckpointFolder &folder)
    : step(step) {
  std::vector<Part> parts = partsOf(State::Weight, "");
  std::optional<int64_t> saved = folder.savedStep();
  if (!saved && model.randomWeights) {
    bind(parts, {.seed = model.seed, .randomWeights = true});
    return;
  }
  Checkpoint checkpoint(saved ? folder.weightsFile() : step.folder());
  bind(parts, {.checkpoint = &checkpoint});
  if (saved) {
    Checkpoint optimizer(folder.stateFile(*saved));
    bool hasMasters = optimizer.find(kMasterPrefix + parts.front().spec.name);
    bind(optimizerParts(hasMasters), {.checkpoint = &optimizer});
  }
}

void StoredState::load(Instance &instance) {
  weights = pending.front().first;
  for (auto [file, bound] : llvm::enumerate(pending)) {
    for (auto [index, part] : llvm::enumerate(bound.first)) {
      HostTensor tensor = bound.second.slice(index, 0);
      instance.load(part.number, tensor, part.layer);
      if (file == 0)
        weights[index].spec.dtype = tensor.dtype;
    }
  }
  pending.clear();
}

void StoredState::write(const Instance &instance, ArrayRef<Part> parts, AtomicFile &file,
                        const Metadata &metadata) const {
  std::vector<TensorSpec> specs;
  for (const Part &part : parts)
    specs.push_back(part.spec);
  std::vector<std::byte> masters;
  auto source = [&](size_t index, int64_t first, int64_t count, std::byte *target) {
    const Part &part = parts[index];
    masters.resize(std::max<size_t>(masters.size(), count * byteWidth(step.masterType())));
    instance.read(part.number, part.first + first, count, masters.data());
    convertElements(step.masterType(), masters.data(), part.spec.dtype, target, count);
  };
  writeSafetensors(file, specs, source, metadata);
}

void StoredState::save(const Instance &instance, CheckpointFolder &folder, int64_t number,
                       std::string_view record) const {
  bool rounds = llvm::any_of(weights, [&](const Part &weight) {
    return byteWidth(weight.spec.dtype) < byteWidth(step.masterType());
  });
  auto writer = [&](std::vector<Part> parts) {
    return [&, parts = std::move(parts)](AtomicFile &file, const Metadata &metadata) {
      write(instance, parts, file, metadata);
    };
  };
  folder.save(number, record, writer(optimizerParts(rounds)), writer(weights));
}

} // namespace mw
