// Runs the compiler's passes and pipelines, as mlir-opt does.

#include "ir/Program.h"
#include "passes/Passes.h"
#include "passes/Pipelines.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mw::registerDialects(registry);
  mw::registerMeshwrightPasses();
  mw::registerPipelines();
  mlir::registerTransformsPasses();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Meshwright's passes\n", registry));
}
