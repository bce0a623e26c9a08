#include "compiler/Notes.h"

namespace mw {

constexpr llvm::StringLiteral kNotesAttr = "mw.notes";

void addNotes(ModuleOp module, ArrayRef<std::string> notes) {
  std::vector<std::string> earlier = getNotes(module);
  llvm::SetVector<StringRef> distinct(earlier.begin(), earlier.end());
  distinct.insert(notes.begin(), notes.end());
  if (!distinct.empty())
    module->setAttr(kNotesAttr, Builder(module).getStrArrayAttr(distinct.getArrayRef()));
}

std::vector<std::string> getNotes(ModuleOp module) {
  std::vector<std::string> notes;
  if (auto list = module->getAttrOfType<ArrayAttr>(kNotesAttr))
    for (Attribute each : list)
      if (auto note = dyn_cast<StringAttr>(each))
        notes.push_back(note.str());
  return notes;
}

void removeNotes(ModuleOp module) { module->removeAttr(kNotesAttr); }

} // namespace mw
