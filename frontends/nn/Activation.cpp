// Builds activation functions from elementwise ops.
#include "frontends/nn/Activation.h"

#include <numbers>

namespace mw {

/// x times the logistic function of `gate`.
static Value gated(TensorBuilder &b, Value x, Value gate) {
  return b.mul(x, b.apply<LogisticOp>(gate));
}

static Value silu(TensorBuilder &b, Value x) { return gated(b, x, x); }
static Value quickGelu(TensorBuilder &b, Value x) { return gated(b, x, b.mul(x, 1.702)); }
static Value sigmoid(TensorBuilder &b, Value x) { return b.apply<LogisticOp>(x); }

/// (1 + tanh u) / 2 is the logistic function of 2u, which takes a single exponential.
static Value tanhGelu(TensorBuilder &b, Value x) {
  constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  Value bend = b.mul(b.mul(x, x), 0.044715 * kSlope);
  return gated(b, x, b.mul(x, b.add(bend, kSlope)));
}

static Value gelu(TensorBuilder &b, Value x) {
  Value erf = b.apply<math::ErfOp>(b.mul(x, 1 / std::numbers::sqrt2));
  return b.mul(b.mul(x, 0.5), b.add(erf, 1));
}

static Value relu(TensorBuilder &b, Value x) { return b.max(x, b.constantLike(x, 0)); }

static Value squaredRelu(TensorBuilder &b, Value x) {
  Value positive = relu(b, x);
  return b.mul(positive, positive);
}

static Value leakyRelu(TensorBuilder &b, Value x) { return b.max(x, b.mul(x, 0.01)); }
static Value tanh(TensorBuilder &b, Value x) { return b.apply<math::TanhOp>(x); }
static Value linear(TensorBuilder &, Value x) { return x; }

std::map<std::string, Activation> activationsByName() {
  return {
      {"gelu", gelu},
      {"gelu_accurate", tanhGelu},
      {"gelu_fast", tanhGelu},
      {"gelu_new", tanhGelu},
      {"gelu_python", gelu},
      {"gelu_python_tanh", tanhGelu},
      {"gelu_pytorch_tanh", tanhGelu},
      {"leaky_relu", leakyRelu},
      {"linear", linear},
      {"quick_gelu", quickGelu},
      {"relu", relu},
      {"relu2", squaredRelu},
      {"sigmoid", sigmoid},
      {"silu", silu},
      {"swish", silu},
      {"tanh", tanh},
  };
}

} // namespace mw
