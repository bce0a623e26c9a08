// RUN: meshwright-opt %s --split-input-file --verify-diagnostics

func.func @float_keys(%keys: tensor<8xf32>) {
  // expected-error @+1 {{needs keys of i32 or i64}}
  %positions = mw.sort_kernel %keys : tensor<8xf32> -> tensor<8xi64>
  return
}

// -----

func.func @narrow_positions(%keys: tensor<8xi32>) {
  // expected-error @+1 {{needs a result of i64}}
  %positions = mw.sort_kernel %keys : tensor<8xi32> -> tensor<8xi32>
  return
}

// -----

func.func @more_positions_than_keys(%keys: tensor<2x8xi32>) {
  // expected-error @+1 {{with k <= n}}
  %positions = mw.sort_kernel %keys : tensor<2x8xi32> -> tensor<2x9xi64>
  return
}

// -----

func.func @other_rows(%keys: tensor<2x8xi32>) {
  // expected-error @+1 {{needs keys of shape [..., n]}}
  %positions = mw.sort_kernel %keys : tensor<2x8xi32> -> tensor<3x8xi64>
  return
}
