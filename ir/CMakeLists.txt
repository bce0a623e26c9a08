mw_mlir_library(mw_ir . OPTIMISED LINK mw_sharding mw_tensors)

# The dialect's declarations are in the precompiled header.
add_custom_target(mw_ir_generated)
foreach(level IN LISTS MW_MLIR_LEVELS)
  add_dependencies(mw_mlir_${level} mw_ir_generated)
endforeach()

function(mw_generate source kind)
  mw_tablegen(mw_ir_generated ${source} ir/${kind}.h.inc -gen-${kind}-decls)
  mw_tablegen(mw_ir_generated ${source} ir/${kind}.cpp.inc -gen-${kind}-defs)
endfunction()

foreach(kind IN ITEMS dialect enum attrdef typedef)
  mw_generate(Base.td ${kind})
endforeach()
mw_generate(Interfaces.td op-interface)
mw_generate(Ops.td op)
