// A grid of devices with named axes.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace mw {

/// A mesh axis, or a part of one (a sub-axis). An axis of 8 seen as 2 x 4 has the parts
/// {major 1, size 2} and {major 2, size 4}, which are written `tp:(1)2` and `tp:(2)4`.
struct Axis {
  int index = 0;     ///< Which of the mesh's axes.
  int64_t major = 1; ///< The product of the sizes of the parts before this one.
  int64_t size = 1;

  auto operator<=>(const Axis &) const = default;

  /// False if one tensor may use both: they are different axes, or disjoint parts of one
  /// factorisation of the same axis.
  bool conflictsWith(const Axis &other) const {
    return index == other.index && other.major % (major * size) != 0 &&
           major % (other.major * other.size) != 0;
  }

  /// The major part of the given size, which divides this one's.
  Axis head(int64_t headSize) const { return {index, major, headSize}; }
  /// What is left after `head(headSize)`.
  Axis tail(int64_t headSize) const { return {index, major * headSize, size / headSize}; }
};

/// The number of devices that `axes` span together.
int64_t groupSize(std::span<const Axis> axes);

/// Devices are numbered in row-major order over the axes, major axis first.
class Mesh {
public:
  struct Dimension {
    std::string name;
    int64_t size;
    bool operator==(const Dimension &) const = default;
  };

  static constexpr int64_t kMaxDevices = int64_t{1} << 20;

  /// One device.
  Mesh() = default;
  explicit Mesh(std::vector<Dimension> dimensions) : dims(std::move(dimensions)) {}

  bool operator==(const Mesh &) const = default;

  const std::vector<Dimension> &dimensions() const { return dims; }
  int64_t deviceCount() const;

  /// The whole axis of this name.
  std::optional<Axis> find(std::string_view name) const;
  /// 1 for an axis that the mesh lacks.
  int64_t sizeOf(std::string_view name) const { return find(name).value_or(Axis()).size; }

  /// How far apart the numbers of two devices are that are neighbours along `axis`.
  int64_t stride(Axis axis) const;
  int64_t coordinate(int64_t device, Axis axis) const { return device / stride(axis) % axis.size; }

  /// The devices that differ from `device` along `axes` only, in row-major order over `axes`.
  std::vector<int64_t> group(int64_t device, std::span<const Axis> axes) const;

  /// "tp", or "tp:(2)4" for a sub-axis.
  std::string name(Axis axis) const;
  /// "dp=2,tp=4", or "one device" for a mesh without axes.
  std::string str() const;

private:
  std::vector<Dimension> dims;
};

} // namespace mw
