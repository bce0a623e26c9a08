// The table of supported ops. Each file here adds those of one family.
#pragma once

#include "frontends/stablehlo/lower/OpSite.h"
#include "frontends/stablehlo/syntax/Attributes.h"

namespace mw::stablehlo {

/// By `kindOf` the op.
using Lowerings = llvm::StringMap<std::function<Values(OpSite &)>>;

/// The op's name, or for a custom call "stablehlo.custom_call @target".
inline std::string kindOf(Operation *op) {
  std::string name = op->getName().getStringRef().str();
  return name == "stablehlo.custom_call" ? name + " @" + findWord(op, "call_target_name").str()
                                         : name;
}

void addAnnotations(Lowerings &lowerings);
void addContractions(Lowerings &lowerings);
void addControlFlow(Lowerings &lowerings);
void addConversions(Lowerings &lowerings);
void addElementwise(Lowerings &lowerings);
void addIndexing(Lowerings &lowerings);
void addManual(Lowerings &lowerings);
void addMovement(Lowerings &lowerings);
void addReductions(Lowerings &lowerings);
void addSorting(Lowerings &lowerings);

inline Lowerings collectLowerings() {
  Lowerings lowerings;
  for (auto add : {addAnnotations, addContractions, addControlFlow, addConversions, addElementwise,
                   addIndexing, addManual, addMovement, addReductions, addSorting})
    add(lowerings);
  return lowerings;
}

} // namespace mw::stablehlo
