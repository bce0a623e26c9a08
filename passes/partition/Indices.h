// Index arithmetic that builds IR.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

/// A tensor of indices or of truths, with the operators that Indexing.h needs.
struct Indices {
  TensorBuilder *b;
  Value value;

  Indices with(Value other) const { return {b, other}; }
  Indices constant(int64_t number) const {
    return with(b->constantLike(value, static_cast<double>(number)));
  }

  Indices operator+(Indices rhs) const { return with(b->add(value, rhs.value)); }
  Indices operator+(int64_t rhs) const { return *this + constant(rhs); }
  Indices operator-(Indices rhs) const { return with(b->sub(value, rhs.value)); }
  Indices operator*(int64_t rhs) const { return with(b->mul(value, constant(rhs).value)); }
  Indices operator/(int64_t rhs) const { return with(b->div(value, constant(rhs).value)); }
  Indices operator%(int64_t rhs) const {
    return with(b->apply<arith::RemSIOp>(value, constant(rhs).value));
  }
  Indices operator<(int64_t rhs) const { return with(b->less(value, constant(rhs).value)); }
  Indices operator==(const Indices &rhs) const { return with(b->equal(value, rhs.value)); }
  Indices operator&&(Indices rhs) const { return with(b->both(value, rhs.value)); }
};

inline Indices select(Indices condition, Indices ifTrue, Indices ifFalse) {
  return ifTrue.with(ifTrue.b->select(condition.value, ifTrue.value, ifFalse.value));
}

inline Indices select(Indices condition, Indices ifTrue, int64_t ifFalse) {
  return select(condition, ifTrue, ifTrue.constant(ifFalse));
}

} // namespace mw
