# The arithmetic does not see LLVM, and so is optimised whatever the build type.
mw_library(mw_reference_numerics numerics LINK mw_tensors)

add_library(mw_reference STATIC
  Constants.cpp Evaluator.cpp Footprint.cpp Interpreter.cpp Lifetimes.cpp Operations.cpp
  Pullbacks.cpp ScalarRegion.cpp Tape.cpp)
target_link_libraries(mw_reference PUBLIC mw_ir mw_reference_numerics)
mw_use_mlir(mw_reference)
