// Loops and branches. Each says through data-flow edges how tensors pass through it.

#ifndef MW_IR_CONTROL_FLOW_OPS_TD
#define MW_IR_CONTROL_FLOW_OPS_TD

include "ir/Base.td"

class MW_RegionOp<string mnemonic, list<string> methods = [], list<Trait> traits = []>
    : MW_Op<mnemonic, traits # [RecursiveMemoryEffects, RecursivelySpeculatable, SingleBlock,
                                DeclareOpInterfaceMethods<MW_DataFlowOpInterface, methods>]> {
  let results = (outs Variadic<MW_Tensor>:$results);
  let hasRegionVerifier = 1;
}

def MW_ScanOp : MW_RegionOp<"scan", ["eraseEdgeOperand", "getExpectedRuns"],
                            [MW_Loop, AttrSizedOperandSegments]> {
  let summary = "A counted loop that carries values, reads slices and stacks results";
  let description = [{
    ```mlir
    %last, %all = mw.scan 32 carry(%x = %first : tensor<64xf32>)
                             slice(%w = %layers : tensor<32x64xf32>) stack(tensor<32x64xf32>) {
      %y = arith.mulf %x, %w : tensor<64xf32>
      mw.yield %y, %y : tensor<64xf32>, tensor<64xf32>
    }
    ```
    Iteration i sees index i of each sliced operand's first dimension, and yields the next carries and
    then index i of each stacked result. With `reverse` after the trip count, i runs downwards. The body
    may use values from outside. The results are the last carries, and then the stacks.
  }];
  // `turns` is the trip count. The name is part of the op's generic text.
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$turns, UnitAttr:$reverse,
                       Variadic<MW_Tensor>:$inits, Variadic<MW_Tensor>:$sliced);
  let regions = (region SizedRegion<1>:$region);
  let builders = [
    // Makes a body with its arguments and no terminator.
    OpBuilder<(ins "int64_t":$tripCount, "::mlir::ValueRange":$inits, "::mlir::ValueRange":$sliced,
                   "::mlir::TypeRange":$stackTypes, CArg<"bool", "false">:$reverse)>];
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    int64_t getTripCount() { return getTurnsAttr().getInt(); }
    size_t getNumCarries() { return getInits().size(); }
    ::mlir::Block::BlockArgListType getCarries() {
      return getBody()->getArguments().take_front(getNumCarries());
    }
    ::mlir::Block::BlockArgListType getSlices() {
      return getBody()->getArguments().drop_front(getNumCarries());
    }
    ::mlir::ResultRange getStacks() { return getResults().drop_front(getNumCarries()); }
    ::mlir::Operation *getYield() { return getBody()->getTerminator(); }

    /// Replaces this op by one that also stacks `values` of its body, as its last results.
    ScanOp withStacked(::mlir::ValueRange values);

    /// The type of one index of the first dimension.
    static ::mlir::RankedTensorType sliceType(::mlir::Type stack);
  }];
}

def MW_WhileOp : MW_RegionOp<"while", ["getPredicate", "getExpectedRuns"], [MW_Loop]> {
  let summary = "A loop that runs for as long as its first carry is true";
  let description = [{
    ```mlir
    %done, %y = mw.while carry(%again = %true : tensor<i1>, %x = %first : tensor<f32>) {
      %next = arith.addf %x, %x : tensor<f32>
      %more = arith.cmpf olt, %next, %limit : tensor<f32>
      mw.yield %more, %next : tensor<i1>, tensor<f32>
    }
    ```
    The first carry is a `tensor<i1>`; if it starts false, the body never runs. The body may use values
    from outside, and the results are the last carries. `mw.scan while` is another spelling of this op.

    A loop that counts an integer from one constant to another becomes an `mw.scan`. Any other cannot be
    differentiated, and its predicted cost is that of one iteration.
  }];
  let arguments = (ins Variadic<MW_Tensor>:$inits);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let builders = [
    // Makes a body with its arguments and no terminator.
    OpBuilder<(ins "::mlir::ValueRange":$inits)>];
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    /// Marks a loop that is not expected to run at all. Its predicted cost is 0.
    static constexpr ::llvm::StringLiteral kRareAttr = "mw.rare";

    ::mlir::Block::BlockArgListType getCarries() { return getBody()->getArguments(); }
    ::mlir::Operation *getYield() { return getBody()->getTerminator(); }
  }];
}

def MW_IfOp : MW_RegionOp<"if", ["getPredicate"], [NoRegionArguments]> {
  let summary = "Runs one of two regions";
  let description = [{
    ```mlir
    %y = mw.if %positive -> tensor<8xf32> {
      %root = math.sqrt %x : tensor<8xf32>
      mw.yield %root : tensor<8xf32>
    } else {
      mw.yield %x : tensor<8xf32>
    }
    ```
    The condition is a `tensor<i1>`, so all devices take the same branch. The other branch is not run,
    and has no part in the gradient either. The backward pass recomputes the branch that was taken.
    Predicted arithmetic and time are the dearer branch's, and both branches' collectives are listed.
  }];
  let arguments = (ins 0DTensorOf<[I1]>:$condition);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let skipDefaultBuilders = 1;
  let builders = [
    // Makes both blocks, without terminators.
    OpBuilder<(ins "::mlir::TypeRange":$results, "::mlir::Value":$condition)>];
  let assemblyFormat = [{
    custom<Condition>($condition, type($condition)) (`->` type($results)^)? attr-dict-with-keyword
    $thenRegion `else` $elseRegion
  }];
}

#endif
