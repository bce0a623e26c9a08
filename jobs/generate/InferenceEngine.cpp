#include "jobs/generate/InferenceEngine.h"

#include "ir/Program.h"
#include "ir/TensorBuilder.h"
#include "runtime/Files.h"
#include "runtime/network/Processes.h"

namespace mw {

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
    BlockArgument slice = scan.getBody()->getArgument(use.getOperandNumber());
    if (llvm::all_of(slice.getUsers(), llvm::IsaPred<ScanOp>)) {
      constrainUses(slice, {names.begin() + 1, names.end()});
      continue;
    }
    b.setInsertionPoint(&*llvm::find_if(*scan.getBody(), [&](Operation &op) {
      return llvm::is_contained(op.getOperands(), slice);
    }));
    Value constrained = b.constrain(slice, ArrayRef(names).drop_front());
    slice.replaceAllUsesExcept(constrained, constrained.getDefiningOp());
  }
}

/// Gives the weights and the state of `step` the shardings that they have in `owner`, whose
/// arguments are the same.
static void adoptShardings(const DecodeStep &step, const Executable &owner) {
  func::FuncOp function = getEntry(step.model.module());
  for (size_t number : step.resident) {
    const Executable::Argument &counterpart = owner.arguments[number];
    function.setArgAttr(number, kShardingAttr,
                        ShardingAttr::get(function.getContext(), counterpart.sharding, owner.mesh));
    if (auto axes = function.getArgAttrOfType<AxesAttr>(number, kAxesAttr);
        axes && counterpart.spec.isWeight())
      constrainUses(function.getArgument(number), axes.strings());
  }
}

InferenceEngine::InferenceEngine(const DecodeStep &decode, const DecodeStep *prefill,
                                 const CompileOptions &options,
                                 const PrefillOptions &prefillOptions)
    : decoder{decode}, prefillRecurs(prefillOptions.recurs) {
  Arguments arguments = decode.model.bindArguments();
  Compilation compiled = compile(decode.model.module(), options);
  const Executable &owner = decoder.executable = std::move(compiled.executable);
  ofPrefill = ofDecode = std::move(compiled.report);
  ofPrefill.compileSeconds = 0;

  if (prefill) {
    adoptShardings(*prefill, owner);
    CompileOptions own = options;
    own.attention = prefillOptions.attention.value_or(options.attention);
    own.placement.rules = prefillOptions.rules ? prefillOptions.rules : options.placement.rules;
    compiled = compile(prefill->model.module(), own,
                       owner.arenaBytes * owner.mesh.deviceCount() / Processes::job().size());
    prefiller.emplace(*prefill, std::move(compiled.executable));
    ofPrefill = std::move(compiled.report);
  }

  Instance &lender = decoder.instance.emplace(owner, InstanceOptions{.threads = options.threads});
  for (size_t argument : decode.resident)
    if (arguments.spec(argument).isWeight())
      loadArgument(lender, arguments, argument);
  if (prefiller)
    prefiller->instance.emplace(prefiller->executable,
                                InstanceOptions{.threads = options.threads,
                                                .lender = &lender,
                                                .borrowed = decode.resident});
}

/// Neighbouring tokens go to different devices, so that all read equally much at every step.
int64_t InferenceEngine::slotOf(const DecodeStep::Slots &slots, int64_t position) const {
  const Executable::Argument &state = decoder.executable.arguments[slots.state];
  int64_t count = state.spec.shape[slots.dim], slot = position % count;
  int64_t shards = groupSize(axesOf(state.sharding.dims[slots.dim]));
  return count % shards == 0 ? slot % shards * (count / shards) + slot / shards : slot;
}

/// A row's tokens end where the chunk does, and padding comes before them. A step that takes no
/// padding gets token 0 at position 0 for a row that has ended, whose state no longer matters.
void InferenceEngine::feed(std::span<TokenSequence> rows) {
  int64_t longest = 0;
  for (const TokenSequence &row : rows)
    longest = std::max(longest, row.pending());
  isPrefilling |= prefillRecurs && longest > 1;
  auto &[step, executable, instance] = current();
  int64_t later = roundUp(longest, step.chunk) - step.chunk;
  auto countFor = [&](const TokenSequence &row) {
    return std::clamp<int64_t>(row.pending() - (step.takesPadding ? later : 0), 0, step.chunk);
  };

  auto give = [&](size_t argument, int64_t padding,
                  function_ref<int64_t(int64_t token, int64_t position)> valueOf) {
    HostTensor tensor = HostTensor::allocate(DType::I64, {step.batch, step.chunk});
    auto *values = reinterpret_cast<int64_t *>(tensor.data.get());
    std::fill_n(values, tensor.size(), step.takesPadding ? padding : 0);
    for (auto [index, row] : llvm::enumerate(rows)) {
      int64_t count = countFor(row), *next = values + (index + 1) * step.chunk - count;
      for (int64_t position : llvm::seq(row.fed, row.fed + count))
        *next++ = valueOf(row.tokens[position], position);
    }
    instance->load(argument, tensor);
  };
  give(step.tokens, 0, [](int64_t token, int64_t) { return token; });
  if (step.positions)
    give(*step.positions, -1, [](int64_t, int64_t position) { return position; });
  for (const DecodeStep::Slots &slots : step.slots)
    give(slots.input, -1, [&](int64_t, int64_t position) { return slotOf(slots, position); });

  (isPrefilling ? ofPrefill : ofDecode).record(executable, instance->run());
  for (TokenSequence &row : rows)
    row.fed += countFor(row);
}

HostTensor InferenceEngine::logits() {
  const auto &[step, executable, instance] = current();
  HostTensor all = instance->read(step.logits).as(DType::F32), last = all;
  if (all.shape.size() == 3) {
    last = HostTensor::allocate(DType::F32, {step.batch, all.shape.back()});
    int64_t rowBytes = last.bytes() / step.batch;
    for (int64_t row = 0; row < step.batch; ++row)
      std::copy_n(all.data.get() + ((row + 1) * step.chunk - 1) * rowBytes, rowBytes,
                  last.data.get() + row * rowBytes);
  }
  if (!prefillRecurs)
    prefiller.reset();
  isPrefilling = false;
  return last;
}

} // namespace mw
