#include "jobs/check/CheckModel.h"

#include "frontends/huggingface/Shrink.h"
#include "ir/Program.h"
#include "passes/attention/AttentionChoice.h"
#include "support/Error.h"
#include "support/Paths.h"
#include "support/Quantity.h"
#include "support/StatusLine.h"

namespace mw {

/// The most shards that the mesh and the rules can give each logical axis of `program`.
static std::map<std::string, int64_t> countShards(ModuleOp program,
                                                  const PlacementOptions &placement) {
  OwningOpRef<ModuleOp> placed = program.clone();
  place(*placed, placement);
  Mesh mesh = getMesh(*placed);
  std::map<std::string, int64_t> shards;
  for (const Rule &rule : getRules(*placed).value_or(Rules{})) {
    int64_t parts = 1;
    for (const std::string &name : rule.axes)
      parts *= mesh.sizeOf(name);
    shards[rule.name] = std::max(shards[rule.name], parts);
  }
  return shards;
}

static void requireShrinkable(const ModelOptions &model) {
  if (isRegularFile(model.model))
    throw InputError("--shrink needs a Hugging Face model, whose sizes are in its config; " +
                     model.model + " has its shapes written in");
  if (model.inputs || model.tensors)
    throw InputError("--shrink draws its own inputs; give the real sizes with --batch and --length "
                     "in place of --inputs");
}

/// Options that give a shrunk model what the compiler chooses for the `real` one, which is not what
/// it would choose at the small size.
static CompileOptions followChoices(ModuleOp real, CompileOptions options) {
  Report report = plan(real, options).report;
  requireWithinBudget(report, options);
  options.memory.reset();
  options.attention = parseAttentionForm(report.attention.front().form);
  options.block = std::min(report.attention.front().block, kShrunkBlock);
  return options;
}

/// Why `program` cannot run here with these options, or "".
static std::string findObstacle(ModuleOp program, const CompileOptions &options) {
  try {
    auto [executable, report] = plan(program, options);
    requireWithinBudget(report, options);
    if (report.peakBytes > freeBytesPerDevice(executable))
      return "it needs " + formatBytes(report.peakBytes) + " for each device, which is not free";
    return "";
  } catch (const std::runtime_error &error) {
    return StringRef(error.what()).split('\n').first.str();
  }
}

static std::vector<ModelCheck::Form> listForms(ModuleOp program, CompileOptions options,
                                               bool allForms) {
  if (!allForms)
    return {{options.attention ? toString(*options.attention).str() : "auto"}};
  // What is wrong whatever the form is an error.
  options.attention.reset();
  Report report = plan(program, options).report;
  if (report.attention.empty())
    throw InputError("--attention all: the program has no attention");
  requireWithinBudget(report, options);

  std::vector<ModelCheck::Form> forms;
  for (StringRef form : kAttentionForms) {
    options.attention = parseAttentionForm(form);
    forms.push_back({form.str(), findObstacle(program, options)});
  }
  if (llvm::none_of(forms, [](const ModelCheck::Form &form) { return form.obstacle.empty(); }))
    throw RunError("no form of attention can run; as blockwise, " + forms[1].obstacle);
  return forms;
}

static Compiler compilerFor(const ModelCheck::Form &form, CompileOptions options) {
  options.attention = parseAttentionForm(form.name);
  return [options](ModuleOp program, int64_t reservedBytes) mutable {
    Compilation compiled = compile(program, options, reservedBytes);
    options.memory.reset(); // The budget is not for the runs that look for a fault.
    return compiled;
  };
}

/// Puts the results that only `forward` has before those of `gradient`.
static void addForward(CheckResult forward, CheckResult &gradient) {
  std::erase_if(forward.results, [&](const Comparison &result) {
    return std::ranges::count(gradient.results, result.name, &Comparison::name) > 0;
  });
  if (!forward.passed())
    gradient.culprit = forward.culprit;
  if (!forward.passed() || !gradient.otherChoices)
    gradient.otherChoices = forward.otherChoices;
  gradient.results.insert(gradient.results.begin(), forward.results.begin(), forward.results.end());
}

/// Returns whether the program's first result is a language model's loss.
static bool checkProgram(const ModelOptions &asked, const CompileOptions &compiler,
                         const ModelCheckOptions &options, std::vector<ModelCheck::Form> &forms) {
  Model model(asked);
  Arguments arguments = model.bindArguments();
  Checker checker(model.module(), arguments, options.check);
  if (forms.empty())
    forms = listForms(model.module(), compiler, options.allForms);
  for (ModelCheck::Form &form : forms) {
    if (!form.obstacle.empty())
      continue;
    Checked checked = checker.check(compilerFor(form, compiler));
    if (form.checked)
      addForward(checked.result, form.checked->result);
    else
      form.checked = checked;
  }
  return getResultSpecs(getEntry(model.module())).front().name == "loss";
}

ModelCheck checkModel(ModelOptions model, CompileOptions compiler, ModelCheckOptions options) {
  StatusLine status("checking against the reference");
  Shrinking shrinking;
  if (options.shrink) {
    requireShrinkable(model);
    shrinking.shards = countShards(Model(model).module(), compiler.placement);
    model.batch = model.batch.value_or(std::max<int64_t>(shrinking.shards["batch"], 1));
    compiler = followChoices(Model(model).module(), compiler);
    model.shrinking = &shrinking;
    model.randomWeights = true;
  }

  ModelCheck all;
  options.check.baseline = model.gradients;
  options.check.target = compiler.target;
  options.check.threads = compiler.threads;
  // The gradient program is checked as `run` compiles it, in which the logits need never exist.
  if (checkProgram(model, compiler, options, all.forms) && model.gradients) {
    model.gradients = model.lossOnly = false;
    compiler.memory.reset();
    checkProgram(model, compiler, options, all.forms);
  }
  for (const auto &[name, real, checked] : shrinking.sizes)
    all.shrunk.push_back({name, real, checked});
  return all;
}

} // namespace mw
