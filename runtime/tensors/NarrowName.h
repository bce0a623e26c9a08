// The name of a program's argument that holds the codes or the scales of a checkpoint's matrix.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mw {

/// A checkpoint has the last two already, and any matrix of floats can be narrowed to the first
/// two.
enum class NarrowFormat : uint8_t { Int8, Int4, Fp8, Mxfp4 };

/// The format and the size of a group follow the matrix's own name. For FP8, so do the rows and the
/// columns of the checkpoint's blocks.
///
///   up_proj.weight:int4.32                   [rows, columns / 2] of i8
///   up_proj.weight:int4.32.scales            [rows, columns / 32] of bf16
///   up_proj.weight:fp8.64.128.128.scales     [rows, columns / 64] of f32
///   c_fc.weight:int8.32.transposed           [columns, rows] of i8
struct NarrowName {
  std::string matrix;
  NarrowFormat format;
  int64_t group, blockRows = 0, blockColumns = 0;
  bool isScales = false;
  /// Whether the checkpoint's floats have the last two dimensions the other way round.
  bool isTransposed = false;

  /// Nothing for the name of an ordinary tensor.
  static std::optional<NarrowName> parse(std::string_view name);
  std::string spell() const;

  int64_t codesInByte() const {
    return format == NarrowFormat::Int4 || format == NarrowFormat::Mxfp4 ? 2 : 1;
  }
  /// The checkpoint's tensors that it is read from. The last has the scales, if any does.
  std::vector<std::string> sources() const;
};

/// 2 for codes of four bits, and otherwise 1. The name may end in a range of rows.
int64_t weightsInElement(std::string_view name);

} // namespace mw
