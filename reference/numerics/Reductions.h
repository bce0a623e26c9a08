// The ops that combine the elements of a wide tensor along its dimensions.
#pragma once

#include "reference/numerics/Layout.h"
#include "reference/numerics/Wide.h"

#include <cmath>

namespace mw::reference {

/// Both give NaN if either side is.
inline double maximum(double a, double b) { return a > b || std::isnan(a) ? a : b; }
inline double minimum(double a, double b) { return a < b || std::isnan(a) ? a : b; }

/// `dtype` is the type whose width an integer sum wraps around.
HostTensor reduceSum(const HostTensor &input, Dims dims, DType dtype);
HostTensor reduceMax(const HostTensor &input, Dims dims);
HostTensor reduceMin(const HostTensor &input, Dims dims);
HostTensor cumsum(const HostTensor &input, int64_t dim, DType dtype);
HostTensor softmax(const HostTensor &input, int64_t dim);

} // namespace mw::reference
