mw_mlir_library(mw_ir . LINK mw_sharding)

foreach(kind IN ITEMS dialect enum attrdef typedef op-interface op)
  mw_tablegen(mw_ir Ops.td ir/${kind}.h.inc -gen-${kind}-decls)
  mw_tablegen(mw_ir Ops.td ir/${kind}.cpp.inc -gen-${kind}-defs)
endforeach()
