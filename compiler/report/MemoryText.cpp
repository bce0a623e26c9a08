#include "compiler/report/MemoryText.h"

#include "support/Quantity.h"

#include <iomanip>
#include <sstream>

namespace mw {

std::ostream &bytesColumn(std::ostream &out, int64_t bytes) {
  return out << std::setw(11) << formatBytes(bytes) << "  ";
}

std::string describeMemory(const Report &report) {
  std::ostringstream out;
  const Report::Memory &memory = report.memory;
  out << "Memory at the peak\n";
  for (auto [bytes, kind] : {std::pair{memory.weights, "weights"},
                             {memory.gradients, "gradients"},
                             {memory.optimizer, "optimizer"},
                             {memory.kvCache, "kv cache"},
                             {memory.activations, "activations, with inputs and outputs"}})
    if (bytes > 0)
      bytesColumn(out, bytes) << kind << "\n";
  out << "The largest buffers then\n";
  for (const Report::Buffer &buffer : report.largestBuffers)
    bytesColumn(out, buffer.bytes)
        << buffer.type << (buffer.type.empty() ? "" : "  ") << buffer.what << "\n";
  return out.str();
}

} // namespace mw
