// RUN: meshwright-opt %s -verify-diagnostics -mw-normalise -mw-differentiate

!s = tensor<f32>

func.func @a_while_loop_has_no_gradient(%first: tensor<i1>, %x: !s, %limit: !s) -> !s {
  // expected-error @+1 {{differentiate}}
  %last:2 = mw.while carry(%again = %first : tensor<i1>, %y = %x : !s) {
    %next = arith.addf %y, %y : !s
    %more = arith.cmpf olt, %next, %limit : !s
    mw.yield %more, %next : tensor<i1>, !s
  }
  %dx = mw.gradient %last#1 by %x : !s by !s -> !s
  return %dx : !s
}
