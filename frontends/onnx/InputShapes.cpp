#include "frontends/onnx/InputShapes.h"

#include "support/Error.h"
#include "support/Spelling.h"

#include "llvm/ADT/SetVector.h"

#include <set>

namespace mw::onnx {
namespace {

/// Empty for a dimension whose size is written in. One without a name is called "INPUT.0".
std::string symbolOf(const Input &input, const Input::Dimension &dimension, size_t dim) {
  const auto *name = std::get_if<std::string>(&dimension);
  return !name ? "" : name->empty() ? input.name + "." + std::to_string(dim) : *name;
}

bool meansBatch(StringRef symbol) { return symbol.contains_insensitive("batch"); }

bool meansLength(StringRef symbol) {
  return (symbol.contains_insensitive("seq") || symbol.contains_insensitive("length")) &&
         !symbol.contains_insensitive("past") && !symbol.contains_insensitive("total") &&
         !symbol.contains('+');
}

class SymbolicSizes {
public:
  explicit SymbolicSizes(std::span<const Input> inputs) : inputs(inputs) {
    for (const Input &input : inputs)
      if (input.shape)
        for (auto [dim, dimension] : llvm::enumerate(*input.shape))
          if (std::string symbol = symbolOf(input, dimension, dim); !symbol.empty())
            symbols.insert(symbol);
  }

  void takeFromFile(const TensorFile &file) {
    for (const Input &input : inputs) {
      const Shape &given = file.at(input.name).shape;
      if (!input.shape)
        continue;
      std::string source = file.path().string() + ": '" + input.name + "'";
      if (given.size() != input.shape->size())
        throw InputError(llvm::formatv("{0} has shape {1}, but the model expects {2} dimensions",
                                       source, formatShape(given), input.shape->size()));
      for (auto [dim, dimension, size] : llvm::enumerate(*input.shape, given))
        if (std::string symbol = symbolOf(input, dimension, dim); !symbol.empty())
          set(symbol, size, source);
        else if (size != std::get<int64_t>(dimension))
          throw InputError(
              llvm::formatv("{0} has shape {1}, but the model fixes dimension {2} at {3}", source,
                            formatShape(given), dim, std::get<int64_t>(dimension)));
    }
  }

  void takeFromDim(const std::string &name, int64_t size) {
    if (symbols.contains(name))
      return set(name, size, "--dim");
    if (llvm::none_of(inputs, [&](const Input &input) { return input.name == name; }))
      throw InputError("--dim: the model has no symbolic dimension or input '" + name + "'" +
                       suggestion(name, symbols.getArrayRef()));
  }

  /// The flag sets the one dimension whose name has its meaning.
  void takeFromFlag(const std::string &flag, int64_t size, bool (*means)(StringRef)) {
    auto meant = llvm::filter_to_vector(symbols, means);
    if (meant.size() > 1)
      llvm::erase_if(meant, [&](const std::string &symbol) { return known.contains(symbol); });
    if (meant.size() == 1)
      return set(meant.front(), size, flag);
    throw InputError(flag + ": " +
                     (symbols.empty() ? "the model fixes all its shapes"
                                      : "it is not clear which dimension this is; use --dim NAME=N "
                                        "with a name out of " +
                                            join(symbols.getArrayRef(), ", ")));
  }

  void requireAll() const {
    std::vector<std::string> flags;
    for (const std::string &symbol : symbols)
      if (!find(symbol))
        flags.push_back("--dim " +
                        (symbol.find(' ') == std::string::npos ? symbol : "'" + symbol + "'") +
                        "=N");
    if (!flags.empty())
      throw InputError("the model leaves sizes open; pass --inputs FILE, or " + join(flags, " "));
  }

  Shape shapeOf(const Input &input) const {
    if (!input.shape)
      throw InputError("the model gives its input '" + input.name +
                       "' no shape; pass --inputs FILE");
    Shape shape;
    for (auto [dim, dimension] : llvm::enumerate(*input.shape)) {
      std::string symbol = symbolOf(input, dimension, dim);
      shape.push_back(symbol.empty() ? std::get<int64_t>(dimension) : find(symbol).value_or(0));
    }
    return shape;
  }

private:
  struct Known {
    int64_t size;
    std::string source;
  };

  void set(const std::string &symbol, int64_t size, const std::string &source) {
    const Known &first = known.try_emplace(symbol, Known{size, source}).first->second;
    if (first.size != size)
      throw InputError(llvm::formatv("the dimension '{0}' is {1} by {2}, but {3} by {4}", symbol,
                                     first.size, first.source, size, source));
  }

  /// Exporters also write sums, such as "past_sequence_length + 1".
  std::optional<int64_t> find(const std::string &symbol) const {
    if (auto found = known.find(symbol); found != known.end())
      return found->second.size;
    int64_t sum = 0;
    for (StringRef term : llvm::split(symbol, '+')) {
      int64_t size = 0;
      if (auto found = known.find(term.trim().str()); found != known.end())
        size = found->second.size;
      else if (term.trim().getAsInteger(10, size))
        return std::nullopt;
      if (llvm::AddOverflow(sum, size, sum))
        return std::nullopt;
    }
    return sum;
  }

  std::span<const Input> inputs;
  llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>> symbols;
  std::map<std::string, Known> known;
};

} // namespace

std::vector<Shape> fixInputShapes(std::span<const Input> inputs, const OnnxOptions &options) {
  SymbolicSizes sizes(inputs);
  for (const auto &[name, size] : options.dims)
    sizes.takeFromDim(name, size);
  if (options.batch)
    sizes.takeFromFlag("--batch", *options.batch, meansBatch);
  if (options.length)
    sizes.takeFromFlag("--length", *options.length, meansLength);
  if (options.inputs)
    sizes.takeFromFile(*options.inputs);
  sizes.requireAll();

  std::vector<Shape> shapes;
  for (const Input &input : inputs) {
    shapes.push_back(options.inputs ? options.inputs->at(input.name).shape : sizes.shapeOf(input));
    if (!isWithinLimits(shapes.back()))
      throw InputError("the input '" + input.name + "' has the shape " +
                       formatShape(shapes.back()) + ", but " + describeLimits());
  }
  return shapes;
}

} // namespace mw::onnx
