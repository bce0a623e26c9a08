#include "runtime/Combine.h"

#include "runtime/tensors/HostTensor.h"
#include "support/Error.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace mw {

/// Few enough elements that the running result stays in the nearest cache.
constexpr int64_t kBlock = 1024;

template <typename T>
static T add(T left, T right) {
  if constexpr (std::is_integral_v<T>)
    return static_cast<T>(static_cast<uint64_t>(left) + static_cast<uint64_t>(right));
  else
    return left + right;
}

template <typename T>
static void accumulate(Combiner combiner, T *__restrict result, const T *__restrict term,
                       int64_t count) {
  auto apply = [&](auto operation) {
    std::transform(result, result + count, term, result, operation);
  };
  switch (combiner) {
  case Combiner::Sum:
    return apply([](T left, T right) { return add(left, right); });
  case Combiner::Max:
    return apply([](T left, T right) { return right > left || std::isnan(right) ? right : left; });
  case Combiner::Min:
    return apply([](T left, T right) { return right < left || std::isnan(right) ? right : left; });
  }
}

/// Combines in `T`, which is `dtype` itself unless `widen`; then it is float.
template <typename T>
static void combineIn(DType dtype, bool widen, Combiner combiner,
                      std::span<const std::byte *const> terms, int64_t first, int64_t count,
                      std::byte *target) {
  std::array<T, kBlock> wideResult, wideTerm;
  int64_t width = byteWidth(dtype);
  for (int64_t done = 0; done < count; done += kBlock) {
    int64_t length = std::min(kBlock, count - done);
    auto read = [&](const std::byte *term) -> const T * {
      term += (first + done) * width;
      if (!widen)
        return reinterpret_cast<const T *>(term);
      convertElements(dtype, term, DType::F32, reinterpret_cast<std::byte *>(wideTerm.data()),
                      length);
      return wideTerm.data();
    };
    T *result = widen ? wideResult.data() : reinterpret_cast<T *>(target) + done;
    std::copy_n(read(terms.front()), length, result);
    for (const std::byte *term : terms.subspan(1))
      accumulate(combiner, result, read(term), length);
    if (widen)
      convertElements(DType::F32, reinterpret_cast<std::byte *>(result), dtype,
                      target + done * width, length);
  }
}

void combine(DType dtype, Combiner combiner, std::span<const std::byte *const> terms, int64_t first,
             int64_t count, std::byte *target) {
  if (dtype == DType::Bool && combiner == Combiner::Sum)
    combiner = Combiner::Max;
  auto in = [&]<typename T>(T, bool widen = false) {
    combineIn<T>(dtype, widen, combiner, terms, first, count, target);
  };
  switch (dtype) {
  case DType::Bool:
  case DType::U8:
    return in(uint8_t{});
  case DType::U16:
  case DType::U32:
  case DType::U64:
    throw RunError("a collective cannot combine " + std::string(toString(dtype)));
  case DType::I8:
    return in(int8_t{});
  case DType::I16:
    return in(int16_t{});
  case DType::I32:
    return in(int32_t{});
  case DType::I64:
    return in(int64_t{});
  case DType::F16:
  case DType::BF16:
    return in(float{}, /*widen=*/true);
  case DType::F32:
    return in(float{});
  case DType::F64:
    return in(double{});
  }
}

} // namespace mw
