#include "runtime/tensors/Quantize.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

namespace mw {

static float codeOf(float weight, float inverseScale, int bits) {
  // Adding this leaves no bits for a fraction, and so rounds to the nearest without a call.
  constexpr float kRounder = 0x1.8p23F;
  auto half = static_cast<float>(1 << (bits - 1));
  return std::min(std::max(weight * inverseScale, -half), half - 1) + kRounder - kRounder;
}

static float inverseOf(float scale) { return std::isnormal(scale) ? 1 / scale : 0; }

/// Calls `visit(number, elements)` for each group.
template <typename Visit>
static void forEachGroup(const HostTensor &weights, int64_t group, Visit visit) {
  std::vector<float> batch(256 * group);
  for (int64_t first = 0; first < weights.size(); first += std::ssize(batch)) {
    int64_t count = std::min(weights.size() - first, std::ssize(batch));
    convertElements(weights.dtype, weights.data.get() + first * byteWidth(weights.dtype),
                    DType::F32, reinterpret_cast<std::byte *>(batch.data()), count);
    for (int64_t start = 0; start < count; start += group)
      visit((first + start) / group, std::span<const float>(batch).subspan(start, group));
  }
}

/// The weight of the largest size takes the lowest code, which has no positive counterpart. With 4
/// bits, scales near that one are tried too, and the least squared error decides. Large weights
/// count for more in it, since a model depends on those most.
static float scaleOf(std::span<const float> group, int bits) {
  float largest =
      *std::ranges::max_element(group, {}, [](float weight) { return std::abs(weight); });
  if (bits == 8)
    return largest / -127;
  float best = 0, bestFit = 0;
  for (float lowest : {-8.0F, -7.6F, -8.4F, -7.2F, -8.8F}) {
    float inverse = inverseOf(largest / lowest), products = 0, squares = 0;
    for (float weight : group) {
      float code = codeOf(weight, inverse, bits), importance = std::abs(weight / largest);
      products += importance * code * weight;
      squares += importance * code * code;
    }
    if (float fit = products * products / squares; fit > bestFit) {
      bestFit = fit;
      best = products / squares;
    }
  }
  return best;
}

std::optional<HostTensor> chooseScales(const HostTensor &weights, int64_t group, int bits) {
  HostTensor scales = HostTensor::allocate(DType::F32, {weights.size() / group});
  bool isFinite = true;
  forEachGroup(weights, group, [&](int64_t number, std::span<const float> elements) {
    isFinite &= std::ranges::all_of(elements, [](float weight) { return std::isfinite(weight); });
    reinterpret_cast<float *>(scales.data.get())[number] = scaleOf(elements, bits);
  });
  return isFinite ? std::optional(scales.as(DType::BF16)) : std::nullopt;
}

HostTensor quantize(const HostTensor &weights, const HostTensor &scales, int bits) {
  int64_t group = weights.size() / scales.size(), bytes = group * bits / 8;
  HostTensor codes = HostTensor::allocate(DType::I8, {scales.size() * bytes}),
             wide = scales.as(DType::F32);
  forEachGroup(weights, group, [&](int64_t number, std::span<const float> elements) {
    float inverse = inverseOf(reinterpret_cast<const float *>(wide.data.get())[number]);
    auto code = [&](int64_t index) {
      return static_cast<int>(codeOf(elements[index], inverse, bits));
    };
    std::byte *target = codes.data.get() + number * bytes;
    for (int64_t byte = 0; byte < bytes; ++byte)
      target[byte] = static_cast<std::byte>(
          bits == 8 ? code(byte) : (code(byte) & 0xF) + 16 * code(bytes + byte));
  });
  return codes;
}

} // namespace mw
