// A compiled program: what every device of a mesh runs, with all its memory laid out.
#pragma once

#include "runtime/tensors/HostTensor.h"
#include "runtime/tensors/TensorSpec.h"
#include "sharding/CollectiveAlgorithm.h"
#include "sharding/PipelineSchedule.h"

#include <algorithm>
#include <variant>

namespace mw {

/// A place in a device's memory, affine in the indices of the loops around its use.
struct Address {
  static constexpr int kArena = -1;

  int argument = kArena; ///< Which argument's tile, or the arena.
  int64_t offset = 0;    ///< In bytes.
  /// Bytes for each index of the enclosing loops, outermost first. Those left out are 0.
  std::vector<int64_t> strides;

  bool operator==(const Address &) const = default;
};

/// A CPU kernel's entry point: does one task, and returns the floating-point operations it took.
/// `buffers` need only be aligned to their elements. The two workspaces are aligned to
/// `kBufferAlignment` and start with any contents: `shared` lasts through one launch's stages, and
/// `local` belongs to the calling thread for this call.
using KernelFunction = int64_t (*)(void *const *buffers, void *shared, void *local, int64_t task);

constexpr int64_t kBufferAlignment = 64;

/// C = op(A) op(B) + addend + bias, for a batch of column-major matrices, as cuBLAS takes it.
struct Gemm {
  static constexpr int kWorkspace = -1;

  struct Matrix {
    /// Which of the launch's buffers, or its workspace, and how many bytes into it.
    int buffer = kWorkspace;
    int64_t offset = 0;
    bool transposed = false;
    /// In elements.
    int64_t leading = 1, batchStride = 0;
  };

  int64_t m, n, k, batches;
  DType operands, result;
  bool allowsTf32 = false;
  Matrix a, b, c;
  /// These hold the result's type. The addend may be C itself, and the bias is one column, which is
  /// added to each.
  std::optional<Matrix> addend, bias;

  bool hasEpilogue() const { return addend || bias; }
};

/// A tensor of 16-bit elements as TMA reads it, in boxes with the 128-byte swizzle. Dimensions are
/// innermost first, and the first is contiguous.
struct TensorMap {
  static constexpr size_t kRank = 5;

  /// As in a `Gemm::Matrix`.
  int buffer = Gemm::kWorkspace;
  int64_t offset = 0;
  Shape sizes, box;
  /// In bytes, from the second dimension on.
  Shape strides;
};

struct Kernel {
  /// Tasks of a stage may run in any order and at once, after all those of the stage before.
  struct Stage {
    std::string symbol;
    int64_t tasks = 1;

    // On a GPU, a task is a block. Only attention counts its flops as it runs.
    int64_t threads = 0, sharedMemoryBytes = 0, flops = 0;
    /// Takes the place of the symbol.
    std::optional<Gemm> gemm;
    /// They are the last arguments.
    std::vector<TensorMap> tensorMaps;
  };

  /// Stages of the code for sm_90a, which on that GPU take the others' place if their probe passes.
  struct Hopper {
    std::vector<Stage> stages;
    /// It has no buffers. It runs a small problem both ways, and adds the number of results that
    /// differ to the first word of its workspace.
    std::vector<Stage> probe;
    int64_t probeBytes = 0;
  };

  std::vector<Stage> stages;
  int64_t sharedBytes = 0;
  int64_t localBytes = 0;
  std::optional<Hopper> hopper;

  /// Those that run on the architecture that the kernel was compiled for.
  const std::vector<Stage> &usualStages() const { return hopper ? hopper->stages : stages; }
};

/// A collective of the schedule, with the reason for it.
struct Transfer {
  Collective collective;
  DType dtype = DType::F32;
  std::string location, cause;

  /// Only GPUs heed these two. Transfers that use the library on one set of axes may form a group,
  /// which is launched as one when the last of them starts.
  CollectiveAlgorithm algorithm = CollectiveAlgorithm::PointToPoint;
  bool groupsWithNext = false;

  /// "the all-gather over tp at model.mlir:12:8".
  std::string describe(const Mesh &mesh) const;
};

struct Step;
using Schedule = std::vector<Step>;

namespace step {

struct Launch {
  size_t kernel;
  std::vector<Address> buffers;
  Address shared;
  std::string location;
};

/// Begins a transfer and returns at once. Until its `Wait`, the source must not be written and the
/// target not touched. The two never overlap.
struct Start {
  size_t transfer;
  Address source, target;
};

struct Wait {
  size_t transfer;
};

struct Copy {
  Address source, target;
  int64_t bytes;
};

/// Stores the device's number as an int64_t.
struct StoreDeviceId {
  Address target;
};

/// Runs `body` for the indices 0 to `tripCount` - 1, or in reverse.
struct Loop {
  int64_t tripCount;
  bool reverse;
  Schedule body;
};

/// Runs `body` for the indices that a pipeline gives this device's stage, which is its place along
/// `axis`. Only the body of the loop over ticks may have transfers along that axis.
struct StageLoop {
  mw::StageLoop loop;
  Axis axis;
  Schedule body;
};

/// Runs `body` for as long as the byte at `condition` is not 0. It is the same on every device of a
/// stage. To the addresses in the body, this is a loop whose index stays 0.
struct While {
  Address condition;
  Schedule body;
  /// Predictions count its body once, or if it is rare, not at all.
  bool isRare = false;
};

/// Runs `thenBody` if the byte at `condition` is not 0, and `elseBody` if it is. The byte is the
/// same on every device, unless the bodies hold no transfer and no `While`. A branch is not a loop:
/// the addresses in its bodies have no stride for it.
struct Branch {
  Address condition;
  Schedule thenBody, elseBody;
};

} // namespace step

struct Step : std::variant<step::Launch, step::Start, step::Wait, step::Copy, step::StoreDeviceId,
                           step::Loop, step::StageLoop, step::While, step::Branch> {
  using variant::variant;
};

/// What can run an executable's code.
struct Platform {
  /// As `--target` and `--arch` spell them.
  std::string target = "cpu", arch;
  /// For a CPU: its family, and the extensions that the code may use.
  std::vector<std::string> features;
};

struct Executable {
  /// Each argument's tile has memory of its own, which a run writes only if a result is there.
  struct Argument {
    TensorSpec spec;
    Sharding sharding;
    /// The value of a constant of the program, which an instance loads by itself.
    std::optional<HostTensor> constant;
  };
  /// A result's tile is at `address` after a run. It is never partial.
  struct Result {
    TensorSpec spec;
    Sharding sharding;
    Address address;
  };

  Mesh mesh;
  std::vector<Argument> arguments;
  std::vector<Result> results;
  int64_t arenaBytes = 0;

  std::vector<Kernel> kernels;
  std::vector<Transfer> transfers;
  Schedule schedule;

  /// Defines the kernels' symbols: an ELF shared library, a `cuda::Image`, or for XLA the whole
  /// program as text. Empty until code is generated.
  std::string library;
  Platform platform;
  /// Further tensors that a file of inputs may hold, whose values the program has built in.
  std::vector<std::string> absorbedInputs;
  /// The outputs that are not results, since they have no elements.
  std::vector<TensorSpec> emptyOutputs;

  /// The arguments that are not constants. They come first.
  std::vector<TensorSpec> givenArguments() const;

  /// The number of the argument of this name, which is there.
  size_t findArgument(std::string_view name) const;
};

/// The schedules directly within a step: a loop's body, or the two of a branch.
std::vector<const Schedule *> bodiesOf(const Step &step);
/// How often predictions take each of those to run.
double expectedRuns(const Step &step, PipelineEnd end);

/// Whether `schedule` has a step of one of these kinds, at any depth.
template <typename... Kinds>
bool hasStep(const Schedule &schedule) {
  return std::ranges::any_of(schedule, [](const Step &each) {
    return (std::holds_alternative<Kinds>(each) || ...) ||
           std::ranges::any_of(bodiesOf(each),
                               [](const Schedule *body) { return hasStep<Kinds...>(*body); });
  });
}

/// The bytes of one device's tile of `argument`.
int64_t tileBytes(const Executable::Argument &argument);

/// The largest local workspace of any kernel.
int64_t workspaceBytes(const Executable &executable);

/// All that a device with this many threads allocates: its arguments' tiles, its arena, for
/// each thread the largest local workspace, and on a GPU its `cuda::Reserve`.
int64_t peakBytes(const Executable &executable, int threadsPerDevice);

} // namespace mw
