// What a block builds with. It gives a block its weights and its state, so that the block need not
// know where it stands in the model, or in how many loops over layers.
#pragma once

#include "frontends/nn/Dropout.h"
#include "frontends/nn/FunctionBuilder.h"
#include "frontends/nn/ModelSizes.h"
#include "frontends/nn/Tokens.h"
#include "frontends/nn/WeightForms.h"

#include "llvm/Support/SaveAndRestore.h"

namespace mw {

class Checkpoint;
class ModelBuilder;

/// Builds a part of a model, from one activation to the next. Each is [batch, length, ...].
using ModelBlock = std::function<Value(ModelBuilder &, Value)>;

class ModelBuilder : public FunctionBuilder {
public:
  /// The layers `first`, `first + stride`, and so on.
  struct LayerRange {
    int64_t first, count, stride;
  };
  using Scope = llvm::SaveAndRestore<std::string>;

  ModelBuilder(ModuleOp module, const ModelSizes &sizes, DType dtype);

  /// Enters a module of the current one, for as long as the result lives. The ops that follow are
  /// located there until another is entered.
  [[nodiscard]] Scope enter(StringRef name);
  /// Locates the ops that follow in the current module again.
  void locateHere() { locate(path); }

  /// The path of something in the current module.
  std::string pathOf(StringRef name) const;

  /// A buffer is not trained. Nor is an ordinary weight, if the model has an adapter.
  enum class Use : uint8_t { Weight, Buffer, Adapter };
  /// The current layer's slice of a weight, whose name is a whole path. Asking twice gives the same
  /// value.
  Value parameter(const TensorSpec &spec, ArrayRef<std::string> axes, Use use = Use::Weight);
  /// The same for a weight of the current module, in the model's type.
  Value weight(StringRef name, const Shape &shape, const Shape &storedShape,
               ArrayRef<std::string> axes);
  /// `stored` spells each dimension in the checkpoint as a product of the value's, in letters.
  Value weight(StringRef name, ArrayRef<StringRef> stored);
  /// The same for a small weight, without logical axes. It is sharded only as its uses are.
  Value unnamedWeight(StringRef name, StringRef letters);

  /// Such a weight that is not trained, and is held in at least f32.
  Value buffer(StringRef name, StringRef letters);
  /// Whether the checkpoint has the current module's weight of this name.
  bool isStored(StringRef name) const;

  /// What the adapter, if there is one, adds to the matrix of this path.
  std::optional<LowRank> updateOf(std::string matrix, MatrixKind kind) const;
  /// While the builder `merges`: keeps the current layer's value of a weight of a plain checkpoint.
  void recordMerged(const TensorSpec &spec, Value value);
  /// Makes those results. This comes last.
  void addMerged();

  /// Adds state that starts as zeros, with a slice of the given shape for each layer.
  BlockArgument addState(TensorSpec spec, std::vector<std::string> axes);
  /// The current layer's slice of a value from outside all loops.
  Value sliceForLayer(Value stack);
  /// Gives the current layer's slice of `state` its new value.
  void update(BlockArgument state, Value next);
  /// Makes the new values of all state results. This comes last.
  void addUpdates();

  /// Keeps a vector of the current layer.
  void record(StringRef key, Value vector);
  /// After the last layer: all that were kept under `key`, as the rows of a matrix. Null if none
  /// were.
  Value recorded(StringRef key);

  /// Builds `body` once, as a loop over `layers`. In a nested loop, the ranges add up.
  Value repeat(LayerRange layers, Value x, function_ref<Value(Value)> body);
  /// The current layer as a weight's name spells it, such as "{}" or "{6i+j}".
  std::string layerIndex() const;
  /// The same as an i64 scalar.
  Value layerNumber();
  /// Builds before the loops over layers.
  void outsideLayers(function_ref<void()> build);
  /// What `build` gave, outside the loops over layers, when it was first asked for under `key`.
  SmallVector<Value> once(const void *key, function_ref<SmallVector<Value>()> build);

  /// Repeats `value` along the leading dimensions of `shape`.
  Value spread(Value value, ArrayRef<int64_t> shape);
  /// To the type of weights and activations, from that of the arithmetic between matmuls.
  Value narrow(Value value) { return convert(value, getElementType(dtype, getContext())); }
  Type wideType() const { return getAccumulatorType(getElementType(dtype, getContext())); }
  /// Constrains a value as the residual stream is.
  Value onStream(Value x) { return constrain(x, {"batch", "length", "embed"}); }

  const ModelSizes sizes;
  const DType dtype;
  Tokens tokens;
  /// Within a layer, that layer's.
  Dropout dropout;
  /// Null if there is none.
  const Checkpoint *checkpoint = nullptr;
  /// Whether routers record how they spread the tokens.
  bool recordsRouting = false;
  Narrowing narrowing;
  /// Null if there is none.
  Adapter *adapter = nullptr;
  /// A module's name in the checkpoint, and in transformers, by which adapters go.
  std::map<std::string, std::string> renamedModules;
  /// Whether matrices that are narrow or adapted record their plain values.
  bool merges = false;

private:
  /// Values that leave the loops over layers as stacks: the new values of state, and records.
  struct LayerOutput {
    Value value;
    BlockArgument state;
    std::string key;
  };
  struct LayerLoop {
    LayerRange layers;
    ScanOp scan;
    /// Those made in its body.
    std::vector<LayerOutput> outputs{};
  };

  std::vector<LayerOutput> &currentOutputs() {
    return loops.empty() ? outputs : loops.back().outputs;
  }
  BlockArgument addStacked(TensorSpec spec, std::vector<std::string> axes);

  std::string path;
  /// Those that are being built, the outermost first.
  SmallVector<LayerLoop, 2> loops;
  std::vector<LayerOutput> outputs;
  std::map<std::string, Value> weights;
  /// The stored shape of each merged weight.
  std::map<std::string, Shape> merged;
  DenseMap<const void *, SmallVector<Value>> shared;
};

} // namespace mw
