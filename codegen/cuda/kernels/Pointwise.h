// Code in which a thread takes a few neighbouring points, and loads what they need in packs.
#pragma once

#include "codegen/cuda/Printer.h"

namespace mw::cuda {

/// How many neighbours along a domain's last dimension one thread should take, if the first of
/// `views` and the loads of `body` are what it reaches.
int64_t choosePackLength(ArrayRef<int64_t> domain, ArrayRef<DeviceView> views, Region *body);

/// Prints the loop over `length` neighbours from the declared indices on. `body`, if there is one,
/// gets the elements of `inputs` as its arguments. `use` gets what it yields, or else those
/// elements.
void printPack(Printer &out, ArrayRef<int64_t> domain, int64_t length, ArrayRef<DeviceView> inputs,
               Region *body, function_ref<void(ArrayRef<std::string>)> use);

/// A whole stage that stores such values in `outputs`, which are dense.
void printPointwise(Printer &out, StringRef suffix, ArrayRef<int64_t> domain,
                    ArrayRef<DeviceView> inputs, Region *body, ArrayRef<DeviceView> outputs,
                    int64_t flops = 0);

} // namespace mw::cuda
