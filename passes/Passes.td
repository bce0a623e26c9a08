// The passes, in the order in which the pipeline runs them. The examples leave out the types and
// attributes that do not matter to them; tests/lit has each in full. An op in parentheses stands for
// its result.

include "mlir/Pass/PassBase.td"

def Inline : Pass<"mw-inline", "::mlir::ModuleOp"> {
  let summary = "Inlines every call, and leaves only the entry function";
  let description = [{
    The annotations on a function's results, and on a callee's arguments, become constraints.
    Recursion is an error.
    ```mlir
    %y = call @layer(%x)
    func.func private @layer(%a {mw.axes = #mw.axes<batch>}) { %b = math.exp %a; return %b }
    ```
    becomes
    ```mlir
    %a = mw.constrain %x <batch>
    %y = math.exp %a
    ```
  }];
}

def RecogniseAttention : Pass<"mw-recognise-attention", "::mlir::func::FuncOp"> {
  let summary = "Rewrites einsum, softmax, einsum to mw.attention";
  let description = [{
    Whatever the graph does to the scores moves into the op's scale and regions, and keeps its
    meaning. A sink is recognised as a last column of the scores, or as a term of the sum.
    A softmax that only looks like attention is left alone, with a remark that says why.
    ```mlir
    %products = mw.einsum "bqhd,bkhd->bhqk" %q, %k
    %s = arith.mulf %products, %eighth
    %p = mw.softmax %s along 3
    %o = mw.einsum "bhqk,bkhd->bqhd" %p, %v
    ```
    becomes
    ```mlir
    %o = mw.attention %q, %k, %v scale 0.125    // between reshapes that add the query groups
    ```
  }];
  let dependentDialects = ["::mw::MWDialect"];
}

def RecogniseRaggedDots : Pass<"mw-recognise-ragged-dots", "::mlir::func::FuncOp"> {
  let summary = "Rewrites JAX's dense form of ragged_dot to mw.grouped_matmul";
  let description = [{
    JAX gives each group a copy of all rows, with the other groups' set to 0. Its gradients have the
    same form. As in JAX, no group's size may be negative.
    ```mlir
    %ends = mw.cumsum %sizes along 0
    %copies = arith.select (%starts <= %row and %row < %ends), (mw.broadcast %x), %zeros
    %y = mw.einsum "gmk,gkn->mn" %copies, %w
    ```
    becomes
    ```mlir
    %groups = mw.reduce sum (%ends <= %row) [1]
    %y = mw.grouped_matmul "mk,gkn->mn" %x, %w by "m" %groups
    ```
  }];
  let dependentDialects = ["::mw::MWDialect"];
}

def Normalise : Pass<"mw-normalise", "::mlir::func::FuncOp"> {
  let summary = "Rewrites the program in the fewest kinds of op";
  let description = [{
    Each op that can be decomposed is: softmax into reductions, concatenation into pads. One that
    has a derivative of its own stays whole while a gradient is asked for. A while loop that counts
    between constants becomes a scan, and attention's clauses become its regions.

    Repeated and unused ops go, but nothing is merged across a barrier. Each use of a splat or an
    iota then gets a copy of its own, since a shared one would connect the shardings of unrelated
    tensors.
    ```mlir
    %p = mw.softmax %x along 1
    ```
    becomes
    ```mlir
    %max = mw.reduce max %x [1]
    %e = math.exp (%x - %max)
    %sum = mw.reduce sum %e [1]
    %p = arith.divf %e, %sum                    // with broadcasts of %max and %sum
    ```
  }];
}

def NameAxes : Pass<"mw-name-axes", "::mlir::func::FuncOp"> {
  let summary = "Gives logical names to a program that has no annotation";
  let description = [{
    Batch, length, heads and kv come from the attentions, whose operands are constrained. Embed, mlp
    and vocab come from the matmuls around them. Arguments get the names that reach them. A function
    with the attribute `mw.infer_axes` is treated so even if it has annotations, and keeps the names
    that it has.
    ```mlir
    func.func @main(%x, %wq, ...)
      %q = mw.einsum "ble,ehd->blhd" %x, %wq
      %o = mw.attention %q, %k, %v
    ```
    becomes
    ```mlir
    func.func @main(%x {mw.axes = #mw.axes<batch, length, embed>},
                    %wq {mw.axes = #mw.axes<embed, heads, kv>}, ...)
    ```
  }];
}

def AssignStages : Pass<"mw-assign-stages", "::mlir::func::FuncOp"> {
  let summary = "Divides the largest stack of layers among the stages of the mesh axis `pp`";
  let description = [{
    A loop over layers is a scan that multiplies what it carries by what it slices. It gets `mw.stages`,
    and propagation then shards all that it slices and stacks along their first dimension. Nothing happens
    if a rule or a sharding uses `pp` for anything else.

    If no loop is around it, and its layers treat each row by itself, it gets a loop over micro-batches.
    ```mlir
    %y = mw.scan 32 carry(%x = %rows : tensor<8x64xf32>) slice(%w = %layers : tensor<32x64x64xf32>)
    ```
    becomes
    ```mlir
    %ys = mw.scan 4 slice(%own = %stacked : tensor<4x2x64xf32>) stack(tensor<4x2x64xf32>) {
      %y = mw.scan 32 carry(%x = %own : tensor<2x64xf32>) slice(...) attributes {mw.stages = #mw.sharding<[pp]>}
    ```
  }];
  let options = [
    Option<"interleave", "interleave", "int64_t", "1", "The chunks of layers that each stage holds">,
    Option<"microBatches", "micro-batches", "int64_t", "0", "Into how many the rows are split, or 0 to choose">];
}

def Differentiate : Pass<"mw-differentiate", "::mlir::func::FuncOp"> {
  let summary = "Replaces each mw.gradient by its backward pass";
  let description = [{
    Each op gives its own derivative. A scan gains stacks of the residuals that the
    rematerialisation policy saves, and a reversed scan recomputes the rest. A branch and an
    `mw.remat` are recomputed. An attention gains its row statistics, and an `mw.attention_grad`.
    The gradient of an annotated value is constrained as that value is, and that of a 16-bit value
    is f32.

    A gradient that would have to pass through a while loop is an error. `mw.stop_gradient`,
    `mw.custom_gradient` and `mw.remat` are gone afterwards.
    ```mlir
    %y = mw.einsum "i,ij->j" %x, %w
    %loss = mw.reduce sum %y [0]
    %dw = mw.gradient %loss by %w
    ```
    becomes
    ```mlir
    %dy = mw.broadcast %one []
    %dw = mw.einsum "j,i->ij" %dy, %x
    ```
  }];
  let options = [Option<"remat", "remat", "std::string", "\"none\"", "As --remat, but not auto">];
}

def MarkTokens : Pass<"mw-mark-tokens", "::mlir::func::FuncOp"> {
  let summary = "Notes which dimensions of each einsum's result run along tokens";
  let description = [{
    Tokens are found from how dimensions are used, and not from their names. The lengths of
    attention's queries and keys are tokens. Where a tensor with tokens is multiplied by a weight,
    its other free dimensions are tokens too. Without any attention, the weight is the operand that
    was not computed. `mw-split-gathers` and `mw-block-tokens` read the marks.
    ```mlir
    %h = mw.cumsum %x along 1
    %up = mw.einsum "le,em->lm" %h, %w
    ```
    becomes
    ```mlir
    %up = mw.einsum "le,em->lm" %h, %w {mw.token_dims = array<i64: 0>}
    ```
  }];
}

def Propagate : Pass<"mw-propagate", "::mlir::func::FuncOp"> {
  let summary = "Gives every value logical names and a sharding";
  let description = [{
    The rules turn the names on arguments and constraints into shardings, which then spread in both
    directions along factors and data-flow edges. Shardings that were given outright spread first,
    and then those of each rule in the table's order. Within one round, ops that only pass data on
    go before contractions, and a larger tensor before a smaller.
    ```mlir
    mw.rules [batch -> dp, mlp -> tp]
    func.func @main(%x {mw.axes = #mw.axes<batch, mlp>})
      %y = mw.transpose %x [1, 0]
    ```
    becomes
    ```mlir
    %y = mw.transpose %x [1, 0] {mw.found = [ {axes = #mw.axes<mlp, batch>,
        causes = ["rule mlp -> tp on arg0", "rule batch -> dp on arg0"],
        sharding = #mw.sharding<[tp], [dp]>} ]}
    ```
  }];
}

def ChooseAttention : Pass<"mw-choose-attention", "::mlir::func::FuncOp"> {
  let summary = "Chooses each attention's form, block length and layout";
  let description = [{
    Unless a form is given, the cost model picks the fastest. If the mask would give the devices of
    a ring or an all-gather unequal work, the length is put in zigzag order, and so is every
    dimension that is connected to it. A mask of short reach gets `mw.halo` in place of a ring, and one
    of packed documents gets `mw.stripe`.
    ```mlir
    %o = mw.attention %q, %k, %v causal         // the length is on [sp]
    ```
    becomes
    ```mlir
    %o = mw.attention %q, %k, %v causal {mw.form = "ring", mw.block = 96,
        mw.factors = #mw.sharding<[], [], [], [sp zigzag], [sp zigzag], [], []>}
    ```
  }];
  let options = [
    Option<"form", "form", "std::string", "\"auto\"", "As --attention">,
    Option<"block", "block", "int64_t", "96", "The block length">];
}

def InsertReshards : Pass<"mw-insert-reshards", "::mlir::func::FuncOp"> {
  let summary = "Chooses each op's layout, and moves shardings into the types";
  let description = [{
    An operand that is not sharded as its op needs gets an `mw.reshard` with the cause, outside any
    loop that it does not depend on. A generated tensor is generated again instead. A sum over a
    sharded factor stays partial until something needs it whole, so that partial sums are added
    before they are reduced.
    ```mlir
    %a = mw.einsum "ik,kj->ij" %x, %w           // k is on [tp]
    %y = math.exp %a
    ```
    becomes
    ```mlir
    %a = mw.einsum "ik,kj->ij" %x, %w -> tensor<8x8xf32, #mw.sharding<[], [] partial sum [tp]>>
    %whole = mw.reshard %a because "the einsum sums over ..."
    %y = math.exp %whole
    ```
  }];
}

def PlainBoundary : Pass<"mw-plain-boundary", "::mlir::func::FuncOp"> {
  let summary = "Reshards the arguments and results from and to shardings that XLA can express";
  let description = [{
    Those take whole mesh axes, in contiguous shards without padding. Only `--target xla` runs this pass.
    ```mlir
    func.func @main(%x: tensor<8xf32, #mw.sharding<[sp zigzag]>>)
    ```
    becomes
    ```mlir
    func.func @main(%plain: tensor<8xf32, #mw.sharding<[sp]>>) {
      %x = mw.reshard %plain because "..." : ... -> tensor<8xf32, #mw.sharding<[sp zigzag]>>
    ```
  }];
}

def VerifyShardings : Pass<"mw-verify-shardings", "::mlir::func::FuncOp"> {
  let summary = "Checks that each op can run on its local shards without communication";
  let description = [{
    The operands and results must agree on how each factor is sharded, and a value must be partial
    over exactly the axes that shard what was summed. The pass changes nothing.
    ```mlir
    %sum = mw.reduce sum %x [0] : tensor<8xf32, #mw.sharding<[tp]>> -> tensor<f32>
    ```
    becomes
    ```mlir
    // error: gives result 0 as <partial sum [tp]>, but its type says <>
    ```
  }];
}

def Partition : Pass<"mw-partition", "::mlir::func::FuncOp"> {
  let summary = "Rewrites the function to what one device runs";
  let description = [{
    Tensors become local shards, reshards become collectives, and attention becomes kernels in its
    chosen form. Padding is selected away before it can enter a reduction. A sort becomes a kernel,
    and a top-k along a sharded dimension gathers only each device's best k. A ring sends the latent of
    its keys and values where that is faster. Grouped matmuls note how their experts are sharded.
    ```mlir
    %y = math.exp %x : tensor<8x8xf32, #mw.sharding<[sp], []>>                 // sp = 4
    %z = mw.reshard %y -> tensor<8x8xf32, #mw.sharding<[], [sp]>>
    ```
    becomes
    ```mlir
    %y = math.exp %x : tensor<2x8xf32>
    %future = mw.start "all-to-all" <[sp]> %y -> <tensor<8x2xf32>>
    %z = mw.wait %future
    ```
  }];
}

def SplitGathers : Pass<"mw-split-gathers", "::mlir::func::FuncOp"> {
  let summary = "Gathers tokens in chunks, each of which is in flight while the one before is multiplied";
  let description = [{
    A chunk is the same range of every device's local shard. It goes through the einsums that read
    the tokens and on to a reduce-scatter, where there is one, so a tensor-parallel MLP overlaps
    both of its collectives. What is needed whole is joined by a copy. The gather of a weight, and
    any gather whose chunks would save no time, stay as they are.
    ```mlir
    %x = mw.wait (mw.start "all-gather" <[tp]> %shard)
    %y = mw.einsum "te,ef->tf" %x, %w {mw.token_dims = array<i64: 0>}
    ```
    becomes
    ```mlir
    %first = mw.start "all-gather" <[tp]> (mw.slice %shard [0, 0])
    %second = mw.start "all-gather" <[tp]> (mw.slice %shard [256, 0])
    %y0 = mw.einsum "te,ef->tf" (mw.wait %first), %w
    %y1 = mw.einsum "te,ef->tf" (mw.wait %second), %w                          // joined into %y
    ```
  }];
}

def BlockTokens : Pass<"mw-block-tokens", "::mlir::func::FuncOp"> {
  let summary = "Runs the ops around a wide tensor on a block of the tokens at a time";
  let description = [{
    An einsum whose result has over 1.5 times the elements of its tokens is a seed. Its result, and
    all that is as wide and connected to it, then exists for one block only. What is summed over the
    tokens becomes a carry, and the narrow results become stacks. A wide tensor that is needed whole
    anyway is left alone.
    ```mlir
    %up = mw.einsum "le,em->lm" %x, %w {mw.token_dims = array<i64: 0>} -> tensor<12x8xf32>
    %y = mw.einsum "lm,em->le" %up, %w -> tensor<12x2xf32>
    ```
    becomes
    ```mlir
    %y = mw.scan 3 slice(%block = %x : tensor<3x4x2xf32>) stack(tensor<3x4x2xf32>) {
      %up = mw.einsum "le,em->lm" %block, %w -> tensor<4x8xf32>
      mw.yield (mw.einsum "lm,em->le" %up, %w)
    }
    ```
  }];
  let options = [Option<"tokens", "tokens", "int64_t", "2048", "The most in a block, or 0 for all">];
}

def DispatchExperts : Pass<"mw-dispatch-experts", "::mlir::func::FuncOp"> {
  let summary = "Takes the rows of grouped matmuls to the devices of their experts";
  let description = [{
    Grouped matmuls with the same groups, and the work on single rows between them, are one region, to
    which rows travel once. They go in rounds of fixed capacity: the usual rounds hold a balanced
    routing with a quarter to spare, and a loop takes whatever is left, so no row is dropped. Up to
    `few-rows`, one round has room for any routing.
    ```mlir
    %h = mw.grouped_matmul "le,xme->lkm" %x, %up by "lk" %experts {mw.experts = ...}
    %y = mw.grouped_matmul "lkm,xem->le" (math.tanh %h), %down by "lk" %experts {mw.experts = ...}
    ```
    becomes, in the form `all-to-all`,
    ```mlir
    %rows, %own = mw.start "all-to-all" (mw.gather %x, %slots), ...
    %h = mw.grouped_matmul "le,xme->lkm" %rows, %up by "lk" %own
    %back = mw.start "all-to-all" (mw.grouped_matmul "lkm,xem->le" (math.tanh %h), %down by "lk" %own)
    %first = mw.reduce sum (mw.gather %back, %places) [1]
    %y = mw.while carry(%overflows, %round, %first) {...}
    ```
    In the form `gather`, the tokens are all-gathered, each device picks its own rows, and the results
    are reduce-scattered.
  }];
  let options = [
    Option<"form", "form", "std::string", "\"auto\"", "auto, gather or all-to-all">,
    Option<"fewRows", "few-rows", "int64_t", "2048", "The most rows of a round that has room for any routing">];
}

def SplitSums : Pass<"mw-split-sums", "::mlir::func::FuncOp"> {
  let summary = "Computes a large partial sum in chunks, each of which is in flight during the next";
  let description = [{
    An einsum whose result is all-reduced or reduce-scattered is split along a dimension that the
    collective leaves whole, into up to four chunks. One whose collective already overlaps other
    work is left alone.
    ```mlir
    %terms = mw.einsum "ik,kj->ij" %x, %w -> tensor<1024x1024xf32>
    %y = mw.wait (mw.start "reduce-scatter" <[tp]> %terms)
    ```
    becomes
    ```mlir
    %first = mw.start "reduce-scatter" <[tp]> (mw.einsum ... -> tensor<1024x512xf32>)
    %second = mw.start "reduce-scatter" <[tp]> (mw.einsum ... -> tensor<1024x512xf32>)
    %y0 = mw.wait %first
    %y1 = mw.wait %second                                                      // joined into %y
    ```
  }];
}

def ScheduleStages : Pass<"mw-schedule-stages", "::mlir::func::FuncOp"> {
  let summary = "Turns a loop over micro-batches into a loop over the ticks of a pipeline";
  let description = [{
    In each tick, a stage takes one micro-batch forward through its layers and one backward, and passes
    both on. What comes before the layers runs on the first stage, and the loss on the last. Sums are added up over
    the stages after the last tick. A staged loop that is in no such loop runs as a pipeline of one micro-batch.
    ```mlir
    mw.stage_loop "ticks" {
      %back = mw.start "permute" <[pp]> %cotangents
      mw.stage_loop "entering" { /* the embedding */ }
      mw.stage_loop "micro-batch" { mw.stage_loop "slot" { mw.stage_loop "layers" { ... } } }
      %on = mw.start "permute" <[pp]> %activations
      mw.wait %back
      mw.stage_loop "entering" backward { /* the loss */ }
      mw.stage_loop "micro-batch" backward { ... }
      mw.stage_loop "leaving" backward { /* the embedding's gradient */ }
      mw.wait %on
    }
    ```
  }];
}

def Fuse : Pass<"mw-fuse", "::mlir::func::FuncOp"> {
  let summary = "Groups the ops into kernels";
  let description = [{
    Broadcasts, transposes, slices and reversals become strides. Elementwise work joins the
    kernel that uses it, or the matmul that feeds it; in a sum of products, each matmul adds its own.
    A reshape that is left over costs nothing. Nothing fuses across a barrier, which is then erased.

    A value that several kernels need, or that a broadcast repeats, is stored, unless it takes little
    arithmetic on tensors that are no larger than itself: then each kernel recomputes it. State that is
    updated in place is never read again for that.
    ```mlir
    %y = math.exp %x : tensor<4x8xf32>
    %sum = mw.reduce sum %y [1]
    ```
    becomes
    ```mlir
    %sum = mw.map_kernel [4, 8] reduce sum 1 {
      %element = mw.load %x <[8, 1]>
      mw.yield (math.exp %element)
    }
    ```
  }];
}

def Overlap : Pass<"mw-overlap", "::mlir::func::FuncOp"> {
  let summary = "Moves collectives apart from their waits";
  let description = [{
    A wait moves down towards its first use. A start moves up past one matmul or attention, and past
    the nearby starts whose results are needed later than its own. If nothing is then between the
    two, nearby matmuls of weights' gradients are moved there.
    ```mlir
    %b = mw.matmul_kernel %a, %x
    %future = mw.start "all-gather" <[fsdp]> %shard
    %c = mw.matmul_kernel %b, (mw.wait %future)
    ```
    becomes
    ```mlir
    %future = mw.start "all-gather" <[fsdp]> %shard
    %b = mw.matmul_kernel %a, %x
    %c = mw.matmul_kernel %b, (mw.wait %future)
    ```
  }];
}

def GroupCollectives : Pass<"mw-group-collectives", "::mlir::func::FuncOp"> {
  let summary = "Lets small collectives share a launch of NCCL with their neighbours";
  let description = [{
    A small start moves to just before another over the same axes, and gets `mw.groups_with_next`. It
    prefers an earlier one. It joins a later one only before its own wait, and a large one only if no
    kernel would then wait longer.
    ```mlir
    %weights = mw.start "all-gather" <[fsdp]> %matrix
    %y = mw.matmul_kernel %x, %x
    %gains = mw.start "all-gather" <[fsdp]> %vector
    ```
    becomes
    ```mlir
    %gains = mw.start "all-gather" <[fsdp]> %vector {mw.groups_with_next}
    %weights = mw.start "all-gather" <[fsdp]> %matrix
    %y = mw.matmul_kernel %x, %x
    ```
  }];
  let options = [Option<"ordered", "ordered", "bool", "false", "Reductions are not left to NCCL">];
}

def AllowForLinks : Pass<"mw-allow-for-links", "::mlir::func::FuncOp"> {
  let summary = "Gives each collective the time that it needs on the machine's links";
  let description = [{
    Transfers queue on the links, so each must leave time for those after it. Where the kernels
    would be held up, a start moves up and a wait down, each past at most three more matmuls or
    attentions.
    ```mlir
    %b = mw.matmul_kernel %a, %x                             // 0.34 ms
    %future = mw.start "all-gather" <[fsdp]> %shard          // 0.55 ms
    %c = mw.matmul_kernel %b, %x                             // 0.34 ms
    %w = mw.wait %future
    ```
    becomes
    ```mlir
    %future = mw.start "all-gather" <[fsdp]> %shard
    %b = mw.matmul_kernel %a, %x
    %c = mw.matmul_kernel %b, %x
    %w = mw.wait %future
    ```
  }];
}

def InsertCopies : Pass<"mw-insert-copies", "::mlir::func::FuncOp"> {
  let summary = "Copies what a loop or a branch cannot compute in place";
  let description = [{
    Afterwards all the values on a data-flow edge can have the same memory: a carry's initial value
    and each iteration's, a stack's slice and what is yielded for it, a branch's result and what
    each region yields. State is never copied: if it cannot be updated in place, that is an error.
    ```mlir
    %last = mw.scan 3 carry(%c = %argument) {
      %next = mw.matmul_kernel %c, %c
      mw.yield %next
    }
    ```
    becomes
    ```mlir
    %last = mw.scan 3 carry(%c = (mw.copy %argument)) {
      %next = mw.matmul_kernel %c, %c
      mw.yield (mw.copy %next)
    }
    ```
  }];
}

def GroupKernels : Pass<"mw-group-kernels", "::mlir::func::FuncOp"> {
  let summary = "Lets small, independent kernels share a launch";
  let description = [{
    A small kernel moves up to join an earlier one that it does not depend on. It passes no
    collective, copy or control flow, and no reader of the state that it overwrites. One whose result
    is a carry or a stack stays where it is. A map that reads only arguments, or that updates one in
    place, is grouped at any size.
    ```mlir
    %q = mw.matmul_kernel %x, %wq
    %rotated = mw.map_kernel {mw.load %q ...}
    %k = mw.matmul_kernel %x, %wk
    ```
    becomes
    ```mlir
    %q, %k = mw.kernel_group {mw.yield (mw.matmul_kernel %x, %wq), (mw.matmul_kernel %x, %wk)}
    %rotated = mw.map_kernel {mw.load %q ...}
    ```
  }];
}

def PrintMemoryPlan : Pass<"mw-print-memory-plan", "::mlir::func::FuncOp"> {
  let summary = "Notes each result's place in the arena, for inspection";
  let description = [{
    Values whose lifetimes do not overlap use the same memory. Kernels are taken to need no
    workspace.
    ```mlir
    %a = mw.matmul_kernel %x, %x
    %b = mw.matmul_kernel %a, %x
    %c = mw.matmul_kernel %b, %x
    ```
    becomes
    ```mlir
    %a = mw.matmul_kernel %x, %x {mw.places = ["arena + 0"]}
    %b = mw.matmul_kernel %a, %x {mw.places = ["arena + 256"]}
    %c = mw.matmul_kernel %b, %x {mw.places = ["arena + 0"]}
    ```
  }];
}
