// Gives a language model the text of some files as its inputs.
#pragma once

#include "compiler/Options.h"
#include "jobs/model/Model.h"

namespace mw {

struct TextDataOptions {
  std::vector<std::string> files;
  bool truncates = false;

  void declare(auto option) {
    option(files,
           Flag{"data", "FILE",
                "Text, JSON or Parquet with documents or conversations, in place of --inputs. May "
                "be repeated"},
           &Setting::texts);
    option(truncates, Flag{"truncate", nullptr, "Cut off a conversation that is longer than a row"},
           &Setting::isOn);
  }
};

/// `model` with the files' rows in place of any other inputs. They are tokenized once, and then
/// found in the cache. Throws an InputError or a RunError.
ModelOptions withText(ModelOptions model, const TextDataOptions &data,
                      const CompileOptions &options,
                      const std::function<void(const std::string &)> &note);

} // namespace mw
