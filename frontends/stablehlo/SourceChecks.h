// Checks of the whole source, which come before any of it is lowered.
#pragma once

#include "frontends/stablehlo/lower/Lowerings.h"

namespace mw::stablehlo {

// All of these throw an InputError.

/// Lists every kind of op and of type that is not supported.
void requireSupported(ModuleOp source, const Lowerings &lowerings, Location place);

/// Of the ops that have been lowered, and of the calls and regions that are open.
void requireWithinLimits(int64_t ops, int nesting, Location place);

/// Finds a program that would exceed those limits before any time is spent on it.
void requireInlinable(func::FuncOp entry, SymbolTable &symbols, Location place);

func::FuncOp requireFunction(Attribute callee, SymbolTable &symbols, Location place);

/// Notes the attributes that ask for something that the compiler does not do.
void noteIgnoredAttributes(ModuleOp source, ImportNotes &notes, Location place);

} // namespace mw::stablehlo
