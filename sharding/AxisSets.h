// Lists of axes and sub-axes, taken as sets.
#pragma once

#include "sharding/Mesh.h"

namespace mw {

/// The fewest axes, in the mesh's order, that cover all of `axes`. Parts of two factorisations of
/// one axis, such as `tp:(1)2` and `tp:(1)3`, widen to the part that holds both.
std::vector<Axis> unite(std::vector<Axis> axes);

/// What is left of `axes`, in their order, without `removed`. Both factorise the mesh in one way.
std::vector<Axis> subtract(std::vector<Axis> axes, std::span<const Axis> removed);

/// Whether `part` is one of `axes`, or a part of one.
bool covers(std::span<const Axis> axes, Axis part);

/// Whether `axis` conflicts with any of `axes`.
bool conflicts(std::span<const Axis> axes, Axis axis);

/// Whether the two may overlap, but are parts of one factorisation of the mesh.
bool factoriseAlike(Axis one, Axis other);

} // namespace mw
