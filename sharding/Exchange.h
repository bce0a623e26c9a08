// Who sends what to whom when a tensor changes its layout.
//
// A device copies locally what it already has. The requests of the other devices for a tile are
// concatenated in the group's order, and divided evenly among the tile's replicas, which send them.
#pragma once

#include "sharding/Collective.h"
#include "sharding/Tile.h"

namespace mw {

/// The exchange between two layouts, over no more axes than it needs. After it, element i of `to`
/// is element i + offsets of `from`.
Collective makeExchange(const Layout &from, const Layout &to, const Shape &offsets = {});

/// What `device` holds before the collective, under the global indices of `collective.to`.
Tile sourceTile(const Mesh &mesh, const Collective &collective, int64_t device);

/// A part of the intersection of the sender's source tile with the receiver's target tile.
struct Message {
  int64_t sender, receiver; ///< Devices. They are the same for a local copy.
  int64_t first, count;
};

/// All that moves in `device`'s group, for a slice, an all-gather, an all-to-all or an exchange.
std::vector<Message> routeMessages(const Mesh &mesh, const Collective &collective, int64_t device);

/// Those of them that `device` sends or receives, in the same order.
std::vector<Message> messagesOf(const Mesh &mesh, const Collective &collective, int64_t device);

/// The elements that the busiest device sends to others in those messages, found without listing
/// them. Looking at no more than `maxTiles` along each set of axes gives a lower bound.
int64_t exchangedElements(const Mesh &mesh, const Collective &exchange,
                          int64_t maxTiles = Mesh::kMaxDevices);

} // namespace mw
