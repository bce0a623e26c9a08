// Collectives as StableHLO's own. Those take one block for each member of a group, so a tile that
// is padded or in zigzag order is arranged before or after.
#include "codegen/xla/Ops.h"
#include "sharding/Arrangement.h"
#include "sharding/Tile.h"

namespace mw::xla {

static std::string spellTable(Writer &w, Dims numbers, int64_t width) {
  auto type = RankedTensorType::get({std::ssize(numbers) / width, width}, w.types.getI64Type());
  return llvm::formatv("{0}, channel_handle = #stablehlo.channel_handle<handle = {1}, type = 1>",
                       DenseElementsAttr::get(type, numbers), ++w.channels);
}

/// The devices, group by group.
static Shape groupsAlong(const Mesh &mesh, ArrayRef<Axis> axes) {
  Shape devices;
  for (int64_t device : llvm::seq(mesh.deviceCount()))
    if (llvm::all_of(axes, [&](Axis axis) { return mesh.coordinate(device, axis) == 0; }))
      llvm::append_range(devices, mesh.group(device, axes));
  return devices;
}

Tensor writePermute(Writer &w, const Tensor &tile, Dims pairs) {
  return w.op("collective_permute", tile, tile.type,
              "source_target_pairs = " + spellTable(w, pairs, 2));
}

namespace {

class CollectiveWriter {
public:
  CollectiveWriter(Writer &w, const Mesh &mesh, const Collective &collective)
      : w(w), mesh(mesh), collective(collective), members(groupSize(collective.axes)),
        groups(groupsAlong(mesh, collective.axes)) {}

  Tensor write(const Tensor &tile) {
    std::optional<Arrangement> source = sourceArrangement(collective),
                               target = targetArrangement(collective);
    CollectiveKind kind = collective.kind;
    if (kind == CollectiveKind::Permute)
      return permute(tile);
    if (kind == CollectiveKind::AllReduce)
      return reduce("all_reduce", tile, tile.shape(), "");
    if (kind == CollectiveKind::ReduceScatter && source) {
      Shape block{source->outer, source->blockLength(), source->inner};
      return w.reshape(reduce("reduce_scatter", intoBlocks(tile, *source), block,
                              "scatter_dimension = 1 : i64, "),
                       collective.to.localShape());
    }
    // Devices that hold the same after a reduction keep their parts without sending.
    if (kind == CollectiveKind::ReduceScatter) {
      Collective rest = collective;
      rest.from.sharding = collective.from.sharding.reduced();
      return writeExchange(w, mesh, rest, reduce("all_reduce", tile, tile.shape(), ""));
    }
    if (kind == CollectiveKind::AllGather && target)
      return fromBlocks(allGather(tile, *target), *target);
    if (kind == CollectiveKind::AllToAll && source && target)
      return fromBlocks(allToAll(intoBlocks(tile, *source), *target), *target);
    return writeExchange(w, mesh, collective, tile);
  }

private:
  std::string spellGroups() { return "replica_groups = " + spellTable(w, groups, members); }

  Tensor permute(const Tensor &tile) {
    Shape pairs;
    for (int64_t place : llvm::seq<int64_t>(std::ssize(groups))) {
      int64_t own = place % members,
              next = ((own + collective.distance()) % members + members) % members;
      pairs.insert(pairs.end(), {groups[place], groups[place - own + next]});
    }
    return writePermute(w, tile, pairs);
  }

  Tensor reduce(StringRef name, const Tensor &x, Dims shape, StringRef attributes) {
    std::string combiner = w.combiner(collective.from.sharding.combiner, x.element());
    return w
        .op(name, x, x.type.clone(shape), attributes + spellGroups() + ", use_global_device_ids",
            combiner)
        .front();
  }

  Tensor allGather(const Tensor &tile, const Arrangement &target) {
    Tensor block = w.reshape(tile, {target.outer, target.blockLength(), target.inner});
    return w.op("all_gather", block,
                block.type.clone(withSize(block.shape(), 1, members * target.blockLength())),
                "all_gather_dim = 1 : i64, " + spellGroups() + ", use_global_device_ids");
  }

  Tensor allToAll(const Tensor &blocks, const Arrangement &target) {
    Dims shape = blocks.shape();
    Tensor sent = w.transpose(w.reshape(blocks, {shape[0], members, shape[1] / members, shape[2]}),
                              {1, 0, 2, 3});
    Tensor received = w.op(
        "all_to_all", sent, sent.type,
        llvm::formatv(
            "split_dimension = 0 : i64, concat_dimension = 0 : i64, split_count = {0} : i64, {1}",
            members, spellGroups()));
    received = w.transpose(
        w.reshape(received, {members, target.outer, target.blockLength(), target.inner}),
        {1, 0, 2, 3});
    return w.reshape(received, {target.outer, members * target.blockLength(), target.inner});
  }

  /// `local` is a place among the members' blocks, laid end to end, and `global` the place in the
  /// tile.
  Runs runsOfBlocks(const Arrangement &arrangement) const {
    Runs all;
    for (int64_t member : llvm::seq(members))
      for (Run run : runsOf(mesh, arrangement.length, arrangement.splits, groups[member]))
        all.push_back({member * arrangement.blockLength() + run.local, run.global, run.length});
    return all;
  }

  /// Moves the runs along the middle dimension, from their global places to their local ones. The
  /// rest of `length` is zeros.
  Tensor place(const Tensor &x, Runs runs, int64_t length) {
    std::ranges::sort(runs, {}, &Run::local);
    Runs joined;
    for (const Run &run : runs) {
      if (!joined.empty() && joined.back().local + joined.back().length == run.local &&
          joined.back().global + joined.back().length == run.global)
        joined.back().length += run.length;
      else
        joined.push_back(run);
    }
    Tensors parts;
    for (auto [index, run] : llvm::enumerate(joined)) {
      int64_t begin = index == 0 ? 0 : run.local,
              end = index + 1 < joined.size() ? joined[index + 1].local : length;
      Tensor part = w.slice(x, {0, run.global, 0}, withSize(x.shape(), 1, run.length));
      parts.push_back(end - begin == run.length
                          ? part
                          : w.pad(part, {0, run.local - begin, 0},
                                  withSize(x.shape(), 1, end - begin), w.like(x, 0)));
    }
    return w.concatenate(parts, 1);
  }

  Tensor intoBlocks(const Tensor &tile, const Arrangement &source) {
    return place(w.reshape(tile, {source.outer, source.length, source.inner}), runsOfBlocks(source),
                 members * source.blockLength());
  }

  Tensor fromBlocks(const Tensor &blocks, const Arrangement &target) {
    Runs runs = runsOfBlocks(target);
    for (Run &run : runs)
      std::swap(run.local, run.global);
    return w.reshape(place(blocks, runs, target.length), collective.to.localShape());
  }

  Writer &w;
  const Mesh &mesh;
  const Collective &collective;
  int64_t members;
  Shape groups;
};

} // namespace

Tensor writeCollective(Writer &w, const Mesh &mesh, const Collective &collective,
                       const Tensor &tile) {
  return CollectiveWriter(w, mesh, collective).write(tile);
}

} // namespace mw::xla
