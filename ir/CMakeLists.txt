mw_mlir_library(mw_ir . LINK mw_sharding)

function(mw_generate source kind)
  mw_tablegen(mw_ir ${source} ir/${kind}.h.inc -gen-${kind}-decls)
  mw_tablegen(mw_ir ${source} ir/${kind}.cpp.inc -gen-${kind}-defs)
endfunction()

foreach(kind IN ITEMS dialect enum attrdef typedef)
  mw_generate(Base.td ${kind})
endforeach()
mw_generate(Interfaces.td op-interface)
mw_generate(Ops.td op)
