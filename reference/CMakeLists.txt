# The arithmetic does not see LLVM, and so is optimised whatever the build type.
mw_library(mw_reference_numerics numerics LINK mw_tensors)
mw_mlir_library(mw_reference . EXCEPT numerics LINK mw_ir mw_reference_numerics)
