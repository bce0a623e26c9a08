#include "frontends/stablehlo/manual/DeviceDims.h"

#include "frontends/stablehlo/Messages.h"
#include "ir/Program.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mw::stablehlo {

static Shape concatenated(ArrayRef<int64_t> front, ArrayRef<int64_t> back) {
  Shape both = front.vec();
  llvm::append_range(both, back);
  return both;
}

static Shape countUpTo(int64_t begin, int64_t end) {
  auto numbers = llvm::seq(begin, end);
  return {numbers.begin(), numbers.end()};
}

Shape DeviceDims::all() const {
  Shape sizes;
  for (Axis axis : axes)
    sizes.push_back(axis.size);
  return sizes;
}

Value DeviceDims::spread(TensorBuilder &b, Value tensor, ArrayRef<int64_t> sizes) const {
  Shape shape = concatenated(sizes, shapeOf(tensor).drop_front(count())), kept, dims;
  if (shapeOf(tensor) == ArrayRef(shape))
    return tensor;
  for (auto [dim, size] : llvm::enumerate(shapeOf(tensor)))
    if (size == shape[dim]) {
      kept.push_back(size);
      dims.push_back(static_cast<int64_t>(dim));
    }
  return b.broadcast(b.reshape(tensor, kept), shape, dims);
}

Sharding DeviceDims::prefixed(Sharding sharding, ArrayRef<int64_t> sizes) const {
  for (auto [axis, size] : llvm::reverse(llvm::zip_equal(axes, sizes)))
    sharding.dims.insert(sharding.dims.begin(), size > 1 ? Splits{{axis}} : Splits());
  return sharding;
}

Value DeviceDims::pin(TensorBuilder &b, Value tensor) const {
  Sharding sharding = prefixed(Sharding::replicated(rankOf(tensor) - count()), of(tensor));
  auto constraint = ConstrainOp::create(b, tensor.getType(), tensor, AxesAttr(),
                                        ShardingAttr::get(b.getContext(), sharding, mesh));
  if (groupSize(axes) < mesh.deviceCount())
    constraint->setAttr(kOpenAttr,
                        b.getDenseI64ArrayAttr(countUpTo(count(), typeOf(tensor).getRank())));
  return constraint;
}

Shape DeviceDims::dimsIn(const Splits &splits) const {
  Shape dims;
  for (const Split &split : splits)
    if (auto found = llvm::find(axes, split.axis); found != axes.end())
      dims.push_back(found - axes.begin());
  return dims;
}

//===------------------------------------------------------------------------------------------===//
// The region's borders
//===------------------------------------------------------------------------------------------===//

Value DeviceDims::enter(TensorBuilder &b, Value whole, const Sharding &sharding) const {
  Shape factored, order(count(), -1), local, sizes(count(), 1);
  for (auto [size, splits] : llvm::zip(shapeOf(whole), sharding.dims)) {
    int64_t rest = size;
    for (int64_t dim : dimsIn(splits)) {
      if (rest % axes[dim].size != 0)
        refuseAt(b.getLoc(), "a shard_map's axes must divide the dimensions that they shard");
      order[dim] = std::ssize(factored);
      rest /= factored.emplace_back(sizes[dim] = axes[dim].size);
    }
    order.push_back(std::ssize(factored));
    factored.push_back(local.emplace_back(rest));
  }
  std::erase(order, -1);
  return pin(b,
             b.reshape(b.transpose(b.reshape(whole, factored), order), concatenated(sizes, local)));
}

/// Along an axis that the sharding does not name, all devices are taken to hold the same, and the
/// first one's counts.
Value DeviceDims::leave(TensorBuilder &b, Value parts, const Sharding &sharding) const {
  Shape sizes(count(), 1), order, whole;
  for (auto [dim, size, splits] :
       llvm::enumerate(shapeOf(parts).drop_front(count()), sharding.dims)) {
    whole.push_back(size);
    for (int64_t each : dimsIn(splits))
      whole.back() *= sizes[order.emplace_back(each)] = axes[each].size;
    order.push_back(count() + static_cast<int64_t>(dim));
  }
  Shape first = shapeOf(parts).vec();
  for (int64_t dim : llvm::seq(count())) {
    first[dim] = std::min(first[dim], sizes[dim]);
    if (!llvm::is_contained(order, dim))
      order.insert(order.begin(), dim);
  }
  parts = spread(b, b.slice(pin(b, parts), Shape(first.size()), first), sizes);
  return b.reshape(b.transpose(parts, order), whole);
}

//===------------------------------------------------------------------------------------------===//
// Collectives
//===------------------------------------------------------------------------------------------===//

Value DeviceDims::deviceNumbers(TensorBuilder &b) const {
  Value numbers = b.constant(RankedTensorType::get(all(), b.getI64Type()), 0);
  for (auto [dim, axis] : llvm::enumerate(axes))
    numbers = b.add(numbers, b.mul(b.iota(all(), dim), static_cast<double>(mesh.stride(axis))));
  return b.convert(numbers, b.getI32Type());
}

int64_t DeviceDims::indexOf(int64_t device) const {
  int64_t index = 0;
  for (Axis axis : axes)
    index = index * axis.size + mesh.coordinate(device, axis);
  return index;
}

std::optional<Shape> DeviceDims::dimsOfGroups(ArrayRef<int64_t> devices, int64_t size) const {
  // The first group's members step along the minor axis first.
  Shape dims;
  std::vector<Axis> along;
  for (int64_t step = 1; step < size; step *= along.front().size) {
    auto axis = llvm::find_if(axes, [&](Axis each) {
      return each.size > 1 && mesh.stride(each) == devices[step] - devices[0];
    });
    if (axis == axes.end())
      return std::nullopt;
    dims.insert(dims.begin(), axis - axes.begin());
    along.insert(along.begin(), *axis);
  }
  for (; !devices.empty(); devices = devices.drop_front(size))
    if (ArrayRef<int64_t>(mesh.group(devices.front(), along)) != devices.take_front(size))
      return std::nullopt;
  return dims;
}

Value DeviceDims::fetch(TensorBuilder &b, Value flat, ArrayRef<int64_t> sources) {
  return b.take(flat, 0, arith::ConstantOp::create(b, b.getI64TensorAttr(sources)));
}

/// On [groups, members, ...]. Where all members get the same, there is only one in the result.
static Value runInGroups(TensorBuilder &b, Operation *collective, Value x) {
  auto dimOf = [&](StringRef name) {
    return collective->getAttrOfType<IntegerAttr>(name).getInt() + 2;
  };
  int64_t members = shapeOf(x)[1];
  auto reshaped = [&](Value tensor, function_ref<void(Shape &)> change) {
    Shape shape = shapeOf(tensor).vec();
    change(shape);
    return b.reshape(tensor, shape);
  };
  auto move = [&](Value tensor, int64_t from, int64_t to) {
    Shape order = countUpTo(0, typeOf(tensor).getRank());
    order.erase(order.begin() + from);
    order.insert(order.begin() + to, from);
    return b.transpose(tensor, order);
  };

  // First each member keeps what it sends to each other, along a dimension after the members'.
  if (collective->hasAttr(kSplitDim)) {
    int64_t dim = dimOf(kSplitDim);
    x = move(reshaped(x,
                      [&](Shape &shape) {
                        shape[dim] /= members;
                        shape.insert(shape.begin() + dim, members);
                      }),
             dim, 2);
  } else {
    x = reshaped(x, [](Shape &shape) { shape.insert(shape.begin() + 2, 1); });
  }
  if (auto reduction = collective->getAttrOfType<ReductionAttr>(kReduction))
    return b.reduce(reduction.getValue(), x, 1);
  int64_t dim = dimOf(kJoinedDim);
  return reshaped(move(x, 1, dim), [&](Shape &shape) {
    shape.erase(shape.begin() + dim);
    shape[dim] *= members;
  });
}

Value DeviceDims::inGroups(TensorBuilder &b, Operation *collective, ArrayRef<int64_t> devices,
                           int64_t size) const {
  Value x = collective->getOperand(0);
  Shape sizes = of(x), local = shapeOf(collective->getResult(0)).vec();
  auto grouped = [&](Value tensor, int64_t parts) {
    return b.reshape(tensor, concatenated({parts / size, size}, shapeOf(x).drop_front(count())));
  };
  if (std::optional<Shape> dims = dimsOfGroups(devices, size)) {
    Shape order;
    llvm::copy_if(llvm::seq(count()), std::back_inserter(order),
                  [&](int64_t dim) { return !llvm::is_contained(*dims, dim); });
    for (int64_t dim : *dims)
      sizes[order.emplace_back(dim)] = axes[dim].size;
    Value arranged = b.transpose(pin(b, spread(b, x, sizes)),
                                 concatenated(order, countUpTo(count(), typeOf(x).getRank())));
    Value result = runInGroups(b, collective, grouped(arranged, elementCount(sizes)));
    Shape lead = of(arranged);
    if (shapeOf(result)[1] == 1)
      std::fill(lead.end() - std::ssize(*dims), lead.end(), 1);
    result = b.reshape(result, concatenated(lead, local));
    return b.transpose(result, concatenated(invertPermutationVector(order),
                                            countUpTo(count(), typeOf(result).getRank())));
  }

  // Any other groups are brought together by a lookup.
  llvm::SetVector<int64_t> order(
      llvm::from_range, llvm::map_range(devices, [&](int64_t device) { return indexOf(device); }));
  int64_t total = groupSize(axes);
  if (std::ssize(order) != total || total % size != 0)
    refuseAt(b.getLoc(),
             "a collective's groups must divide the devices of the innermost shard_map");
  Value flat = b.reshape(spread(b, x, all()), concatenated(total, shapeOf(x).drop_front(count())));
  Value result = runInGroups(b, collective, grouped(fetch(b, flat, order.getArrayRef()), total));
  int64_t members = shapeOf(result)[1];
  SmallVector<int64_t> places = invertPermutationVector(order.getArrayRef());
  for (int64_t &place : places)
    place = place / size * members + place % members;
  result = fetch(b, b.reshape(result, concatenated(total / size * members, local)), places);
  return b.reshape(result, concatenated(all(), local));
}

/// A device that no other sends to gets zeros.
Value DeviceDims::permute(TensorBuilder &b, Value x, ArrayRef<int64_t> pairs) const {
  int64_t total = groupSize(axes);
  Shape sources(total, -1), strides = rowMajorStrides(all());
  for (size_t pair = 0; pair < pairs.size(); pair += 2)
    sources[indexOf(pairs[pair + 1])] = indexOf(pairs[pair]);
  x = pin(b, spread(b, x, all()));

  // A shift along one axis, with or without the wrap round its end.
  for (auto [dim, axis] : llvm::enumerate(axes)) {
    int64_t first = indexOf(pairs[0]), distance = (indexOf(pairs[1]) - first) / strides[dim];
    auto shifts = [&](bool wraps) {
      return llvm::all_of(llvm::seq(total), [&](int64_t index) {
        int64_t own = index / strides[dim] % axis.size,
                from = wraps ? (own - distance + axis.size) % axis.size : own - distance;
        return sources[index] ==
               (from < 0 || from >= axis.size ? -1 : index + (from - own) * strides[dim]);
      });
    };
    Shape offsets(rankOf(x));
    offsets[dim] = distance;
    if (std::abs(distance) < axis.size && shifts(/*wraps=*/true))
      return RollOp::create(b, x, dim, (distance + axis.size) % axis.size);
    if (shifts(/*wraps=*/false))
      return b.pad(x, offsets, shapeOf(x), 0);
  }

  Value fetched =
      fetch(b, b.reshape(x, concatenated(total, shapeOf(x).drop_front(count()))), sources);
  Value all =
      b.broadcast(arith::ConstantOp::create(b, b.getI64TensorAttr(sources)), shapeOf(fetched), 0);
  return b.reshape(b.select(b.less(all, 0), b.constantLike(fetched, 0), fetched), shapeOf(x));
}

Value DeviceDims::communicate(TensorBuilder &b, Operation *collective) const {
  ArrayRef<int64_t> devices = collective->getAttrOfType<DenseI64ArrayAttr>(kDevices);
  int64_t size = collective->getAttrOfType<IntegerAttr>(kGroupSize).getInt();
  for (auto [index, device] : llvm::enumerate(devices))
    if (!llvm::is_contained(mesh.group(devices[index / size * size], axes), device))
      refuseAt(b.getLoc(), "a collective must stay within the axes of the innermost shard_map");
  bool isPermute = !collective->hasAttr(kReduction) && !collective->hasAttr(kJoinedDim);
  return pin(b, isPermute ? permute(b, collective->getOperand(0), devices)
                          : inGroups(b, collective, devices, size));
}

} // namespace mw::stablehlo
