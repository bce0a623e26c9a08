// Sets up the compiler's search for one size of a model, over meshes and rules too, on all cores.
#pragma once

#include "compiler/search/Search.h"
#include "jobs/model/ImportedProgram.h"
#include "jobs/report/Ranking.h"

namespace mw {

class PlanSearch {
public:
  /// Throws an InputError if the program cannot be imported.
  PlanSearch(ProgramOptions program, const CompileOptions &options, bool mayAccumulate);

  /// See `search`. It starts from the usual meshes, and from `start`.
  std::vector<const Trial *> rank(int64_t budget, const std::optional<Choices> &start,
                                  size_t count);

  const Trial &lower(const Choices &choices) { return trials.lower(choices); }
  int64_t programsTried() const { return std::ssize(trials.all()); }

  /// With `inFull`, its report also has the illustrations and the advice.
  Ranking::Candidate describe(const Trial &trial, bool inFull);

private:
  ModuleOp moduleFor(int64_t microBatches, int thread);
  int64_t givenMicroBatches() const { return program.step ? program.step->accumulate : 1; }
  SearchSpace spaceOf(const CompileOptions &options, bool mayAccumulate);
  std::vector<std::string> meshAxes(const PlacementOptions &placement);
  std::vector<Shape> usualMeshes();

  ProgramOptions program;
  /// A context serves one thread, so each imports for itself, once for each count of micro-batches.
  std::vector<std::map<int64_t, ImportedProgram>> imported;
  SearchSpace space;
  Trials trials;
};

} // namespace mw
