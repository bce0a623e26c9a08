// Lowers a program under many choices, each only once, and remembers the reports.
#pragma once

#include "compiler/Options.h"
#include "compiler/report/Report.h"
#include "runtime/ThreadPool.h"
#include "sharding/Rules.h"

#include <mutex>

namespace mw {

/// What a search decides. The optional members mean what they do in `CompileOptions`.
struct Choices {
  /// The sizes of `Trials::meshAxes`.
  Shape mesh;
  std::optional<std::string> rules;
  std::optional<AttentionForm> attention;
  std::optional<Recomputation> remat;
  std::optional<int64_t> tokenBlock;
  std::optional<int64_t> interleave;
  int64_t microBatches = 1;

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
  /// Gives the program with so many micro-batches, in a context that only this thread uses.
  using ProgramSource = std::function<ModuleOp(int64_t microBatches, int thread)>;

  /// Without `meshAxes`, the mesh stays as `options` have it.
  Trials(ProgramSource source, int threads, CompileOptions options,
         std::vector<std::string> meshAxes = {});

  /// Major first.
  const std::vector<std::string> &meshAxes() const { return axes; }
  /// As the user gave them.
  const CompileOptions &options() const { return given; }
  CompileOptions optionsOf(const Choices &choices) const;
  /// 1 for an axis that the search does not have.
  int64_t sizeOf(const Shape &mesh, StringRef axis) const;

  /// Calls `work` for each index, in parallel, with the number of its thread.
  void forEach(int64_t count, function_ref<void(int64_t index, int thread)> work) {
    pool.runAndRethrow(count, work);
  }

  const Trial &lower(const Choices &choices, int thread = 0);
  /// Records a trial that the caller has lowered already.
  const Trial &add(Trial trial);

  const std::map<Choices, Trial> &all() const { return done; }

private:
  ProgramSource source;
  CompileOptions given;
  std::vector<std::string> axes;
  ThreadPool pool;
  std::mutex mutex;
  std::map<Choices, Trial> done;
};

/// Major first. The axes that send the most are minor, so that they stay within a host.
inline const std::vector<std::string> kUsualMeshAxes{"dp", kStageAxis, "fsdp", kExpertMeshAxis,
                                                     "sp", "tp"};

inline bool isUsualMeshAxis(const std::string &name) {
  return llvm::is_contained(kUsualMeshAxes, name);
}

} // namespace mw
