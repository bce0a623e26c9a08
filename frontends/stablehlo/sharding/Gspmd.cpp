// Reads GSPMD's sharding strings, such as `{devices=[2,1,4]<=[4,2]T(1,0) last_tile_dim_replicate}`.
//
// That is an array of devices with a dimension for each of the tensor's, and then any dimensions
// over which the tensor is not sharded.
#include "frontends/stablehlo/Messages.h"
#include "frontends/stablehlo/sharding/SourceSharding.h"

#include <numeric>

namespace mw::stablehlo {
namespace {

class GspmdParser {
public:
  GspmdParser(StringRef text, Location place) : whole(text), rest(text), place(place) {}

  std::vector<SourceSharding> parse() {
    std::vector<SourceSharding> shardings;
    bool isTuple = rest.starts_with("{") && rest.drop_front().ltrim().starts_with("{");
    if (isTuple)
      expect("{");
    do
      shardings.push_back(parseSharding());
    while (isTuple && consume(","));
    return shardings;
  }

private:
  [[noreturn]] void refuse() const {
    refuseAt(place, "cannot read the sharding " + whole.take_front(200));
  }

  bool consume(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  void expect(StringRef token) {
    if (!consume(token))
      refuse();
  }

  /// Skips to just behind the brace that closes the current one.
  void closeBrace() {
    bool quoted = false;
    for (int depth = 1; depth > 0; rest = rest.substr(rest.starts_with("\\") ? 2 : 1)) {
      if (rest.empty())
        refuse();
      quoted ^= rest.front() == '"';
      depth += quoted ? 0 : (rest.front() == '{') - (rest.front() == '}');
    }
  }

  Shape parseNumbers(StringRef open, StringRef close) {
    Shape list;
    expect(open);
    do {
      rest = rest.ltrim();
      if (rest.consumeInteger(10, list.emplace_back()))
        refuse();
    } while (consume(","));
    expect(close);
    return list;
  }

  DeviceGrid parseGrid() {
    DeviceGrid grid;
    for (auto [index, size] : llvm::enumerate(parseNumbers("[", "]")))
      grid.addAxis(std::to_string(index), size, place);
    return grid;
  }

  /// `[4,2]T(1,0)`: the numbers from 0 on, in this shape, transposed.
  Shape parseTransposedIota() {
    Mesh iota = parseGrid().mesh;
    Shape dims(iota.dimensions().size());
    std::iota(dims.begin(), dims.end(), 0);
    Shape order = consume("T") ? parseNumbers("(", ")") : dims;
    if (!std::ranges::is_permutation(order, dims))
      refuse();
    std::vector<Axis> axes;
    for (int64_t dim : order)
      axes.push_back({static_cast<int>(dim), 1, iota.dimensions()[dim].size});
    return iota.group(0, axes);
  }

  void parseTiles(SourceSharding &sharding) {
    sharding.grid = parseGrid();
    sharding.grid.setDeviceIds(consume("<=") ? parseTransposedIota() : parseNumbers("", ""), place);
    size_t subgroups = consume("last_tile_dim_replicate");
    if (consume("last_tile_dims={")) {
      do {
        ++subgroups;
        if (consume("unreduced"))
          sharding.isUnreduced = true;
        else if (consume("manual"))
          sharding.omissions.emplace_back("the manual axes of a sharding are taken as replicated");
        else
          expect("replicated");
      } while (consume(","));
      expect("}");
    }
    ArrayRef axes = sharding.grid.mesh.dimensions();
    if (subgroups > axes.size())
      refuse();
    NamedSharding &named = sharding.dims.emplace();
    for (const Mesh::Dimension &axis : axes.drop_back(subgroups))
      named.dims.push_back({NamedSplit{axis.name}});
  }

  SourceSharding parseSharding() {
    SourceSharding sharding;
    expect("{");
    if (consume("devices=")) {
      parseTiles(sharding);
    } else if (consume("replicated")) {
      sharding.dims.emplace();
      sharding.fitsAnyRank = true;
    } else if (consume("maximal")) {
      sharding.isMaximal = true;
    } else if (consume("unreduced")) {
      sharding.isUnreduced = true;
    } else if (!consume("unknown") && !rest.starts_with("}")) {
      sharding.omissions.push_back(
          ("a sharding of the kind '" + rest.take_while(llvm::isAlpha) + "' is ignored").str());
    }
    if (consume("shard_as") || consume("shard_like"))
      sharding.omissions.emplace_back(kIgnoredShardingGroup);
    closeBrace();
    return sharding;
  }

  StringRef whole, rest;
  Location place;
};

} // namespace

std::vector<SourceSharding> readGspmd(StringRef text, Location place) {
  if (text.starts_with("{"))
    return GspmdParser(text, place).parse();
  SourceSharding unread;
  if (!text.empty())
    unread.omissions.emplace_back("an mhlo.sharding that is not text in braces is ignored");
  return {unread};
}

} // namespace mw::stablehlo
