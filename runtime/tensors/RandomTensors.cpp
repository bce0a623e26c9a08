// Draws tensors with a generator of its own: the standard library's distributions are slow, and
// differ between implementations.
#include "runtime/tensors/RandomTensors.h"

#include "runtime/tensors/AdapterFiles.h"
#include "support/SplitMix.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <utility>

namespace mw {
namespace {

class RandomStream {
public:
  RandomStream(uint64_t seed, std::string_view name) : state(seed) {
    for (char letter : name)
      state = next() ^ static_cast<unsigned char>(letter);
  }

  uint64_t next() { return splitMix(std::exchange(state, state + kSplitMixStride), 0); }

  /// From -1 to 1.
  float symmetric() { return static_cast<float>(static_cast<int32_t>(next() >> 32)) * 0x1p-31F; }

  /// By the Box-Muller transform.
  double normal() {
    double positive = static_cast<double>((next() >> 11) + 1) * 0x1p-53;
    return std::sqrt(-2 * std::log(positive)) * std::cos(std::numbers::pi_v<float> * symmetric());
  }

private:
  uint64_t state;
};

} // namespace

/// A tensor whose elements are the values, of type `Drawn`, of successive calls to `draw`.
template <DType Drawn>
static HostTensor fill(const TensorSpec &spec, auto draw) {
  HostTensor tensor = HostTensor::allocate(spec.dtype, spec.shape);
  std::array<decltype(draw()), 4096> batch;
  for (int64_t first = 0, size = tensor.size(); first < size; first += std::ssize(batch)) {
    int64_t count = std::min(size - first, std::ssize(batch));
    std::generate_n(batch.begin(), count, std::ref(draw));
    convertElements(Drawn, std::as_bytes(std::span(batch)).data(), spec.dtype,
                    tensor.data.get() + first * byteWidth(spec.dtype), count);
  }
  return tensor;
}

HostTensor drawInput(const TensorSpec &spec, uint64_t seed) {
  RandomStream generator(seed, spec.name);
  if (isFloat(spec.dtype))
    return fill<DType::F64>(spec, [&] { return generator.normal(); });
  auto range = spec.range.value_or(TensorSpec::Range{0, spec.dtype == DType::Bool ? 2 : 8});
  auto low = static_cast<uint64_t>(range.low);
  uint64_t count = std::max<uint64_t>(1, static_cast<uint64_t>(range.high) - low);
  return fill<DType::I64>(spec, [&] { return low + generator.next() % count; });
}

HostTensor drawWeight(const TensorSpec &spec, uint64_t seed) {
  if (!isFloat(spec.dtype))
    return drawInput(spec, seed);
  float mean = 0;
  float deviation = 0.05F;
  if (spec.shape.size() >= 2) {
    int64_t rows = spec.shape.front();
    int64_t columns = elementCount(std::span(spec.shape).subspan(1));
    deviation = 1 / std::sqrt(static_cast<float>(std::min(rows, columns)));
  } else if (!spec.name.ends_with("bias")) {
    mean = 1;
  }
  RandomStream generator(seed, spec.name);
  float reach = deviation * std::numbers::sqrt3_v<float>;
  return fill<DType::F32>(spec, [&] { return mean + reach * generator.symmetric(); });
}

HostTensor drawAdapterFactor(const TensorSpec &spec, uint64_t seed) {
  if (spec.name.ends_with(peft::kOutputFactor))
    return HostTensor::allocate(DType::F32, spec.shape);
  RandomStream generator(seed, spec.name);
  float reach = 1 / std::sqrt(static_cast<float>(spec.shape.back()));
  return fill<DType::F32>({spec.name, DType::F32, spec.shape},
                          [&] { return reach * generator.symmetric(); });
}

} // namespace mw
