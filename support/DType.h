// The element types of tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace mw {

/// `Bool` takes a byte that holds 0 or 1. Only files and host tensors have the unsigned types.
enum class DType : uint8_t { Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64, U16, U32, U64 };

int64_t byteWidth(DType dtype);
bool isFloat(DType dtype);
bool isUnsigned(DType dtype);

/// The spelling of `--dtype`: "f32", "bf16", "i64", "bool".
std::string_view toString(DType dtype);

/// Reads that spelling and the usual others, such as "bfloat16" and "fp32", in any case.
std::optional<DType> parseDType(std::string_view text);

} // namespace mw
