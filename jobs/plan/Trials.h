// Lowers a program under many choices, each once, on all cores.
#pragma once

#include "compiler/Compile.h"
#include "jobs/model/ImportedProgram.h"
#include "runtime/ThreadPool.h"
#include "sharding/Rules.h"

#include <mutex>

namespace mw {

/// What a plan decides, as the flags spell it.
struct Choices {
  /// Of `Trials::axes`.
  Shape mesh;
  std::optional<std::string> rules;
  std::string attention, remat;
  std::optional<int64_t> tokenBlock;
  int64_t accumulate = 1;

  auto operator<=>(const Choices &) const = default;
};

struct Trial {
  Choices choices;
  /// Nothing if the choices do not suit the program, and then `obstacle` says why.
  std::optional<Report> report;
  std::string obstacle;
};

class Trials {
public:
  /// Throws an InputError if the program cannot be imported.
  Trials(ProgramOptions program, CompileOptions options);

  /// Major first: the user's, or the program's if it has names of its own, or else the usual ones.
  const std::vector<std::string> &axes() const { return axisNames; }
  const ProgramOptions &program() const { return source; }
  /// As the user gave them.
  const CompileOptions &options() const { return base; }
  CompileOptions optionsOf(const Choices &choices) const;
  Rules rulesOf(const Choices &choices) const;

  /// Calls `work` for each, with a number that stands for its thread.
  void forEach(ArrayRef<Choices> list, function_ref<void(const Choices &, int thread)> work);
  const Trial &lower(const Choices &choices, int thread = 0);
  /// With what a page draws, and the advice.
  Report explain(const Choices &choices);

  const std::map<Choices, Trial> &all() const { return done; }

private:
  ModuleOp moduleOf(const Choices &choices, int thread);

  ProgramOptions source;
  CompileOptions base;
  std::vector<std::string> axisNames;
  Rules ownRules;
  /// A context serves one thread, so each imports for itself, once for each count of micro-batches.
  std::vector<std::map<int64_t, ImportedProgram>> imported;
  ThreadPool pool;
  std::mutex mutex;
  std::map<Choices, Trial> done;
};

} // namespace mw
