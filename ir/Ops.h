// The `mw` dialect.
#pragma once

#include "ir/DataFlow.h"
#include "ir/FactorRule.h"
#include "ir/IndexMap.h"
#include "ir/NamedSharding.h"
#include "ir/Subscripts.h"
#include "ir/Traits.h"
#include "sharding/Collective.h"
#include "sharding/PipelineSchedule.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"

namespace mw {

// The project is written in MLIR's vocabulary throughout.
using namespace mlir; // NOLINT(google-build-using-namespace)

enum class ScoreDim : uint32_t;
class Pullback;
class TensorBuilder;

// For the generated code below.
bool isSupportedTensor(Type type);
SmallVector<Value> getKernelBuffers(Operation *kernel);
std::array<int64_t, 5> getScoreShape(Value query, Value key);
FloatType getScoreType(Value query);
SmallVector<ScoreDim> parseScoreDims(Attribute letters);

} // namespace mw

#include "ir/dialect.h.inc"
#include "ir/enum.h.inc"

#define GET_ATTRDEF_CLASSES
#include "ir/attrdef.h.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/typedef.h.inc"

// The interfaces refer to the attributes and the types.
#include "ir/op-interface.h.inc"

#define GET_OP_CLASSES
#include "ir/op.h.inc"
