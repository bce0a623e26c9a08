// The interface that moves tiles between devices.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mw {

/// Carries out the transfers of one executable, which it knows by their numbers.
///
/// All devices start transfers in one order, each from its own thread, and take part even if their
/// tile is all padding. Several transfers may be in flight; a device starts the same one again only
/// after waiting for it. Partial values are combined in the order of the group's members, so that
/// every member gets the same bits in every run.
class Communicator {
public:
  virtual ~Communicator() = default;

  /// Does not block: the transfer proceeds while the caller computes. Until `wait` returns,
  /// `source` must not be written and `target` must not be accessed.
  virtual void start(int64_t device, size_t transfer, const std::byte *source,
                     std::byte *target) = 0;

  virtual void wait(int64_t device, size_t transfer) = 0;
};

} // namespace mw
