#include "support/DType.h"

#include "support/Spelling.h"

#include <algorithm>
#include <array>

namespace mw {
namespace {

struct Description {
  DType dtype;
  int64_t bytes;
  std::array<std::string_view, 4> spellings;
};

/// In the order of the enumeration.
constexpr std::array<Description, 13> kDescriptions{{
    {DType::Bool, 1, {"bool", "i1"}},
    {DType::U8, 1, {"u8", "uint8"}},
    {DType::I8, 1, {"i8", "int8"}},
    {DType::I16, 2, {"i16", "int16"}},
    {DType::I32, 4, {"i32", "int32"}},
    {DType::I64, 8, {"i64", "int64"}},
    {DType::F16, 2, {"f16", "float16", "fp16", "half"}},
    {DType::BF16, 2, {"bf16", "bfloat16"}},
    {DType::F32, 4, {"f32", "float32", "fp32", "float"}},
    {DType::F64, 8, {"f64", "float64", "fp64", "double"}},
    {DType::U16, 2, {"u16", "uint16"}},
    {DType::U32, 4, {"u32", "uint32"}},
    {DType::U64, 8, {"u64", "uint64"}},
}};

const Description &describe(DType dtype) { return kDescriptions[static_cast<size_t>(dtype)]; }

} // namespace

int64_t byteWidth(DType dtype) { return describe(dtype).bytes; }

bool isFloat(DType dtype) { return dtype >= DType::F16 && dtype <= DType::F64; }

bool isUnsigned(DType dtype) { return dtype == DType::U8 || dtype >= DType::U16; }

std::string_view toString(DType dtype) { return describe(dtype).spellings.front(); }

std::optional<DType> parseDType(std::string_view text) {
  std::string spelling = lowercase(trim(text));
  if (spelling.empty())
    return std::nullopt;
  for (const Description &description : kDescriptions)
    if (std::ranges::count(description.spellings, spelling))
      return description.dtype;
  return std::nullopt;
}

} // namespace mw
