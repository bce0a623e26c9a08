// What a device and its links can do, and so how long work takes on them.
#pragma once

#include "sharding/CollectiveAlgorithm.h"

#include <map>

namespace mw {

struct Link {
  /// The bandwidth of one device in each direction.
  double bytesPerSecond;
  /// The seconds that one hop takes, whatever its size.
  double latency;
};

/// A level of the network above the hosts.
struct NetworkLevel {
  /// So many devices, by their numbers, are under one switch or in one pod.
  int64_t devices;
  /// Each one's share of the links that lead out of it, for which they all contend.
  Link uplink;
};

/// What one launch of a kernel does.
struct Work {
  enum class Kind : uint8_t { Map, Matmul, Attention };

  Kind kind;
  DType dtype;
  double flops;
  /// Read from memory and written to it.
  double bytes;
};

struct Machine {
  /// The seconds that a kernel takes, and the part of them that is due to moving its bytes.
  struct Duration {
    double seconds, inMemory;
  };

  std::string name;
  /// Whether its devices share one host's cores and memory bus, so that the rates are for all.
  bool sharedByDevices = false;
  /// The peak rate of multiply-adds, each counted as two. It has an entry for f32.
  std::map<DType, double> flops;
  /// The fractions of that peak which a large matmul and a long attention reach.
  double matmulEfficiency = 1, attentionEfficiency = 1;
  int64_t memoryBytes = 0;
  double memoryBytesPerSecond = 0;
  double launchSeconds = 0;
  int64_t devicesPerHost = 1;
  Link withinHost{}, betweenHosts{};
  /// From the lowest to the highest.
  std::vector<NetworkLevel> levels;
  /// The most devices on which estimates have been compared with published steps.
  int64_t checkedDevices = 0;
  /// Where the figures come from.
  std::vector<std::string> sources;
  /// If this is set, collectives cost what the CUDA runtime's algorithms for this mode do, with
  /// their kernels. It is the compiler's option, and no part of a machine's file.
  std::optional<CollectiveMode> collectives;

  int64_t memoryOfEach(int64_t devices) const {
    return memoryBytes / (sharedByDevices ? devices : 1);
  }

  /// A type that has no entry gets the rate of f32.
  double peakFlops(DType dtype) const;

  Duration duration(const Work &work, int64_t devices) const;

  /// A collective costs its bytes at the rate of its group's slowest link, plus a latency for each
  /// hop. Devices are assigned to hosts in the order of their numbers.
  double seconds(const Mesh &mesh, const Collective &collective, DType dtype) const;
  /// The part of that which a collective saves by being launched in a group with another.
  double latency(const Mesh &mesh, const Collective &collective) const;

  bool extrapolatesTo(int64_t devices) const {
    return !sharedByDevices && devices > checkedDevices;
  }

  /// Whether communication can overlap computation. It cannot where the cores do the copying.
  bool hasOwnLinks() const { return !sharedByDevices && !name.empty(); }

  /// How many parts (1, 2 or 4) a message of this size should be split into, to overlap it with
  /// computation.
  int64_t partsToOverlap(int64_t bytes) const;

  /// Stands in where the user names no machine, so that choices do not depend on where the compiler
  /// runs. Only its ratios matter: they are roughly those of a core, and of copies between cores.
  static const Machine &nominal();
};

} // namespace mw
