// An exchange as rounds of `collective_permute`. In a round each device sends at most one box of
// its tile, and receives at most one. All run the same code, so each looks up its own offsets in a
// table.
#include "sharding/Exchange.h"

#include "codegen/xla/Ops.h"

namespace mw::xla {
namespace {

struct Box {
  int64_t sender, receiver;
  Shape source, target, sizes;
};

using Round = std::vector<const Box *>;

} // namespace

/// Adds the boxes that make up what two tiles have in common.
static void addBoxes(std::vector<Box> &boxes, const Box &partial, const Tile &source,
                     const Tile &target) {
  size_t dim = partial.sizes.size();
  if (dim == source.dims.size())
    return boxes.push_back(partial);
  for (const Run &held : source.dims[dim])
    for (const Run &wanted : target.dims[dim]) {
      int64_t begin = std::max(held.global, wanted.global),
              end = std::min(held.global + held.length, wanted.global + wanted.length);
      if (begin >= end)
        continue;
      Box box = partial;
      box.source.push_back(held.local + begin - held.global);
      box.target.push_back(wanted.local + begin - wanted.global);
      box.sizes.push_back(end - begin);
      addBoxes(boxes, box, source, target);
    }
}

/// The largest first. What several replicas would share in sending goes whole from the first of
/// them.
static std::vector<Box> findBoxes(const Mesh &mesh, const Collective &collective) {
  std::vector<Box> boxes;
  for (int64_t device : llvm::seq(mesh.deviceCount()))
    if (llvm::all_of(collective.axes,
                     [&](Axis axis) { return mesh.coordinate(device, axis) == 0; }))
      for (const Message &message : routeMessages(mesh, collective, device))
        if (message.first == 0)
          addBoxes(boxes, {message.sender, message.receiver},
                   sourceTile(mesh, collective, message.sender),
                   Tile::of(mesh, collective.to, message.receiver));
  std::ranges::stable_sort(boxes, std::greater(),
                           [](const Box &box) { return elementCount(box.sizes); });
  return boxes;
}

/// As few rounds as the busiest device has boxes: an edge colouring of the graph from senders to
/// receivers.
static std::vector<Round> divideIntoRounds(ArrayRef<const Box *> boxes, int64_t devices) {
  // For each sender, and then for each receiver: its box in each round.
  std::vector<std::map<size_t, const Box *>> busy(2 * devices);
  auto endsOf = [&](const Box *box) { return std::array{box->sender, devices + box->receiver}; };
  auto firstFree = [&](int64_t end) {
    size_t round = 0;
    while (busy[end].contains(round))
      ++round;
    return round;
  };
  for (const Box *box : boxes) {
    auto [sender, receiver] = endsOf(box);
    size_t chosen = firstFree(sender), other = firstFree(receiver);
    // Swapping the two rounds along a path frees the chosen one at the receiver, and never reaches
    // the sender.
    std::vector<std::pair<const Box *, size_t>> moved{{box, chosen}};
    for (int64_t end = receiver; busy[end].contains(chosen); std::swap(chosen, other)) {
      const Box *next = busy[end][chosen];
      auto [from, to] = endsOf(next);
      busy[from].erase(chosen);
      busy[to].erase(chosen);
      moved.emplace_back(next, other);
      end = from + to - end;
    }
    for (auto [each, round] : moved)
      for (int64_t end : endsOf(each))
        busy[end][round] = each;
  }
  std::vector<Round> rounds;
  for (int64_t sender : llvm::seq(devices))
    for (auto [round, box] : busy[sender]) {
      rounds.resize(std::max(rounds.size(), round + 1));
      rounds[round].push_back(box);
    }
  return rounds;
}

/// All move a box of the round's largest sizes, and keep only their own part of it.
static Tensor writeRound(Writer &w, const Round &round, int64_t devices, const Tensor &source,
                         const Tensor &target) {
  Shape sizes(source.rank()), pairs, receives(devices);
  for (const Box *box : round) {
    for (auto [size, own] : llvm::zip(sizes, box->sizes))
      size = std::max(size, own);
    pairs.insert(pairs.end(), {box->sender, box->receiver});
    receives[box->receiver] = 1;
  }
  auto lookUp = [&](int64_t Box::*device, function_ref<int64_t(const Box &)> entry) {
    Shape table(devices, entry(*round.front()));
    for (const Box *box : round)
      table[box->*device] = entry(*box);
    return w.lookUpByDevice(table);
  };

  // Along a dimension in which the boxes differ, both tiles get room for the largest after any
  // start.
  Shape roomySource = source.shape().vec(), roomyTarget = target.shape().vec();
  Tensors from, to;
  Tensor isWanted = std::ssize(round) < devices
                        ? w.convert(w.lookUpByDevice(receives), w.types.getI1Type())
                        : Tensor();
  for (size_t dim : llvm::seq(sizes.size())) {
    from.push_back(lookUp(&Box::sender, [&](const Box &box) { return box.source[dim]; }));
    to.push_back(lookUp(&Box::receiver, [&](const Box &box) { return box.target[dim]; }));
    for (const Box *box : round) {
      roomySource[dim] = std::max(roomySource[dim], box->source[dim] + sizes[dim]);
      roomyTarget[dim] = std::max(roomyTarget[dim], box->target[dim] + sizes[dim]);
    }
    if (llvm::any_of(round, [&](const Box *box) { return box->sizes[dim] < sizes[dim]; }))
      isWanted =
          w.both(isWanted,
                 w.compare("LT", w.iota(sizes, static_cast<int64_t>(dim)),
                           lookUp(&Box::receiver, [&](const Box &box) { return box.sizes[dim]; })));
  }

  Tensor moved = w.dynamicSlice(w.resize(source, roomySource), from, sizes),
         roomy = w.resize(target, roomyTarget);
  if (round.front()->sender != round.front()->receiver)
    moved = writePermute(w, moved, pairs);
  if (isWanted)
    moved = w.select(isWanted, moved, w.dynamicSlice(roomy, to, sizes));
  return w.resize(w.dynamicUpdate(roomy, moved, to), target.shape());
}

Tensor writeExchange(Writer &w, const Mesh &mesh, const Collective &collective,
                     const Tensor &tile) {
  std::vector<Box> boxes = findBoxes(mesh, collective);
  std::vector<const Box *> kept, sent;
  for (const Box &box : boxes)
    (box.sender == box.receiver ? kept : sent).push_back(&box);
  Tensor result = w.constant(collective.to.localShape(), tile.element(), 0);
  for (const auto &part : {kept, sent})
    for (const Round &round : divideIntoRounds(part, mesh.deviceCount()))
      result = writeRound(w, round, mesh.deviceCount(), tile, result);
  return result;
}

} // namespace mw::xla
