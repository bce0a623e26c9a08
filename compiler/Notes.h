// Notes for the user that arise before compilation. They are stored on the module, so they reach
// every report that is made of it.
#pragma once

#include "ir/Ops.h"

namespace mw {

void addNotes(ModuleOp module, ArrayRef<std::string> notes);
std::vector<std::string> getNotes(ModuleOp module);
void removeNotes(ModuleOp module);

} // namespace mw
