mw_mlir_library(mw_passes . OPTIMISED LINK mw_ir mw_machine)
mw_tablegen(mw_passes Passes.td passes/Passes.h.inc -gen-pass-decls -name Meshwright)
