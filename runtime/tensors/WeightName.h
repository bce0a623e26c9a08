// What a weight's name says about where a checkpoint holds its elements.
#pragma once

#include "support/Shape.h"

#include <optional>
#include <string_view>

namespace mw {

/// A name with braces is that of a *stacked* weight, whose leading dimensions run over tensors of
/// the checkpoint. A name that ends in a range takes only those rows of each tensor.
///
///   layers.{}.weight        index i is the tensor layers.i.weight
///   layers.{i+3}.weight     index 0 is layers.3.weight
///   layers.{6i+j}.weight    index [2, 1] is layers.13.weight
///   layers.{}.experts.{}.w  index [2, 1] is layers.2.experts.1.w
///   qkv.weight[32:48]       rows 32 to 47 of qkv.weight
class WeightName {
public:
  struct Rows {
    int64_t first, end;
  };

  /// Braces and brackets that hold anything else are ordinary characters.
  explicit WeightName(std::string_view name);

  static std::string spellIndex(int64_t first, std::span<const int64_t> strides);
  static std::string spellRows(Rows rows);

  /// The number of leading dimensions that run over tensors.
  size_t stackRank() const;
  /// The pairs of braces. Where there are two, the last counts a layer's experts.
  size_t indexCount() const { return indices.size(); }
  /// The name of the tensor at these indices of those dimensions.
  std::string tensorAt(std::span<const int64_t> place) const;
  std::optional<Rows> rows() const { return rowRange; }
  /// The shape of what is taken from a tensor. Nothing if the tensor lacks the rows.
  std::optional<Shape> shapeTakenFrom(Shape tensor) const;

private:
  /// One pair of braces, and the text before it.
  struct Index {
    std::string before;
    int64_t first;
    Shape strides;
  };
  static std::optional<Index> parseIndex(std::string_view index);

  std::vector<Index> indices;
  /// The text after the last braces, without the rows.
  std::string after;

  std::optional<Rows> rowRange;
};

} // namespace mw
