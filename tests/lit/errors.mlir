// RUN: meshwright-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{has the axis 'dp' twice}}
mw.mesh [dp = 2, dp = 2]

// -----

mw.mesh [dp = 2]
// expected-error @+1 {{stands twice in this module}}
mw.mesh [tp = 2]

// -----

// expected-error @+1 {{has the axis "dp" twice in one rule}}
mw.rules [batch -> dp + dp]

// -----

// expected-error @+1 {{is for 1 dimensions, but the tensor has 2}}
func.func private @too_few_names(tensor<4x6xf32> {mw.axes = #mw.axes<batch>})

// -----

// expected-error @+1 {{did you mean 'mw.axes'?}}
func.func private @misspelt_attribute(tensor<4xf32> {mw.axis = #mw.axes<batch>})

// -----

// expected-error @+1 {{must be the stored shape}}
func.func private @weight_of_another_size(tensor<4x6xf32> {mw.weight = array<i64: 25>})

// -----

// expected-error @+1 {{on a tensor of integers}}
func.func private @range_of_floats(tensor<4xf32> {mw.range = array<i64: 0, 4>})

// -----

func.func @partial_constraint(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{cannot ask for a partial value}}
  %y = mw.constrain %x to <[], [] partial sum [tp]> : tensor<4x6xf32>
  return
}

// -----

func.func @empty_sub_axis(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{the sizes of a sub-axis must be positive}}
  %y = mw.constrain %x to <[tp:(1)0], []> : tensor<4x6xf32>
  return
}

// -----

func.func @letter_of_two_sizes(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{gives 'k' the sizes 6 and 4}}
  %y = mw.einsum "ik,kj->ij" %x, %x : tensor<4x6xf32>, tensor<4x6xf32> -> tensor<4x6xf32>
  return
}

// -----

func.func @letter_in_one_operand(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{has 'k' in one operand only}}
  %y = mw.einsum "ik,ij->ij" %x, %x : tensor<4x6xf32>, tensor<4x6xf32> -> tensor<4x6xf32>
  return
}

// -----

func.func @diagonal(%x: tensor<4x4xf32>) {
  // expected-error @+1 {{has 'i' twice}}
  %y = mw.einsum "ii,ij->j" %x, %x : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @float_indices(%x: tensor<4x6xf32>, %i: tensor<4xf32>) {
  // expected-error @+1 {{needs integer indices}}
  %y = mw.gather "ve,l->le" %x, %i : tensor<4x6xf32>, tensor<4xf32> -> tensor<4x6xf32>
  return
}

// -----

func.func @scatter_along_nothing(%x: tensor<4x6xf32>, %i: tensor<4xi64>) {
  // expected-error @+1 {{needs exactly one letter of the table}}
  %y = mw.scatter sum "le,l->le" %x, %i : tensor<4x6xf32>, tensor<4xi64> -> tensor<4x6xf32>
  return
}

// -----

func.func @iota_along_nothing() {
  // expected-error @+1 {{names dimension 2 of a tensor that has 2}}
  %y = mw.iota 2 : tensor<4x6xf32>
  return
}

// -----

func.func @broadcast_changes_a_size(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{cannot make dimension 1, of size 12, from one of size 6}}
  %y = mw.broadcast %x [0, 1] : tensor<4x6xf32> -> tensor<4x12xf32>
  return
}

// -----

func.func @no_permutation(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{names dimension 0 twice}}
  %y = mw.transpose %x [0, 0] : tensor<4x6xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @reshape_changes_the_count(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{cannot make 25 elements of 24}}
  %y = mw.reshape %x : tensor<4x6xf32> -> tensor<25xf32>
  return
}

// -----

func.func @slice_overhangs(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{takes 6 elements from 1 on, but dimension 1 has 6}}
  %y = mw.slice %x [0, 1] : tensor<4x6xf32> -> tensor<4x6xf32>
  return
}

// -----

func.func @fill_of_another_type(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{needs a fill of type 'f32'}}
  %y = mw.pad %x [0, 1] fill 0 : i64 : tensor<4x6xf32> -> tensor<4x6xf32>
  return
}

// -----

func.func @concat_of_unlike_shapes(%x: tensor<4x6xf32>, %z: tensor<4x5xf32>) {
  // expected-error @+1 {{cannot join}}
  %y = mw.concat %x, %z along 0 : tensor<4x6xf32>, tensor<4x5xf32> -> tensor<8x6xf32>
  return
}

// -----

func.func @reduce_keeps_the_wrong_dimension(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{gives 'tensor<6xf32>', not 'tensor<4xf32>'}}
  %y = mw.reduce sum %x [0] : tensor<4x6xf32> -> tensor<4xf32>
  return
}

// -----

func.func @sum_of_truths(%x: tensor<4xi1>) {
  // expected-error @+1 {{cannot sum i1}}
  %y = mw.cumsum %x along 0 : tensor<4xi1>
  return
}

// -----

func.func @softmax_of_integers(%x: tensor<4xi32>) {
  // expected-error @+1 {{needs floats}}
  %y = mw.softmax %x along 0 : tensor<4xi32>
  return
}

// -----

func.func @too_few_slices(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{has the trip count 5, which must be the first size}}
  mw.scan 5 slice(%row = %x : tensor<4x6xf32>) {
    mw.yield
  }
  return
}

// -----

func.func @carry_is_not_yielded(%x: tensor<4x6xf32>) {
  %y = mw.scan 2 carry(%c = %x : tensor<4x6xf32>) {
    // expected-error @+1 {{must end with an mw.yield of ('tensor<4x6xf32>')}}
    mw.yield
  }
  return
}

// -----

!q = tensor<1x8x2x4xf32>
func.func @misspelt_clause(%q: !q) {
  // expected-error @+1 {{has no clause 'casual'; did you mean 'causal'?}}
  %o = mw.attention %q, %q, %q casual : !q, !q, !q -> !q
  return
}

// -----

!q = tensor<1x8x2x4xf32>
func.func @repeated_clause(%q: !q) {
  // expected-error @+1 {{has the clause 'window' twice}}
  %o = mw.attention %q, %q, %q window 2 window 3 : !q, !q, !q -> !q
  return
}

// -----

!q = tensor<1x8x2x4xf32>
func.func @padding_of_another_length(%q: !q, %real: tensor<1x7xi1>) {
  // expected-error @+1 {{needs the shape [1, 8]}}
  %o = mw.attention %q, %q, %q padding(%real : tensor<1x7xi1>) : !q, !q, !q -> !q
  return
}

// -----

!q = tensor<1x8x2x4xf32>
func.func @unknown_letter(%q: !q, %x: tensor<8xf32>) {
  // expected-error @+1 {{needs distinct letters out of b, h, g, q and k}}
  %o = mw.attention %q, %q, %q with(%x "l" : tensor<8xf32>) : !q, !q, !q -> !q
  return
}

// -----

!q = tensor<1x8x3x4xf32>
!k = tensor<1x8x2x4xf32>
func.func @heads_do_not_divide(%q: !q, %k: !k) {
  // expected-error @+1 {{cannot share 2 heads of k among 3 heads of q}}
  %o = mw.attention %q, %k, %k : !q, !k, !k -> !q
  return
}

// -----

!q = tensor<1x8x2x4xf32>
func.func @mask_yields_a_number(%q: !q) {
  %o = mw.attention %q, %q, %q mask {
    %j = mw.position key
    // expected-error @+1 {{the mask region must end with an mw.yield of ('i1')}}
    mw.yield %j : i64
  } : !q, !q, !q -> !q
  return
}

// -----

!x = tensor<8x4xf32>
func.func @groups_are_not_integers(%x: !x, %w: tensor<3x4x4xf32>, %groups: tensor<8xf32>) {
  // expected-error @+1 {{needs integers after 'by'}}
  %y = mw.grouped_matmul "le,xem->lm" %x, %w by "l" %groups : !x, tensor<3x4x4xf32>, tensor<8xf32> -> !x
  return
}

// -----

!x = tensor<8x4xf32>
func.func @no_letter_for_the_groups(%x: !x, %w: tensor<4x4xf32>, %groups: tensor<8xi32>) {
  // expected-error @+1 {{to begin with a letter for the groups}}
  %y = mw.grouped_matmul "le,em->lm" %x, %w by "l" %groups : !x, tensor<4x4xf32>, tensor<8xi32> -> !x
  return
}

// -----

!k = tensor<1x8x2x4xbf16>
!v = tensor<1x8x2x1x4xbf16>
func.func @narrow_state(%k: !k, %v: !v, %g: tensor<1x8x2x1xf32>) {
  // expected-error @+1 {{needs a state of 'f32'}}
  %o, %last = mw.recurrence %k, %k, %v decay(%g : tensor<1x8x2x1xf32>) : !k, !k, !v -> !v, tensor<1x2x1x4x4xbf16>
  return
}
