#include "jobs/generate/InferenceEngine.h"

#include "frontends/huggingface/Cache.h"
#include "ir/Program.h"
#include "ir/State.h"
#include "runtime/Files.h"
#include "runtime/network/Processes.h"
#include "sharding/Parse.h"

namespace mw {

/// The tokens for each device along sp. A matmul of more rows is no faster.
constexpr int64_t kDefaultPrefillChunk = 2048;

/// Constrains each use of a weight to its logical names, whatever its resident sharding. A stacked
/// weight is then resharded one layer at a time.
static void constrainUses(BlockArgument weight, std::vector<std::string> names) {
  for (OpOperand &use : llvm::make_early_inc_range(weight.getUses())) {
    TensorBuilder b(use.getOwner());
    auto scan = dyn_cast<ScanOp>(use.getOwner());
    if (!scan) {
      use.set(b.constrain(weight, names));
      continue;
    }
    Value slice = scan.getBody()->getArgument(use.getOperandNumber());
    b.setInsertionPoint(&*llvm::find_if(*scan.getBody(), [&](Operation &op) {
      return llvm::is_contained(op.getOperands(), slice);
    }));
    Value constrained = b.constrain(slice, ArrayRef(names).drop_front());
    slice.replaceAllUsesExcept(constrained, constrained.getDefiningOp());
  }
}

/// Gives the weights and the state of `function` the shardings that they have in `resident`, whose
/// arguments are the same, and returns their indices.
static std::vector<size_t> adoptShardings(func::FuncOp function, const Executable &resident) {
  DenseSet<Value> state;
  for (unsigned result : llvm::seq(function.getNumResults()))
    state.insert(getUpdatedArgument(function, result));
  std::vector<size_t> shared;
  for (auto [index, argument, counterpart] :
       llvm::enumerate(function.getArguments(),
                       ArrayRef(resident.arguments).take_front(function.getNumArguments()))) {
    if (!counterpart.spec.isWeight() && !state.contains(argument))
      continue;
    shared.push_back(index);
    function.setArgAttr(
        index, kShardingAttr,
        ShardingAttr::get(function.getContext(), counterpart.sharding, resident.mesh));
    if (counterpart.spec.isWeight())
      constrainUses(argument, function.getArgAttrOfType<AxesAttr>(index, kAxesAttr).strings());
  }
  return shared;
}

InferenceEngine::InferenceEngine(ModelOptions model, int64_t promptLength,
                                 const CompileOptions &options, const PrefillOptions &prefill) {
  const PlacementOptions &placement = options.placement;
  Mesh mesh = placement.mesh ? parseMesh(*placement.mesh, placement.devices) : Mesh();
  int64_t longest =
      prefill.chunk.value_or(kDefaultPrefillChunk * mesh.find("sp").value_or(Axis{}).size);
  prefiller.chunk = ceilDiv(promptLength, ceilDiv(promptLength, longest));

  model.serving = {.chunk = 1, .longestChunk = prefiller.chunk, .slotMultiple = mesh.deviceCount()};
  Model decoding(model);
  Arguments arguments = decoding.bindArguments();
  decoder.compiled = compile(decoding.module(), options);
  const Executable &resident = decoder.compiled.executable;

  model.serving->chunk = prefiller.chunk;
  Model prefilling(model);
  std::vector<size_t> shared = adoptShardings(getEntry(prefilling.module()), resident);
  CompileOptions own = options;
  own.attention = prefill.attention.value_or(options.attention);
  own.placement.rules = prefill.rules ? prefill.rules : placement.rules;
  prefiller.compiled = compile(prefilling.module(), own,
                               resident.arenaBytes * mesh.deviceCount() / Processes::job().size());

  const Executable::Argument &keys = resident.arguments[resident.findArgument(kCachedKeys)];
  slots = keys.spec.shape[kSlotDim];
  slotShards = groupSize(axesOf(keys.sharding.dims[kSlotDim]));

  Instance &owner = decoder.instance.emplace(resident, InstanceOptions{.threads = options.threads});
  for (size_t argument : shared)
    if (arguments.spec(argument).isWeight())
      loadArgument(owner, arguments, argument);
  prefiller.instance.emplace(
      prefiller.compiled.executable,
      InstanceOptions{.threads = options.threads, .lender = &owner, .borrowed = shared});
}

/// Neighbouring tokens go to different devices, so that all read equally much at every step.
int64_t InferenceEngine::slotOf(int64_t position) const {
  int64_t slot = position % slots;
  return slot % slotShards * (slots / slotShards) + slot / slotShards;
}

/// A row's tokens end where the chunk does, and padding comes before them.
void InferenceEngine::execute(LoadedProgram &program, std::span<const RowTokens> rows) {
  const Executable &executable = program.compiled.executable;
  auto give = [&](StringRef name, int64_t padding,
                  function_ref<int64_t(int64_t token, int64_t position)> valueOf) {
    HostTensor tensor = HostTensor::allocate(DType::I64, {std::ssize(rows), program.chunk});
    auto *next = reinterpret_cast<int64_t *>(tensor.data.get());
    for (auto [tokens, position] : rows) {
      next = std::fill_n(next, program.chunk - std::ssize(tokens), padding);
      for (int64_t token : tokens)
        *next++ = valueOf(token, position++);
    }
    program.instance->load(executable.findArgument(name), tensor);
  };
  give("input_ids", 0, [](int64_t token, int64_t) { return token; });
  give("position_ids", -1, [](int64_t, int64_t position) { return position; });
  give(kCacheSlots, -1, [&](int64_t, int64_t position) { return slotOf(position); });
  program.compiled.report.record(executable, program.instance->run());
}

HostTensor InferenceEngine::prefill(std::span<const std::vector<int64_t>> prompts) {
  int64_t longest = 0;
  for (const std::vector<int64_t> &prompt : prompts)
    longest = std::max(longest, std::ssize(prompt));
  for (int64_t left = roundUp(longest, prefiller.chunk); left > 0; left -= prefiller.chunk) {
    std::vector<RowTokens> rows;
    for (std::span<const int64_t> prompt : prompts) {
      int64_t first = std::max<int64_t>(std::ssize(prompt) - left, 0);
      int64_t end = std::max<int64_t>(std::ssize(prompt) - left + prefiller.chunk, 0);
      rows.push_back({prompt.subspan(first, end - first), first});
    }
    execute(prefiller, rows);
  }
  HostTensor logits = prefiller.instance->read(0).as(DType::F32);
  prefiller.instance.reset();
  return logits;
}

HostTensor InferenceEngine::decode(std::span<const RowTokens> rows) {
  execute(decoder, rows);
  return decoder.instance->read(0).as(DType::F32);
}

} // namespace mw
