// Prints the CUDA C++ of one kernel op, and notes how its stages are to be launched.
#pragma once

#include "codegen/Target.h"
#include "codegen/cuda/Expressions.h"
#include "codegen/cuda/GpuSubtarget.h"
#include "ir/Types.h"

namespace mw::cuda {

/// The expression for the position along each dimension of a domain.
using IndexExprs = SmallVector<std::string>;

/// The threads of a block, but in attention.
constexpr int64_t kThreads = 256;

/// Elements in memory, as the points of a domain reach them.
struct DeviceView {
  std::string pointer;
  Type element;
  Shape strides;
  int64_t offset = 0;
  /// Of the pointer, in bytes.
  int64_t alignment = 16;
  /// Which of the launch's buffers the pointer is, or how many bytes it lies into the workspace.
  int buffer = Gemm::kWorkspace;
  int64_t workspaceOffset = 0;

  /// A tensor's address is aligned, or it is a slice of an aligned stack of tensors of its size.
  static DeviceView of(std::string pointer, Value tensor, ArrayRef<int64_t> strides,
                       int64_t offset) {
    return {std::move(pointer), elementOf(tensor), strides.vec(), offset,
            std::gcd<int64_t>(bytesOf(tensor), 16)};
  }

  /// Whether `count` neighbours along the last dimension, from any multiple of it, are one `Pack`.
  bool holdsPacks(int64_t count) const;
  /// "16 + 64 * i0 + i2".
  std::string offsetAt(ArrayRef<std::string> indices) const;
  std::string at(ArrayRef<std::string> indices) const {
    return pointer + "[" + offsetAt(indices) + "]";
  }
};

class Printer {
public:
  Printer(const NamedKernel &kernel, const GpuSubtarget &subtarget);
  /// For stages that have only a workspace.
  Printer(std::string name, const GpuSubtarget &subtarget)
      : subtarget(subtarget), name(std::move(name)) {}

  const GpuSubtarget &subtarget;
  std::string name, text;
  KernelPlan plan;
  /// Whether an index into some tensor needs 64 bits.
  bool isWide = false;

  template <typename... Arguments>
  void line(const char *format, const Arguments &...arguments) {
    text += std::string(2 * depth, ' ') + llvm::formatv(format, arguments...).str() + "\n";
  }
  template <typename... Arguments>
  void open(const char *format, const Arguments &...arguments) {
    line(format, arguments...);
    text.insert(text.size() - 1, " {");
    ++depth;
  }
  void close(StringRef after = "");

  /// Opens the function of a stage, whose symbol is the kernel's name and then `stage.symbol`. Its
  /// parameters are the op's buffers, then `workspace`, the device's count of `flops`, and then
  /// `map0`, `map1` and so on.
  void openStage(Kernel::Stage stage);
  /// The same, for one thread for each of `count` things. It declares `thread`.
  void openThreads(StringRef suffix, int64_t count, int64_t flops = 0);
  /// Opens a stage in which each later `openThreads` gets a range of the blocks.
  void openSharedStage();

  /// The buffers, as in a list of parameters: "const f32 *in0".
  ArrayRef<std::string> declarations() const { return parameters; }

  /// The names of these buffers, with commas between.
  std::string list(ValueRange buffers) const;

  /// The type that counts points, and the signed one of their positions.
  StringRef countType() const { return isWide ? "u64" : "u32"; }
  /// Declares the positions of point number `count` among these dimensions of a domain.
  void declareIndices(StringRef count, ArrayRef<int64_t> domain, size_t begin, size_t end);
  static IndexExprs indicesOf(ArrayRef<int64_t> domain);

  std::string nameOf(Value value) const { return names.at(value); }
  void bind(Value value, const std::string &expression) { names[value] = expression; }
  DeviceView view(Value tensor, ArrayRef<int64_t> strides, int64_t offset = 0) const;
  DeviceView view(Value tensor, AccessAttr access) const {
    return view(tensor, access.getStrides(), access.getOffset());
  }
  /// A dense array in the workspace, at its present end.
  DeviceView addArray(Type element, ArrayRef<int64_t> shape);

  /// Prints what these values of a region depend on, and gives their names. `loaded` has
  /// expressions for some of its loads.
  SmallVector<std::string>
  print(ValueRange values, ArrayRef<std::string> indices,
        const DenseMap<Value, std::string> &loaded = DenseMap<Value, std::string>());
  static ValueRange yieldsOf(Region &region) {
    return region.front().getTerminator()->getOperands();
  }

private:
  std::string valueOf(Operation *op, ArrayRef<std::string> indices);

  size_t depth = 0, scalars = 0;
  bool isShared = false;
  SmallVector<std::string> parameters;
  DenseMap<Value, std::string> names;
  DenseMap<Value, int> bufferNumbers;
};

} // namespace mw::cuda
