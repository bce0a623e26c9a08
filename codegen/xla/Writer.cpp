#include "codegen/xla/Writer.h"

#include "ir/Letters.h"

#include "llvm/Support/SaveAndRestore.h"

namespace mw::xla {

using llvm::formatv;

std::string listOf(Dims numbers) {
  return formatv("[{0}]", llvm::make_range(numbers.begin(), numbers.end()));
}

std::string arrayOf(Dims numbers) {
  return formatv("array<i64{0}{1}>", numbers.empty() ? "" : ": ",
                 llvm::make_range(numbers.begin(), numbers.end()));
}

Shape withSize(Dims shape, int64_t dim, int64_t size) {
  Shape changed = shape.vec();
  changed[dim] = size;
  return changed;
}

SmallVector<Type> typesOf(ArrayRef<Tensor> tensors) {
  return llvm::map_to_vector(tensors, [](const Tensor &each) -> Type { return each.type; });
}

static std::string namesOf(ArrayRef<Tensor> tensors) {
  return llvm::join(llvm::map_range(tensors, [](const Tensor &each) { return each.name; }), ", ");
}

static std::string spellTypes(TypeRange types) {
  return formatv("{0}", llvm::make_range(types.begin(), types.end()));
}

static std::string declare(ArrayRef<Tensor> arguments) {
  auto each = [](const Tensor &x) { return formatv("{0}: {1}", x.name, x.type).str(); };
  return llvm::join(llvm::map_range(arguments, each), ", ");
}

//===------------------------------------------------------------------------------------------===//
// Ops and regions
//===------------------------------------------------------------------------------------------===//

Tensors Writer::fresh(TypeRange all) {
  Tensors tensors;
  for (Type type : all)
    tensors.push_back({"%" + std::to_string(values++), cast<RankedTensorType>(type)});
  return tensors;
}

Tensors Writer::op(StringRef name, ArrayRef<Tensor> operands, TypeRange resultTypes,
                   const Twine &attributes, ArrayRef<std::string> regions) {
  Tensors results = fresh(resultTypes);
  lines += std::string(2 * depth, ' ') + namesOf(results) + (results.empty() ? "\"" : " = \"");
  lines += (name.contains('.') ? "" : "stablehlo.") + name.str() + "\"(" + namesOf(operands) + ")";
  if (!regions.empty())
    lines += " (" + llvm::join(regions, ", ") + ")";
  if (std::string text = attributes.str(); !text.empty())
    lines += " {" + text + "}";
  lines += " : (" + spellTypes(typesOf(operands)) + ") -> (" + spellTypes(resultTypes) + ")\n";
  return results;
}

Tensor Writer::op(StringRef name, ArrayRef<Tensor> operands, RankedTensorType result,
                  const Twine &attributes) {
  return op(name, operands, TypeRange(result), attributes, {}).front();
}

std::string Writer::capture(const Tensors &arguments, Body body, StringRef terminator,
                            Tensors &results) {
  std::string outer = std::exchange(lines, "");
  llvm::SaveAndRestore deeper(depth, depth + 1);
  results = body(arguments);
  op(terminator, results, TypeRange(), "", {});
  return std::exchange(lines, std::move(outer));
}

std::string Writer::region(TypeRange argumentTypes, Body body) {
  Tensors arguments = fresh(argumentTypes), results;
  std::string indent(2 * depth, ' ');
  std::string label = arguments.empty() ? "" : indent + "^bb0(" + declare(arguments) + "):\n";
  return "{\n" + label + capture(arguments, body, "return", results) + indent + "}";
}

std::string Writer::combiner(Combiner how, Type element) {
  constexpr const char *kOfNumbers[] = {"add", "maximum", "minimum"},
                       *kOfTruths[] = {"or", "or", "and"};
  const char *name = (element.isInteger(1) ? kOfTruths : kOfNumbers)[llvm::to_underlying(how)];
  Type scalar = RankedTensorType::get({}, element);
  return region({scalar, scalar},
                [&](const Tensors &pair) -> Tensors { return {apply(name, pair)}; });
}

SmallVector<Type> Writer::define(StringRef name, TypeRange argumentTypes, const Twine &attributes,
                                 Body body) {
  llvm::SaveAndRestore outermost(depth, int64_t{1});
  Tensors arguments = fresh(argumentTypes), results;
  std::string text = capture(arguments, body, "func.return", results);
  definitions += formatv("  func.func private @{0}({1}) -> ({2}) attributes {{{3}} {{\n", name,
                         declare(arguments), spellTypes(typesOf(results)), attributes.str());
  definitions += text + "  }\n";
  return typesOf(results);
}

Tensors Writer::callNew(StringRef stem, const Tensors &operands, const Twine &attributes,
                        Body body) {
  std::string name = formatv("{0}_{1}", stem, values);
  return op("func.call", operands, define(name, typesOf(operands), attributes, body),
            "callee = @" + name, {});
}

Tensors Writer::loop(const Tensors &inits, function_ref<Tensor(const Tensors &)> condition,
                     Body body) {
  SmallVector<Type> carried = typesOf(inits);
  std::string test =
      region(carried, [&](const Tensors &carries) -> Tensors { return {condition(carries)}; });
  return op("while", inits, carried, "", {test, region(carried, body)});
}

Tensors Writer::repeat(int64_t count, const Tensors &inits,
                       function_ref<Tensors(const Tensor &, const Tensors &)> body) {
  if (count == 1)
    return body(index(0), inits);
  Tensors all = inits;
  all.push_back(index(0));
  all = loop(
      all, [&](const Tensors &carries) { return compare("LT", carries.back(), index(count)); },
      [&](Tensors carries) {
        Tensor counter = carries.pop_back_val();
        carries = body(counter, carries);
        carries.push_back(add(counter, index(1)));
        return carries;
      });
  all.pop_back();
  return all;
}

//===------------------------------------------------------------------------------------------===//
// Sources
//===------------------------------------------------------------------------------------------===//

Tensor Writer::constant(DenseElementsAttr value) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  value.print(stream);
  return op("constant", {}, cast<RankedTensorType>(value.getType()), "value = " + text);
}

Tensor Writer::constant(Dims shape, Type element, double value) {
  Attribute scalar = element.isFloat() ? Attribute(types.getFloatAttr(element, value))
                                       : types.getIntegerAttr(element, static_cast<int64_t>(value));
  return constant(DenseElementsAttr::get(RankedTensorType::get(shape, element), scalar));
}

Tensor Writer::identity(Combiner how, Type element) {
  if (how == Combiner::Sum || element.isInteger(1))
    return constant({}, element, how == Combiner::Min ? 1 : 0);
  if (element.isFloat())
    return constant({}, element, how == Combiner::Max ? -HUGE_VAL : HUGE_VAL);
  unsigned width = element.getIntOrFloatBitWidth();
  APInt extreme =
      how == Combiner::Max ? APInt::getSignedMinValue(width) : APInt::getSignedMaxValue(width);
  return constant(DenseElementsAttr::get(RankedTensorType::get({}, element), extreme));
}

Tensor Writer::iota(Dims shape, int64_t dim, Type element) {
  return op("iota", {}, RankedTensorType::get(shape, element ? element : types.getI32Type()),
            formatv("iota_dimension = {0} : i64", dim));
}

Tensor Writer::deviceNumber() {
  return convert(op("partition_id", {},
                    RankedTensorType::get({}, types.getIntegerType(32, /*isSigned=*/false))),
                 types.getI32Type());
}

Tensor Writer::lookUpByDevice(Dims table) {
  if (llvm::all_equal(table))
    return index(table.front());
  Tensor entries =
      constant(types.getI32TensorAttr(SmallVector<int32_t>(table.begin(), table.end())));
  return reshape(dynamicSlice(entries, 0, deviceNumber(), 1), {});
}

//===------------------------------------------------------------------------------------------===//
// Elementwise ops
//===------------------------------------------------------------------------------------------===//

Tensors Writer::align(ArrayRef<Tensor> operands) {
  Shape shape;
  for (const Tensor &each : operands) {
    shape.resize(std::max(shape.size(), each.shape().size()), 1);
    for (auto [size, own] : llvm::zip(shape, each.shape()))
      size = std::max(size, own);
  }
  return llvm::map_to_vector<2>(operands,
                                [&](const Tensor &each) { return broadcast(each, shape); });
}

Tensor Writer::apply(StringRef name, ArrayRef<Tensor> operands) {
  Tensors aligned = align(operands);
  return op(name, aligned, aligned.back().type);
}

Tensor Writer::compare(StringRef direction, const Tensor &x, const Tensor &y) {
  Tensors aligned = align({x, y});
  return op("compare", aligned, aligned[0].typeWith(types.getI1Type()),
            "comparison_direction = #stablehlo<comparison_direction " + direction + ">");
}

Tensor Writer::select(const Tensor &condition, const Tensor &ifTrue, const Tensor &ifFalse) {
  return apply("select", {condition, ifTrue, ifFalse});
}

Tensor Writer::clamp(const Tensor &x, int64_t low, int64_t high) {
  return apply("clamp", {like(x, static_cast<double>(low)), x, like(x, static_cast<double>(high))});
}

Tensor Writer::convert(const Tensor &x, Type element) {
  return x.element() == element ? x : op("convert", x, x.typeWith(element));
}

//===------------------------------------------------------------------------------------------===//
// Movement
//===------------------------------------------------------------------------------------------===//

Tensor Writer::broadcast(const Tensor &x, Dims shape, Dims dims) {
  return op("broadcast_in_dim", x, x.type.clone(shape), "broadcast_dimensions = " + arrayOf(dims));
}

Tensor Writer::broadcast(const Tensor &x, Dims shape) {
  return x.shape() == shape ? x : broadcast(x, shape, llvm::to_vector(llvm::seq(x.rank())));
}

Tensor Writer::reshape(const Tensor &x, Dims shape) {
  return x.shape() == shape ? x : op("reshape", x, x.type.clone(shape));
}

Tensor Writer::transpose(const Tensor &x, Dims order) {
  if (llvm::is_sorted(order))
    return x;
  auto shape = llvm::map_to_vector(order, [&](int64_t dim) { return x.shape()[dim]; });
  return op("transpose", x, x.type.clone(shape), "permutation = " + arrayOf(order));
}

Tensor Writer::transpose(const Tensor &x, StringRef from, StringRef to) {
  return transpose(x, placesIn(from, to));
}

Tensor Writer::slice(const Tensor &x, Dims offsets, Dims shape) {
  if (x.shape() == shape)
    return x;
  Shape limits;
  for (auto [offset, size] : llvm::zip(offsets, shape))
    limits.push_back(offset + size);
  return op("slice", x, x.type.clone(shape),
            formatv("start_indices = {0}, limit_indices = {1}, strides = {2}", arrayOf(offsets),
                    arrayOf(limits), arrayOf(Shape(shape.size(), 1))));
}

Tensor Writer::pad(const Tensor &x, Dims offsets, Dims shape, const Tensor &fill) {
  Shape after;
  for (auto [offset, own, size] : llvm::zip(offsets, x.shape(), shape)) {
    if (offset >= size || offset + own <= 0)
      return broadcast(fill, shape);
    after.push_back(size - own - offset);
  }
  return op("pad", {x, fill}, x.type.clone(shape),
            formatv("edge_padding_low = {0}, edge_padding_high = {1}, interior_padding = {2}",
                    arrayOf(offsets), arrayOf(after), arrayOf(Shape(shape.size()))));
}

Tensor Writer::resize(const Tensor &x, Dims shape) {
  return x.shape() == shape ? x : pad(x, Shape(shape.size()), shape, like(x, 0));
}

Tensor Writer::concatenate(ArrayRef<Tensor> parts, int64_t dim) {
  if (parts.size() == 1)
    return parts.front();
  int64_t size = 0;
  for (const Tensor &part : parts)
    size += part.shape()[dim];
  return op("concatenate", parts, parts[0].type.clone(withSize(parts[0].shape(), dim, size)),
            formatv("dimension = {0} : i64", dim));
}

Tensors Writer::withStarts(Tensors operands, ArrayRef<Tensor> starts) {
  for (const Tensor &start : starts)
    operands.push_back(start ? start : index(0));
  return operands;
}

Tensor Writer::dynamicSlice(const Tensor &x, ArrayRef<Tensor> starts, Dims shape) {
  return x.shape() == shape ? x
                            : op("dynamic_slice", withStarts({x}, starts), x.type.clone(shape),
                                 "slice_sizes = " + arrayOf(shape));
}

Tensor Writer::dynamicUpdate(const Tensor &x, const Tensor &part, ArrayRef<Tensor> starts) {
  return x.type == part.type ? part
                             : op("dynamic_update_slice", withStarts({x, part}, starts), x.type);
}

static Tensors startsAlong(const Tensor &x, int64_t dim, const Tensor &start) {
  Tensors starts(x.rank());
  starts[dim] = start;
  return starts;
}

Tensor Writer::dynamicSlice(const Tensor &x, int64_t dim, const Tensor &start, int64_t size) {
  return dynamicSlice(x, startsAlong(x, dim, start), withSize(x.shape(), dim, size));
}

Tensor Writer::dynamicUpdate(const Tensor &x, const Tensor &part, int64_t dim,
                             const Tensor &start) {
  return dynamicUpdate(x, part, startsAlong(x, dim, start));
}

//===------------------------------------------------------------------------------------------===//
// Sums
//===------------------------------------------------------------------------------------------===//

Tensor Writer::reduce(Combiner how, const Tensor &x, Dims dims) {
  Tensor terms = how == Combiner::Sum ? convert(x, getAccumulatorType(x.element())) : x;
  Shape kept;
  for (auto [dim, size] : llvm::enumerate(x.shape()))
    if (!llvm::is_contained(dims, dim))
      kept.push_back(size);
  Tensor start = identity(how, terms.element());
  Tensors combined = op("reduce", {terms, start}, terms.type.clone(kept),
                        "dimensions = " + arrayOf(dims), combiner(how, terms.element()));
  return convert(combined.front(), x.element());
}

Tensor Writer::einsum(StringRef spec, const Tensor &lhs, const Tensor &rhs) {
  auto [left, right, result] = Subscripts(spec);
  std::string batch, summed, rows, columns;
  for (char letter : left)
    (!right.contains(letter) ? rows : result.contains(letter) ? batch : summed) += letter;
  llvm::copy_if(right, std::back_inserter(columns),
                [&](char letter) { return !left.contains(letter); });
  std::string letters = batch + rows + columns;
  auto shape = llvm::map_to_vector(letters, [&](char letter) {
    return left.contains(letter) ? lhs.shape()[left.find(letter)] : rhs.shape()[right.find(letter)];
  });
  // By default a TPU rounds f32 operands to bf16, and a GPU to TF32.
  StringRef precision = lhs.element().getIntOrFloatBitWidth() < 32 ? "DEFAULT"
                        : allowsTf32                               ? "HIGH"
                                                                   : "HIGHEST";
  std::string attributes =
      formatv("dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = {0}, "
              "rhs_batching_dimensions = {1}, lhs_contracting_dimensions = {2}, "
              "rhs_contracting_dimensions = {3}>, precision_config = [#stablehlo<precision {4}>, "
              "#stablehlo<precision {4}>]",
              listOf(placesIn(left, batch)), listOf(placesIn(right, batch)),
              listOf(placesIn(left, summed)), listOf(placesIn(right, summed)), precision);
  return transpose(op("dot_general", {lhs, rhs},
                      RankedTensorType::get(shape, getAccumulatorType(lhs.element())), attributes),
                   letters, result);
}

} // namespace mw::xla
