#include "frontends/nn/Mlp.h"

namespace mw {

Value Mlp::operator()(ModelBuilder &b, Value x) const {
  ModelBuilder::Scope scope = b.enter(name);
  Value gates = gate ? (*gate)(b, x) : Value();
  Value widened = up(b, x);
  b.locateHere();
  Value hidden = activation(b, b.widen(gates ? gates : widened));
  if (gates)
    hidden = b.mul(hidden, b.widen(widened));
  return down(b, b.narrow(hidden));
}

} // namespace mw
