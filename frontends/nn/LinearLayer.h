// The linear block: a matmul with a weight, and perhaps a bias.
#pragma once

#include "frontends/nn/ModelBuilder.h"

namespace mw {

struct LinearLayer {
  /// One module that holds several projections, of which this block is one.
  struct Fusion {
    /// What the module gives, in letters. With one entry, such as "htd", the projections are the
    /// indices of its 't'. With several, each projection's rows follow those of the one before.
    std::vector<std::string> outputs;
    int64_t part;
    /// The letters that all entries begin with, if the projections follow each other within each
    /// index of those.
    std::string interleavedBy = {};
  };

  std::string name;
  /// In letters: "e" and "hgd".
  std::string input, output;
  bool hasBias = false;
  /// Whether the weight is stored as [input, output] rather than [output, input].
  bool inputsFirst = false;
  std::optional<Fusion> fusion;

  Value operator()(ModelBuilder &b, Value x) const;

  /// The part of this fused module that gives `letters`, at an index of the output's 't'.
  LinearLayer indexed(int64_t part, std::string letters) const;
};

/// The projections that one module without a bias holds as consecutive rows. Each is a weight of
/// its own, and so is sharded as if they were not fused.
std::vector<LinearLayer> concatenatedLayers(const std::string &name, const std::string &input,
                                            const std::vector<std::string> &outputs);

/// The projections that one module holds side by side within each head, which `heads` spells.
std::vector<LinearLayer> interleavedLayers(const std::string &name, const std::string &input,
                                           const std::string &heads,
                                           const std::vector<std::string> &outputs,
                                           bool hasBias = false);

/// One of several weights that a stored tensor holds as consecutive rows. `parts` spell the rows of
/// each, and `rest` the tensor's other dimensions.
Value rowsOfWeight(ModelBuilder &b, ArrayRef<std::string> parts, int64_t part,
                   ArrayRef<StringRef> rest);

} // namespace mw
