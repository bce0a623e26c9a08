#include "compiler/Predict.h"

#include "ir/Phase.h"
#include "ir/Program.h"
#include "ir/Role.h"
#include "ir/State.h"
#include "ir/Types.h"
#include "passes/Tensors.h"
#include "passes/attention/AttentionChoice.h"
#include "passes/attention/MaskDescription.h"
#include "passes/block/Tokens.h"
#include "passes/experts/ExpertForm.h"
#include "passes/memory/Lifetime.h"
#include "passes/propagate/Seeds.h"
#include "runtime/cuda/Reserve.h"
#include "runtime/tensors/NarrowName.h"
#include "support/Spelling.h"

#include <set>

namespace mw {

std::vector<Report::RuleUse> describeRules(func::FuncOp normalised) {
  Mesh mesh = getMesh(normalised);
  Rules rules = getRulesOrDefault(normalised->getParentOfType<ModuleOp>());
  std::vector<std::vector<Report::RuleUse>> uses(rules.size());
  std::set<std::tuple<size_t, size_t, std::string>> listed;
  std::set<std::pair<size_t, std::string>> fired;
  for (const Seed &seed : collectSeeds(normalised)) {
    if (seed.sharding)
      continue;
    for (const RuleOutcome &outcome :
         resolveRules(rules, mesh, seed.axes.strings(), shapeOf(seed.value).vec()).outcomes) {
      std::vector<Report::RuleUse> &ofRule = uses[outcome.rule];
      auto same = llvm::find_if(ofRule, [&](const Report::RuleUse &use) {
        return use.fired == outcome.fired && use.note == outcome.note;
      });
      if (same == ofRule.end())
        same = ofRule.insert(same, {rules[outcome.rule].str(), outcome.fired, outcome.note, {}});
      if (listed.emplace(outcome.rule, same - ofRule.begin(), seed.label).second)
        same->tensors.push_back(seed.label);
      if (outcome.fired)
        fired.emplace(outcome.rule, seed.label);
    }
  }

  std::vector<Report::RuleUse> all;
  for (auto [index, rule, ofRule] : llvm::enumerate(rules, uses)) {
    // A later dimension of the same name only takes what the first has left, if anything.
    auto firedOn = [&](const std::string &tensor) { return fired.contains({index, tensor}); };

    for (Report::RuleUse &use : ofRule)
      if (!use.fired)
        std::erase_if(use.tensors, firedOn);
    std::erase_if(ofRule, [](const Report::RuleUse &use) { return use.tensors.empty(); });
    if (ofRule.empty())
      all.push_back({rule.str(), false, "no tensor has this name", {}});
    llvm::append_range(all, ofRule);
  }
  return all;
}

std::vector<Report::Attention> describeAttention(func::FuncOp sharded) {
  constexpr std::array<const char *, 5> kDimNames{"batch", "kv heads", "query groups", "queries",
                                                  "keys"};
  Mesh mesh = getMesh(sharded);
  std::vector<Report::Attention> all;
  sharded.walk([&](AttentionOp op) {
    std::optional<AttentionChoice> choice = getAttentionChoice(op, mesh);
    if (!choice || phaseOf(op.getOperation()) != Phase::Forward)
      return;
    std::vector<std::string> shardings;
    for (auto [name, splits] : llvm::zip(kDimNames, choice->splits))
      if (!splits.empty())
        shardings.push_back(llvm::formatv("{0} on [{1}]", name, toString(splits, mesh)));
    if (choice->halo)
      shardings.push_back(
          llvm::formatv("a halo of {0} keys", choice->halo->back + choice->halo->ahead));
    if (choice->stripe > 0)
      shardings.push_back(llvm::formatv("stripes of {0}", choice->stripe));
    int64_t keys = localSize(op.getSize(ScoreDim::Key), (*choice)[ScoreDim::Key]);
    int64_t block = choice->form == AttentionForm::Standard ? keys : std::min(choice->block, keys);
    all.push_back({toString(choice->form).str(), block, join(shardings, ", "),
                   formatLocation(op.getLoc()), describeMask(op)});
  });
  return all;
}

std::vector<Report::Block> describeBlocks(func::FuncOp fused) {
  std::vector<Report::Block> all;
  fused.walk([&](ScanOp loop) {
    if (auto tokens = loop->getAttrOfType<IntegerAttr>(kTokenBlockAttr))
      all.push_back({tokens.getInt(), loop.getTripCount(), formatLocation(loop.getLoc())});
  });
  return all;
}

std::vector<Report::Pipeline> describePipelines(func::FuncOp fused) {
  std::vector<Report::Pipeline> all;
  fused.walk([&](StageLoopOp op) {
    if (op.getLoop().over == StageLoop::Over::Ticks)
      all.push_back({op.getLoop().pipeline, formatLocation(op.getLoc())});
  });
  return all;
}

std::vector<Report::Dispatch> describeExperts(func::FuncOp fused) {
  std::vector<Report::Dispatch> all;
  if (auto records = fused->getAttrOfType<ArrayAttr>(kDispatchesAttr))
    for (ArrayAttr record : records.getAsRange<ArrayAttr>())
      all.push_back({cast<StringAttr>(record[0]).str(), cast<IntegerAttr>(record[1]).getInt(),
                     formatLocation(cast<LocationAttr>(record[2]))});
  return all;
}

static std::string describeType(DType dtype, std::span<const int64_t> shape) {
  return std::string(toString(dtype)) + formatShape(shape);
}

/// The result of the op that fills a value's memory. For a stack or a sum, that op is inside the
/// loop.
static Value originOf(Value value) {
  std::optional<DataFlowEdge> carry =
      value.hasOneUse() ? edgeFrom(*value.use_begin()) : std::nullopt;
  if (carry && carry->kind == DataFlowEdge::Kind::Carry)
    value = carry->result;
  for (value = ownerOf(value);; value = ownerOf(value)) {
    if (value.getDefiningOp<DataFlowOpInterface>())
      value = edgeInto(value)->yields.front()->get();
    else if (auto copy = value.getDefiningOp<CopyOp>())
      value = copy.getInput();
    else
      return value;
  }
}

static Report::Buffer describe(const MemoryPlan::Buffer &buffer) {
  std::string place =
      formatLocation(buffer.value ? originOf(buffer.value).getLoc() : buffer.op->getLoc());
  if (!buffer.value)
    return {buffer.bytes, "", "the workspace of the kernel at " + place};
  RankedTensorType type = tensorTypeOf(buffer.value);
  auto start = dyn_cast<StartOp>(buffer.op);
  return {buffer.bytes, describeType(getDType(type), type.getShape()),
          (start ? "from the " + start.getKind().str() + " at " : "made at ") + place};
}

void predictMemory(const Executable &executable, func::FuncOp sharded, const MemoryPlan &memory,
                   int threads, Report &report) {
  constexpr size_t kMostBuffers = 8;
  std::vector<Report::Buffer> &buffers = report.largestBuffers;
  for (auto [index, argument] : llvm::enumerate(executable.arguments)) {
    const TensorSpec &spec = argument.spec;
    Shape tile = Layout{spec.shape, argument.sharding}.localShape();
    buffers.push_back({tileBytes(argument), describeType(spec.dtype, tile), spec.name});
    if (spec.isWeight()) {
      if (index >= sharded.getNumArguments() || !sharded.getArgAttr(index, kBufferAttr))
        report.parameters += elementCount(spec.shape) * weightsInElement(spec.name);
      report.memory.weights += tileBytes(argument);
    }
  }
  for (unsigned index : llvm::seq(sharded.getNumArguments()))
    if (auto state = sharded.getArgAttrOfType<StringAttr>(index, kStateAttr)) {
      const Executable::Argument &argument = executable.arguments[index];
      (state == kCacheState ? report.memory.kvCache : report.memory.optimizer) +=
          tileBytes(argument);
    }
  for (const MemoryPlan::Buffer &buffer : memory.liveAtPeak()) {
    buffers.push_back(describe(buffer));
    if (buffer.value && phaseOf(originOf(buffer.value)) == Phase::Gradient)
      report.memory.gradients += buffer.bytes;
  }
  if (executable.platform.target == "cuda") {
    cuda::Reserve reserve = cuda::Reserve::of(executable);
    for (auto [bytes, what] : {std::pair(reserve.ncclBytes, "an allowance for NCCL's own buffers"),
                               {reserve.stagingBytes, "the staging buffer of collectives"}})
      if (bytes > 0)
        buffers.push_back({bytes, "", what});
  }
  llvm::stable_sort(buffers, [](const auto &a, const auto &b) { return a.bytes > b.bytes; });
  buffers.resize(std::min(buffers.size(), kMostBuffers));

  report.peakBytes =
      peakBytes(executable, threadsPerDevice(threads, executable.mesh.deviceCount()));
  Report::Memory &kinds = report.memory;
  kinds.activations =
      report.peakBytes - kinds.weights - kinds.gradients - kinds.optimizer - kinds.kvCache;
}

} // namespace mw
