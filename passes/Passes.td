// The passes, in the order in which the pipeline runs them.

include "mlir/Pass/PassBase.td"

def Inline : Pass<"mw-inline", "::mlir::ModuleOp"> {
  let summary = "Inlines every call, and leaves only the entry function";
  let description = [{
    The annotations on results, and on a callee's arguments, become constraints.
  }];
}

def RecogniseAttention : Pass<"mw-recognise-attention", "::mlir::func::FuncOp"> {
  let summary = "Rewrites einsum, softmax, einsum to mw.attention";
  let description = [{
    Whatever the graph does to the scores moves into the op's regions, and keeps its meaning. A
    softmax that only looks like attention is left alone, with a remark that says why.
  }];
  let dependentDialects = ["::mw::MWDialect"];
}

def Normalise : Pass<"mw-normalise", "::mlir::func::FuncOp"> {
  let summary = "Rewrites the program in the fewest kinds of op";
  let description = [{
    Softmax becomes reductions, concatenation becomes pads, and attention's clauses become its two
    regions. Each use of a splat or an iota gets a copy of
    its own, since a shared one would tie the shardings of unrelated tensors together.
  }];
}

def NameAxes : Pass<"mw-name-axes", "::mlir::func::FuncOp"> {
  let summary = "Gives logical names to a program that has no annotation";
  let description = [{
    Batch, length, heads and kv come from the attentions, whose operands are constrained. Embed, mlp
    and vocab come from the matmuls around them. Arguments get the names that reach them. A function
    with the attribute `mw.infer_axes` is treated so even if it has annotations.
  }];
}

def Differentiate : Pass<"mw-differentiate", "::mlir::func::FuncOp"> {
  let summary = "Replaces each mw.gradient by its backward pass";
  let description = [{
    A loop gains stacks of what its backward loop reads, and that loop computes the rest again. An
    attention gains its statistics, and an `mw.attention_grad`. The gradient of an annotated value is
    constrained as that value is.
  }];
  let options = [Option<"remat", "remat", "std::string", "\"none\"", "As --remat, but not auto">];
}

def MarkTokens : Pass<"mw-mark-tokens", "::mlir::func::FuncOp"> {
  let summary = "Notes which dimensions of each einsum's result run along tokens";
  let description = [{
    Queries and keys are tokens, and so is whatever a weight is applied to each of.
  }];
}

def Propagate : Pass<"mw-propagate", "::mlir::func::FuncOp"> {
  let summary = "Gives every value logical names and a sharding";
  let description = [{
    The rules turn the names on arguments and constraints into shardings, which then spread along
    factors in both directions. Shardings that were given outright spread first, and then those of each
    rule in the table's order; within one such round, ops that only pass data on go before contractions,
    and a larger tensor before a smaller. The findings are left in `mw.found` attributes.
  }];
}

def ChooseAttention : Pass<"mw-choose-attention", "::mlir::func::FuncOp"> {
  let summary = "Chooses each attention's form, block length and layout";
  let description = [{
    If the mask would give the devices of a ring or an all-gather unequal work, the length is put in
    zigzag order, and so is every dimension that is tied to it.
  }];
  let options = [
    Option<"form", "form", "std::string", "\"auto\"", "As --attention">,
    Option<"block", "block", "int64_t", "96", "The block length">];
}

def InsertReshards : Pass<"mw-insert-reshards", "::mlir::func::FuncOp"> {
  let summary = "Chooses each op's layout, and moves shardings into the types";
  let description = [{
    An operand that is not as its op needs it gets an `mw.reshard` with the cause. A sum over a cut factor
    is partial until something needs it whole, so that partial sums are added before they are reduced.
  }];
}

def VerifyShardings : Pass<"mw-verify-shardings", "::mlir::func::FuncOp"> {
  let summary = "Checks that each op can run on its tiles without communication";
  let description = [{
    The operands and results must agree on how each factor is cut, and a value must be partial over
    exactly the axes that cut what was summed.
  }];
}

def Partition : Pass<"mw-partition", "::mlir::func::FuncOp"> {
  let summary = "Rewrites the function to what one device runs";
  let description = [{
    Tensors become tiles, reshards become collectives, and attention becomes kernels in its chosen form.
    Padding is selected away before it can enter a reduction.
  }];
}

def SplitGathers : Pass<"mw-split-gathers", "::mlir::func::FuncOp"> {
  let summary = "Gathers tokens in parts, each of which travels while the one before is multiplied";
  let description = [{
    A part is the same piece of every device's tile. It goes through the einsums that read the tokens and
    on to a reduce-scatter, where there is one, so a tensor-parallel MLP overlaps both of its collectives.
    What is needed whole is joined by a copy. A gather stays as it is unless that saves time.
  }];
}

def BlockTokens : Pass<"mw-block-tokens", "::mlir::func::FuncOp"> {
  let summary = "Runs the ops around a wide tensor on a block of the tokens at a time";
  let description = [{
    An einsum that makes more than half as many elements again as its tokens had is a seed. Its result,
    and all that is as wide and connected to it, then exists for one block only. What is summed over the
    tokens becomes a carry, and the narrow results become stacks.
  }];
  let options = [Option<"tokens", "tokens", "int64_t", "2048", "The most in a block, or 0 for all">];
}

def SplitSums : Pass<"mw-split-sums", "::mlir::func::FuncOp"> {
  let summary = "Computes a large partial sum in parts, each of which travels during the next";
  let description = [{
    An einsum whose result is all-reduced or reduce-scattered is cut along a dimension that the
    collective leaves whole, into up to four parts. One that has work to hide behind already is left.
  }];
}

def Fuse : Pass<"mw-fuse", "::mlir::func::FuncOp"> {
  let summary = "Groups the ops into kernels";
  let description = [{
    Broadcasts, transposes, slices and reversals become strides. Elementwise work joins the kernel that
    uses it, or the matmul that feeds it. A reshape that is left over costs nothing.
  }];
}

def Overlap : Pass<"mw-overlap", "::mlir::func::FuncOp"> {
  let summary = "Moves collectives apart from their waits";
  let description = [{
    A wait moves down towards its first use. A start moves up past one matmul or attention, and past the
    nearby starts whose results are needed later than its own. Where nothing then lies between the two, the
    matmuls of weights' gradients from around them go there.
  }];
}

def AllowForLinks : Pass<"mw-allow-for-links", "::mlir::func::FuncOp"> {
  let summary = "Gives each collective the time that it needs on the machine's links";
  let description = [{
    Transfers queue on the links, so each must leave time for those after it. Where the kernels would be
    held up, a start moves up and a wait down, each past at most three more matmuls or attentions.
  }];
}

def InsertCopies : Pass<"mw-insert-copies", "::mlir::func::FuncOp"> {
  let summary = "Copies what a loop cannot carry or stack in place";
  let description = [{
    Afterwards each carry's first value, and each value that a turn yields, can be computed straight into
    the memory of its carry or its slice of a stack.
  }];
}

def PrintMemoryPlan : Pass<"mw-print-memory-plan", "::mlir::func::FuncOp"> {
  let summary = "Notes each result's place in the arena, for inspection";
  let description = [{
    The notes are `mw.places` attributes. Kernels are taken to need no workspace.
  }];
}
