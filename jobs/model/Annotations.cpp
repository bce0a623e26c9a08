#include "jobs/model/Annotations.h"

#include "ir/Program.h"
#include "ir/Role.h"
#include "ir/State.h"
#include "ir/Types.h"
#include "jobs/model/Selection.h"
#include "runtime/tensors/WeightName.h"
#include "support/Error.h"
#include "support/Spelling.h"

#include "llvm/Support/FormatVariadic.h"

namespace mw {

std::map<std::string, std::vector<std::string>>
AnnotationOptions::readAxes(const Setting &setting) {
  std::map<std::string, std::vector<std::string>> axes;
  for (const auto &[argument, names] : setting.assignments())
    for (StringRef name : llvm::split(names, ','))
      axes[argument].push_back(name.trim() == "_" ? "" : name.trim().lower());
  return axes;
}

namespace {

bool isAnnotated(ModuleOp module) {
  bool found = false;
  module.walk([&](Operation *op) {
    op->getAttrDictionary().walk([&](AxesAttr) { found = true; },
                                 [&](ShardingAttr) { found = true; });
  });
  return found;
}

class Annotator {
public:
  Annotator(ModuleOp module, const AnnotationOptions &options, const ArgumentHints &hints)
      : module(module), entry(getEntry(module)), b(module), options(options), hints(hints) {}

  void run() {
    rename();
    declareState();
    declareRoles();
    nameAxes();
  }

private:
  Selector arguments() const { return {"an argument", getArgumentSpecs(entry), hints.aliases}; }
  Selector results() const { return {"a result", getResultSpecs(entry)}; }

  void rename() {
    Selector both{"an argument or a result", arguments().specs};
    size_t count = both.specs.size();
    llvm::append_range(both.specs, results().specs);
    std::vector<std::string> aliases = hints.aliases;
    aliases.resize(both.specs.size());
    both.aliases = aliases;
    for (const auto &[old, name] : options.names) {
      if (name.empty() || WeightName(name).stackRank() > 0)
        throw InputError("--name: '" + name + "' cannot be a name");
      for (size_t index : both.select("--name", old)) {
        if (WeightName(both.specs[index].name).stackRank() > 0)
          throw InputError("--name: '" + old + "' is a stack of layers, which keeps its name");
        if (index < count)
          entry.setArgAttr(index, kNameAttr, b.getStringAttr(name));
        else
          entry.setResultAttr(index - count, kNameAttr, b.getStringAttr(name));
      }
    }
    for (const Selector &side : {arguments(), results()})
      for (const std::string &name : llvm::make_second_range(options.names))
        if (std::ranges::count(side.specs, name, &TensorSpec::name) > 1)
          throw InputError("--name: more than one tensor would be called '" + name + "'");
  }

  void declareState() {
    Selector olds = arguments(), news = results();
    for (const auto &[from, to] : options.state) {
      std::vector<size_t> updated = olds.select("--state", from),
                          updates = news.select("--state", to);
      if (updated.size() != updates.size())
        throw InputError(llvm::formatv("--state: '{0}' selects {1} of the arguments, but '{2}' "
                                       "selects {3} of the results",
                                       from, updated.size(), to, updates.size()));
      std::vector<Role> roles = getRoles(entry);
      for (auto [argument, result] : llvm::zip(updated, updates)) {
        const TensorSpec &old = olds.specs[argument], &next = news.specs[result];
        if (old.dtype != next.dtype || old.shape != next.shape)
          throw InputError(llvm::formatv(
              "--state: '{0}' is {1}{2}, so '{3}', which is {4}{5}, cannot update it in place",
              old.name, toString(old.dtype), formatShape(old.shape), next.name,
              toString(next.dtype), formatShape(next.shape)));
        if (roles[argument] == Role::State || getUpdatedArgument(entry, result))
          throw InputError("--state: '" + old.name + "' or '" + next.name + "' is state already");
        entry.setResultAttr(result, kUpdatesAttr,
                            b.getI64IntegerAttr(static_cast<int64_t>(argument)));
        // Whoever exported the program had no say in its buffers.
        entry.setResultAttr(result, kMayCopyAttr, b.getUnitAttr());
      }
    }
  }

  void declareRole(const Selector &all, const std::string &flag, const std::string &selection,
                   Role role) {
    std::vector<Role> roles = getRoles(entry);
    for (size_t index : all.select(flag, selection)) {
      const TensorSpec &spec = all.specs[index];
      if (roles[index] == Role::State)
        throw InputError(flag + ": '" + spec.name + "' is state, which the program itself updates");
      if (role == Role::Trained && !isFloat(spec.dtype))
        throw InputError(flag + ": '" + spec.name + "' holds integers, which have no gradient");
      mw::declareRole(entry.getArgument(index), role);
    }
  }

  /// `--frozen` makes exceptions to `--trained`. Whatever is trained or frozen is a weight.
  void declareRoles() {
    Selector all = arguments();
    auto makeWeightsOf = [&](function_ref<bool(BlockArgument, const TensorSpec &)> selects) {
      for (auto [argument, spec] : llvm::zip(entry.getArguments(), all.specs))
        if (!spec.isWeight() && getDeclaredRole(argument) != Role::Data && selects(argument, spec))
          entry.setArgAttr(argument.getArgNumber(), kWeightAttr,
                           b.getDenseI64ArrayAttr(spec.shape));
    };
    makeWeightsOf([&](BlockArgument, const TensorSpec &spec) {
      return hints.weights && hints.weights->resolve(spec.name);
    });
    if (!options.trained.empty())
      for (auto [argument, role] : llvm::zip(entry.getArguments(), getRoles(entry)))
        if (role == Role::Trained)
          mw::declareRole(argument, Role::Frozen);
    for (const std::string &selection : options.trained)
      declareRole(all, "--trained", selection, Role::Trained);
    for (const std::string &selection : options.frozen)
      declareRole(all, "--frozen", selection, Role::Frozen);
    makeWeightsOf([](BlockArgument argument, const TensorSpec &) {
      return getDeclaredRole(argument).has_value();
    });
  }

  void setAxes(size_t argument, ArrayRef<std::string> axes) {
    entry.setArgAttr(argument, kAxesAttr, AxesAttr::get(b.getContext(), axes));
    entry.removeArgAttr(argument, kShardingAttr);
  }

  void nameAxes() {
    Selector all = arguments();
    bool isBare = !isAnnotated(module);
    if (isBare && (hints.dataIsBatched || !options.axes.empty()))
      entry->setAttr(kInferAxesAttr, b.getUnitAttr());
    for (auto [index, spec, role] : llvm::enumerate(all.specs, getRoles(entry))) {
      if (!isBare || !hints.dataIsBatched || role != Role::Data || spec.shape.empty())
        continue;
      std::vector<std::string> axes(spec.shape.size());
      axes.front() = "batch";
      setAxes(index, axes);
    }
    for (const auto &[selection, axes] : options.axes) {
      for (size_t index : all.select("--axes", selection)) {
        if (const TensorSpec &spec = all.specs[index]; spec.shape.size() != axes.size())
          throw InputError(llvm::formatv("--axes: '{0}' has shape {1}, and so needs {2} names; "
                                         "write _ for a dimension that has none",
                                         spec.name, formatShape(spec.shape), spec.shape.size()));
        setAxes(index, axes);
      }
    }
  }

  ModuleOp module;
  func::FuncOp entry;
  Builder b;
  const AnnotationOptions &options;
  const ArgumentHints &hints;
};

} // namespace

void annotate(ModuleOp module, const AnnotationOptions &options, const ArgumentHints &hints) {
  Annotator(module, options, hints).run();
}

} // namespace mw
