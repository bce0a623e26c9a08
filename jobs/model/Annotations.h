// Says, on the user's behalf, what a program's arguments are. An exported program cannot say it.
#pragma once

#include "ir/Ops.h"
#include "runtime/tensors/Checkpoint.h"
#include "support/Request.h"

namespace mw {

/// `Selector` says what a selection is.
struct AnnotationOptions {
  /// New names, by the old names of arguments and results. The other members use the new ones.
  std::map<std::string, std::string> names;
  /// Selections of arguments.
  std::vector<std::string> trained, frozen;
  /// From a selection of arguments to that of the results that update them, in the same order.
  std::map<std::string, std::string> state;
  /// Logical names for the dimensions of arguments, by selections.
  std::map<std::string, std::vector<std::string>> axes;

  void declare(auto option) {
    option(
        names,
        Flag{"name", "OLD=NEW", "Rename an argument or a result: arg3=input_ids. May be repeated"},
        &Setting::assignments);
    option(trained,
           Flag{"trained", "ARGS", "The only weights to train: 'params*', or arg0..arg7,arg9"},
           &Setting::texts);
    option(frozen, Flag{"frozen", "ARGS", "Weights that get no gradient"}, &Setting::texts);
    option(state,
           Flag{"state", "ARGS=RESULTS", "Arguments that these results update. May be repeated"},
           &Setting::assignments);
    option(axes,
           Flag{"axes", "ARG=NAMES",
                "An argument's logical axes: arg0=batch,length,_. May be repeated"},
           readAxes);
  }

  static std::map<std::string, std::vector<std::string>> readAxes(const Setting &setting);
};

/// What is known of the arguments from outside the program.
struct ArgumentHints {
  /// What the framework called each, such as "params['dense']['kernel']". Selections match these
  /// too. May be empty.
  std::vector<std::string> aliases;
  /// The arguments that it holds are weights. May be null.
  const Checkpoint *weights = nullptr;
  /// Whether all data has the batch as its first dimension, as in training.
  bool dataIsBatched = false;
};

/// Sets the attributes of the entry function's arguments and results. Throws an InputError.
void annotate(ModuleOp module, const AnnotationOptions &options, const ArgumentHints &hints);

} // namespace mw
