// All that the emitters need of the `llvm` dialect.
#include "codegen/cpu/emit/Builder.h"

#include "runtime/Executable.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mw::cpu {

static SmallVector<Value> valuesOf(ArrayRef<Expr> expressions) {
  return llvm::map_to_vector(expressions, [](Expr x) { return x.value(); });
}

static SmallVector<Type> typesOf(ArrayRef<Expr> expressions) {
  return llvm::map_to_vector(expressions, [](Expr x) { return x.type(); });
}

//===------------------------------------------------------------------------------------------===//
// Memory
//===------------------------------------------------------------------------------------------===//

static uint32_t alignmentOf(Type element) {
  return element.isIntOrFloat() ? llvm::divideCeil(element.getIntOrFloatBitWidth(), 8)
                                : alignof(void *);
}

Pointer Pointer::operator+(Expr offset) const {
  if (offset.is(0))
    return *this;
  Builder &b = address.builder();
  return {b.create<LLVM::GEPOp>(vectorOf(b.pointer, offset.lanes()), element, address.value(),
                                ValueRange{b.typed(offset).value()}),
          element};
}

Expr Pointer::load(int lanes, Expr mask) const {
  Builder &b = address.builder();
  Type type = vectorOf(element, lanes);
  if (address.lanes() == 1 && !mask)
    return b.create<LLVM::LoadOp>(type, address.value(), alignmentOf(element));
  Value zero = b.as(type, 0).value();
  Value enabled = b.as(vectorOf(b.i1, lanes), mask ? mask : 1).value();
  if (address.lanes() == 1)
    return b.create<LLVM::MaskedLoadOp>(type, address.value(), enabled, zero, alignmentOf(element));
  return b.create<LLVM::masked_gather>(type, address.value(), enabled, ValueRange{zero},
                                       alignmentOf(element));
}

Expr Pointer::loadInOrder(int lanes) const {
  return address.builder().create<LLVM::LoadOp>(vectorOf(element, lanes), address.value(),
                                                alignmentOf(element), /*isVolatile=*/true);
}

void Pointer::store(Expr value, Expr mask) const {
  Builder &b = address.builder();
  Value data = value.value(), place = address.value();
  if (address.lanes() == 1 && !mask) {
    LLVM::StoreOp::create(b.ops, b.location, data, place, alignmentOf(element));
    return;
  }
  Value enabled = b.as(vectorOf(b.i1, value.lanes()), mask ? mask : 1).value();
  if (address.lanes() == 1)
    LLVM::MaskedStoreOp::create(b.ops, b.location, data, place, enabled, alignmentOf(element));
  else
    LLVM::masked_scatter::create(b.ops, b.location, data, place, enabled, alignmentOf(element));
}

void Pointer::prefetch() const {
  constexpr uint32_t kRead = 0, kSecondLevel = 2, kData = 1;
  Builder &b = address.builder();
  LLVM::Prefetch::create(b.ops, b.location, address.value(), kRead, kSecondLevel, kData);
}

void Variable::set(Expr value) const {
  slot.store(slot.address.builder().as(vectorOf(slot.element, lanes), value));
}

Pointer Builder::stack(Type element, int64_t count) {
  OpBuilder::InsertionGuard guard(ops);
  ops.setInsertionPointToStart(&ops.getBlock()->getParent()->front());
  return {create<LLVM::AllocaOp>(pointer, element, typed(count).value(), kBufferAlignment),
          element};
}

Variable Builder::variable(Type type, Expr initial) {
  initial = as(type, initial);
  Variable result(stack(type, 1).as(initial.element()), initial.lanes());
  result.set(initial);
  return result;
}

//===------------------------------------------------------------------------------------------===//
// Functions
//===------------------------------------------------------------------------------------------===//

Builder::Builder(ModuleOp module, const CpuSubtarget &subtarget)
    : subtarget(subtarget), i1(IntegerType::get(module.getContext(), 1)),
      i8(IntegerType::get(module.getContext(), 8)), i16(IntegerType::get(module.getContext(), 16)),
      i32(IntegerType::get(module.getContext(), 32)),
      i64(IntegerType::get(module.getContext(), 64)),
      i128(IntegerType::get(module.getContext(), 128)), f16(Float16Type::get(module.getContext())),
      f32(Float32Type::get(module.getContext())), f64(Float64Type::get(module.getContext())),
      pointer(LLVM::LLVMPointerType::get(module.getContext())), module(module),
      ops(module.getContext()), location(module.getLoc()) {}

void Builder::define(StringRef name, ArrayRef<Type> parameters, bool exported, FunctionBody body) {
  OpBuilder::InsertionGuard guard(ops);
  ops.setInsertionPointToEnd(module.getBody());
  Type result = exported ? i64 : LLVM::LLVMVoidType::get(ops.getContext());
  auto function = LLVM::LLVMFuncOp::create(ops, location, name,
                                           LLVM::LLVMFunctionType::get(result, parameters));
  function.setVisibility_(exported ? LLVM::Visibility::Default : LLVM::Visibility::Hidden);
  function.setNoUnwind(true);
  ops.setInsertionPointToStart(function.addEntryBlock(ops));
  Expr returned = body(llvm::map_to_vector(function.getArguments(),
                                           [&](Value argument) { return Expr(*this, argument); }));
  LLVM::ReturnOp::create(ops, location, exported ? typed(returned).value() : Value());
}

void Builder::exportFunction(StringRef name, ArrayRef<Type> parameters, FunctionBody body) {
  define(name, parameters, /*exported=*/true, body);
}

void Builder::callShared(StringRef name, ArrayRef<Expr> arguments,
                         function_ref<void(ArrayRef<Expr>)> body) {
  auto values = llvm::map_to_vector(arguments, [&](Expr x) { return typed(x); });
  std::string symbol = ("shared." + name).str();
  if (!module.lookupSymbol(symbol))
    define(symbol, typesOf(values), /*exported=*/false, [&](ArrayRef<Expr> parameters) {
      body(parameters);
      return Expr();
    });
  LLVM::CallOp::create(ops, location, module.lookupSymbol<LLVM::LLVMFuncOp>(symbol),
                       valuesOf(values));
}

Expr Builder::callLibrary(StringRef name, ArrayRef<Expr> arguments) {
  auto function = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!function) {
    OpBuilder atEnd = OpBuilder::atBlockEnd(module.getBody());
    function = LLVM::LLVMFuncOp::create(
        atEnd, location, name,
        LLVM::LLVMFunctionType::get(arguments[0].type(), typesOf(arguments)));
  }
  return create<LLVM::CallOp>(function, valuesOf(arguments));
}

Expr Builder::intrinsic(StringRef name, Type result, ArrayRef<Expr> arguments) {
  return create<LLVM::CallIntrinsicOp>(result, ops.getStringAttr(name), valuesOf(arguments));
}

//===------------------------------------------------------------------------------------------===//
// Control flow
//===------------------------------------------------------------------------------------------===//

Block *Builder::newBlock() { return &ops.getBlock()->getParent()->emplaceBlock(); }

// Loops test at the bottom, which is the form that LLVM would otherwise need a pass to reach.
void Builder::loop(Expr begin, Expr end, int64_t step, function_ref<void(Expr)> body) {
  when(begin < end, [&] {
    if (begin.known() && end.known() && *begin.known() + step >= *end.known())
      return body(begin);
    Block *top = newBlock();
    Expr index(*this, top->addArgument(i64, location));
    LLVM::BrOp::create(ops, location, ValueRange{typed(begin).value()}, top);
    ops.setInsertionPointToEnd(top);
    body(index);
    Expr next = index + step;
    Block *after = newBlock();
    LLVM::CondBrOp::create(ops, location, (next < end).value(), top, ValueRange{next.value()},
                           after, ValueRange{});
    ops.setInsertionPointToEnd(after);
  });
}

void Builder::when(Expr condition, function_ref<void()> then, function_ref<void()> otherwise) {
  if (condition.known()) {
    if (function_ref<void()> taken = condition.is(0) ? otherwise : then)
      taken();
    return;
  }
  Block *ifTrue = newBlock(), *ifFalse = newBlock(), *after = newBlock();
  LLVM::CondBrOp::create(ops, location, condition.value(), ifTrue, ifFalse);
  for (auto [block, body] : {std::pair(ifTrue, then), std::pair(ifFalse, otherwise)}) {
    ops.setInsertionPointToEnd(block);
    if (body)
      body();
    LLVM::BrOp::create(ops, location, after);
  }
  ops.setInsertionPointToEnd(after);
}

//===------------------------------------------------------------------------------------------===//
// Values
//===------------------------------------------------------------------------------------------===//

Expr Builder::createLike(Operation *model, ArrayRef<Expr> operands, Type result) {
  OperationState state(location, model->getName());
  state.addOperands(valuesOf(operands));
  state.addTypes(result);
  if (Attribute predicate = model->getAttr("predicate"))
    state.addAttribute("predicate", predicate);
  return {*this, ops.create(state)->getResult(0)};
}

static TypedAttr attributeOf(Type element, Expr literal) {
  if (isa<FloatType>(element))
    return FloatAttr::get(element, literal.literal());
  APInt bits(64, literal.known().value_or(0));
  return IntegerAttr::get(element, bits.sextOrTrunc(element.getIntOrFloatBitWidth()));
}

Expr Builder::as(Type type, Expr x) {
  auto vector = dyn_cast<VectorType>(type);
  if (x.isLiteral()) {
    Attribute scalar = attributeOf(getElementTypeOrSelf(type), x);
    return create<LLVM::ConstantOp>(type, vector ? DenseElementsAttr::get(vector, scalar) : scalar);
  }
  if (!vector || x.lanes() > 1)
    return x;
  Expr first = create<LLVM::InsertElementOp>(create<LLVM::PoisonOp>(type).value(), x.value(),
                                             typed(0).value());
  return pickLanes(first, first, SmallVector<int32_t>(vector.getNumElements(), 0));
}

Expr Builder::typed(Expr x) { return x.isLiteral() ? as(x.known() ? i64 : f64, x) : x; }

Expr Builder::iota(Type element, int lanes, int64_t step) {
  SmallVector<Attribute> elements;
  for (int lane = 0; lane < lanes; ++lane)
    elements.push_back(attributeOf(element, lane * step));
  auto type = VectorType::get(lanes, element);
  return create<LLVM::ConstantOp>(type, DenseElementsAttr::get(type, elements));
}

Expr Builder::pickLanes(Expr a, Expr b, ArrayRef<int32_t> picks) {
  if (picks.size() > 1)
    return create<LLVM::ShuffleVectorOp>(a.value(), b.value(), picks);
  Expr source = picks[0] < a.lanes() ? a : b;
  return create<LLVM::ExtractElementOp>(source.value(), typed(picks[0] % a.lanes()).value());
}

Expr Builder::freeze(Expr x) { return create<LLVM::FreezeOp>(x.value()); }

} // namespace mw::cpu
