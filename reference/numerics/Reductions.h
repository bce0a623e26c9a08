// The ops that combine the elements of a wide tensor along its dimensions.
#pragma once

#include "reference/numerics/Movement.h"

#include <cmath>
#include <limits>

namespace mw::reference {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Both give NaN if either side is.
inline double maximum(double a, double b) { return a > b || std::isnan(a) ? a : b; }
inline double minimum(double a, double b) { return a < b || std::isnan(a) ? a : b; }

enum class Fold : uint8_t { Sum, Max, Min };

/// `dtype` is the declared type: integer sums wrap around its width.
HostTensor reduce(Fold fold, const HostTensor &input, Dims dims, DType dtype);
HostTensor scatter(Fold fold, const Lettered &updates, const Lettered &indices, const Shape &shape,
                   std::string_view letters, DType dtype);
HostTensor update(const Lettered &updates, const Lettered &indices, const Lettered &table);
HostTensor cumsum(const HostTensor &input, int64_t dim, DType dtype);
HostTensor softmax(const HostTensor &input, int64_t dim);

} // namespace mw::reference
