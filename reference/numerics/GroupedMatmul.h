// Products in which each row has the matrix of its own group.
#pragma once

#include "reference/numerics/Movement.h"

namespace mw::reference {

/// The letters are those of `mw.grouped_matmul`.
HostTensor groupedMatmul(const Lettered &lhs, const Lettered &rhs, const Lettered &groups,
                         const Shape &shape, std::string_view letters);

} // namespace mw::reference
