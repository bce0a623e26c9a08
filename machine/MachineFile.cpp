#include "machine/MachineFile.h"

#include <nlohmann/json.hpp>

namespace mw {

std::string printMachine(const Machine &machine) { return machine.name; }

} // namespace mw
