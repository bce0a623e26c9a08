// Tells the formats of tensor files apart.
#include "runtime/tensors/TensorFile.h"

#include "runtime/tensors/Npz.h"
#include "runtime/tensors/Safetensors.h"
#include "support/Error.h"
#include "support/Spelling.h"

namespace mw {

TensorFile::TensorFile(std::filesystem::path path) : name(std::move(path)) {
  MappedFile file(name);
  if (file.contents().starts_with("\x93NUMPY"))
    file.refuse("holds one array without a name; save it with numpy.savez(file, NAME=array)");
  tensors = isZipArchive(file) ? readNpz(file) : readSafetensors(file);
}

std::vector<std::string> TensorFile::names() const {
  std::vector<std::string> all;
  all.reserve(tensors.size());
  for (const auto &[key, tensor] : tensors)
    all.push_back(key);
  return all;
}

const StoredTensor *TensorFile::find(std::string_view tensor) const {
  return findUsable(tensors, tensor);
}

const StoredTensor &TensorFile::at(std::string_view tensor) const {
  if (const StoredTensor *found = find(tensor))
    return *found;
  constexpr size_t kMostListed = 8;
  std::vector<std::string> held = names();
  if (held.size() > kMostListed) {
    held.resize(kMostListed);
    held.emplace_back("...");
  }
  throw InputError(name.string() + ": has no tensor '" + std::string(tensor) + "'; it holds " +
                   (held.empty() ? "none" : join(held, ", ")));
}

} // namespace mw
