#include "jobs/report/Comparison.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace mw {

/// Calls `visit(place, a, b)` for each pair of elements, as `T`, without converting either whole.
template <typename T, typename Visit>
static void forEachPair(const HostTensor &a, const HostTensor &b, Visit visit) {
  constexpr int64_t kChunk = 4096;
  std::vector<T> left(kChunk), right(kChunk);
  auto read = [](const HostTensor &tensor, int64_t first, int64_t count, std::vector<T> &values) {
    convertElements(tensor.dtype, tensor.data.get() + first * byteWidth(tensor.dtype),
                    std::is_integral_v<T> ? DType::I64 : DType::F64,
                    reinterpret_cast<std::byte *>(values.data()), count);
  };
  for (int64_t first = 0, size = a.size(); first < size; first += kChunk) {
    int64_t count = std::min(kChunk, size - first);
    read(a, first, count, left);
    read(b, first, count, right);
    for (int64_t at = 0; at < count; ++at)
      visit(first + at, left[at], right[at]);
  }
}

Comparison compare(std::string name, const HostTensor &got, const HostTensor &expected,
                   double tolerance, double fallbackScale, double leastScale) {
  constexpr double kVanishing = 1e-12;
  Comparison result{std::move(name), 0, isFloat(got.dtype) ? tolerance : 0};
  double scale = leastScale;
  forEachPair<double>(expected, expected, [&](int64_t, double value, double) {
    if (std::isfinite(value))
      scale = std::max(scale, std::abs(value));
    else
      ++result.notFinite;
  });
  if (scale <= kVanishing * fallbackScale)
    scale = fallbackScale;

  auto note = [&](int64_t place, double a, double b, double difference) {
    double error = difference / (scale > 0 ? scale : 1);
    result.error = std::max(result.error, error);
    if (error > result.tolerance && !result.firstWrong)
      result.firstWrong = {coordinatesOf(place, expected.shape), a, b};
  };
  if (isFloat(got.dtype)) {
    forEachPair<double>(got, expected, [&](int64_t place, double a, double b) {
      if (a != b && !(std::isnan(a) && std::isnan(b)))
        note(place, a, b, std::isfinite(a - b) ? std::abs(a - b) : HUGE_VAL);
    });
  } else {
    auto valueOf = [&](int64_t bits) {
      return isUnsigned(got.dtype) ? static_cast<double>(static_cast<uint64_t>(bits))
                                   : static_cast<double>(bits);
    };
    forEachPair<int64_t>(got, expected, [&](int64_t place, int64_t a, int64_t b) {
      double x = valueOf(a), y = valueOf(b);
      if (a != b)
        note(place, x, y, std::max(1.0, std::abs(x - y)));
    });
  }
  return result;
}

double largestFloat(std::span<const HostTensor> tensors) {
  double largest = 0;
  for (const HostTensor &tensor : tensors)
    if (isFloat(tensor.dtype))
      forEachPair<double>(tensor, tensor, [&](int64_t, double value, double) {
        largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
      });
  return largest;
}

double fitTolerance(double tolerance, double baselineError) {
  constexpr double kLeeway = 4;
  return std::clamp(kLeeway * baselineError, tolerance / kLeeway, tolerance * kLeeway);
}

double defaultTolerance(DType dtype) {
  switch (dtype) {
  case DType::F64:
    return 1e-10;
  case DType::F16:
    return 1.2e-2;
  case DType::BF16:
    return 1e-1;
  default:
    return 5e-5;
  }
}

bool CheckResult::passed() const {
  return std::ranges::none_of(results, [](const Comparison &each) { return !!each.firstWrong; });
}

const Checked *ModelCheck::only() const {
  const std::optional<Checked> &first = forms.front().checked;
  return forms.size() == 1 && first ? &*first : nullptr;
}

bool ModelCheck::passed() const {
  return std::ranges::all_of(
      forms, [](const Form &form) { return !form.checked || form.checked->result.passed(); });
}

} // namespace mw
