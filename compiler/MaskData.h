// The data that an attention's mask reads, such as document ids, where the inputs alone decide it.
#pragma once

#include "passes/attention/MaskAnalysis.h"
#include "runtime/tensors/TensorFile.h"

namespace mw {

class MaskData {
public:
  /// Null unless all that the mask reads are integers of a row, a query or a key, and follow from
  /// `inputs` by light work outside all loops. Of inputs with more rows than the program takes, the
  /// first ones count.
  static std::shared_ptr<const MaskData> find(AnyAttention op, const TensorFile &inputs);

  /// For each extra operand, in one row of the batch.
  SmallVector<ExtraBounds> boundsIn(int64_t row) const;

private:
  struct Extra {
    SmallVector<ScoreDim> dims;
    /// Without data if the mask does not read it.
    HostTensor values;
  };
  SmallVector<Extra> extras;
};

} // namespace mw
