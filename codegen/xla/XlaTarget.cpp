// The module has `@per_device`, on local shards, and `@main`, on whole tensors, which runs that on
// every device. Its attribute `mw.interface` lists the mesh, the arguments and the results as JSON,
// for those who call it.
#include "codegen/xla/XlaTarget.h"

#include "codegen/xla/DeviceFunction.h"
#include "codegen/xla/FusedKernels.h"
#include "ir/Program.h"
#include "ir/TensorBuilder.h"
#include "support/Error.h"
#include "support/Request.h"

#include "llvm/Support/JSON.h"

namespace mw {
namespace xla {
namespace {

/// An argument or a result.
struct Port {
  TensorSpec spec;
  /// The mesh axes of each dimension.
  std::vector<std::vector<std::string>> axes;

  Port(TensorSpec given, const Sharding &sharding, const Mesh &mesh) : spec(std::move(given)) {
    for (const Splits &splits : sharding.dims) {
      axes.emplace_back();
      for (const Split &split : splits)
        axes.back().push_back(mesh.name(split.axis));
    }
  }

  llvm::json::Value toJson() const {
    return llvm::json::Object{{"name", llvm::json::fixUTF8(spec.name)},
                              {"shape", spec.shape},
                              {"dtype", std::string(toString(spec.dtype))},
                              {"source_dtype", std::string(toString(spec.sourceType()))},
                              {"is_weight", spec.isWeight()},
                              {"axes", axes}};
  }

  /// `<@mesh, [{"dp", "fsdp"}, {}]>`.
  std::string spellSharding() const {
    auto dims = llvm::map_range(axes, [](const auto &names) {
      return names.empty() ? "{}" : "{\"" + llvm::join(names, "\", \"") + "\"}";
    });
    return "<@mesh, [" + llvm::join(dims, ", ") + "]>";
  }

  std::string spellType(MLIRContext *context) const {
    return llvm::formatv("{0}",
                         RankedTensorType::get(spec.shape, getElementType(spec.dtype, context)));
  }
};

std::string spellEach(ArrayRef<Port> ports, function_ref<std::string(size_t, const Port &)> spell) {
  return llvm::join(llvm::map_range(llvm::enumerate(ports),
                                    [&](auto each) { return spell(each.index(), each.value()); }),
                    ", ");
}

std::string spellMain(func::FuncOp program, const Mesh &mesh, ArrayRef<Port> arguments,
                      ArrayRef<Port> results) {
  MLIRContext *context = program.getContext();
  auto names = [](StringRef stem, ArrayRef<Port> ports) {
    return spellEach(ports,
                     [&](size_t index, const Port &) { return (stem + Twine(index)).str(); });
  };
  auto types = [&](ArrayRef<Port> ports) {
    return spellEach(ports, [&](size_t, const Port &port) { return port.spellType(context); });
  };
  auto shardings = [](ArrayRef<Port> ports) {
    return spellEach(ports, [](size_t, const Port &port) { return port.spellSharding(); });
  };
  auto declared = [&](const Port &port) {
    return port.spellType(context) + " {sdy.sharding = #sdy.sharding" + port.spellSharding() + "}";
  };
  std::vector<std::string> sizes, axes;
  for (const auto &[name, size] : mesh.dimensions()) {
    axes.push_back('"' + name + '"');
    sizes.push_back(axes.back() + "=" + std::to_string(size));
  }

  std::string text;
  llvm::raw_string_ostream out(text);
  out << "  sdy.mesh @mesh = <[" << llvm::join(sizes, ", ") << "]>\n"
      << "  func.func public @main("
      << spellEach(arguments,
                   [&](size_t index, const Port &port) {
                     return "%arg" + std::to_string(index) + ": " + declared(port);
                   })
      << ") -> (" << spellEach(results, [&](size_t, const Port &port) { return declared(port); })
      << ") {\n"
      << "    " << names("%whole", results) << " = sdy.manual_computation("
      << names("%arg", arguments) << ") in_shardings=[" << shardings(arguments)
      << "] out_shardings=[" << shardings(results) << "] manual_axes={" << llvm::join(axes, ", ")
      << "} ("
      << spellEach(arguments,
                   [&](size_t index, const Port &) {
                     return llvm::formatv("%local{0}: {1}", index,
                                          program.getArgumentTypes()[index])
                         .str();
                   })
      << ") {\n"
      << "      " << names("%shard", results) << " = func.call @per_device("
      << names("%local", arguments) << ") : " << program.getFunctionType() << "\n"
      << "      sdy.return " << names("%shard", results) << " : "
      << llvm::formatv("{0}", llvm::make_range(program.getResultTypes().begin(),
                                               program.getResultTypes().end()))
      << "\n"
      << "    } : (" << types(arguments) << ") -> (" << types(results) << ")\n"
      << "    return " << names("%whole", results) << " : " << types(results) << "\n  }\n";
  return text;
}

class XlaTarget : public Target {
public:
  XlaTarget(std::string arch, bool allowsTf32, std::unique_ptr<Target> estimator)
      : arch(std::move(arch)), allowsTf32(allowsTf32), estimator(std::move(estimator)) {}

  Platform platform() const override { return {"xla", arch}; }
  /// Each tile is a few kernels, whose launches an accelerator hides only behind larger ones.
  int64_t attentionBlock() const override { return arch == "cpu" ? 256 : 1024; }
  KernelPlan plan(const NamedKernel &kernel) const override { return estimator->plan(kernel); }
  std::string generate(ArrayRef<NamedKernel>) const override {
    llvm_unreachable("XLA makes its own kernels");
  }

  bool takesUnfusedProgram() const override { return true; }
  std::vector<std::string> describe(func::FuncOp unfused) const override {
    return describeKernels(unfused, arch);
  }

  std::string translate(func::FuncOp unfused, const Executable &executable) const override {
    const Mesh &mesh = executable.mesh;
    std::vector<Port> arguments, results;
    for (const Executable::Argument &each :
         ArrayRef(executable.arguments).take_front(unfused.getNumArguments()))
      arguments.emplace_back(each.spec, each.sharding, mesh);
    for (const Executable::Result &each : executable.results)
      results.emplace_back(each.spec, each.sharding, mesh);
    Writer w(unfused.getContext(), allowsTf32);
    // XLA fuses the widening of narrow weights by itself, where it can.
    OwningOpRef<ModuleOp> copy = unfused->getParentOfType<ModuleOp>().clone();
    copy->walk([](DequantizeOp op) {
      TensorBuilder b(op);
      op.replaceAllUsesWith(op.expand(b));
      op.erase();
    });
    defineDeviceFunction(w, "per_device", getEntry(*copy), arch);

    auto listed = [](ArrayRef<Port> ports) {
      return llvm::json::Array(llvm::map_range(ports, std::mem_fn(&Port::toJson)));
    };
    llvm::json::Array axes;
    for (const auto &[name, size] : mesh.dimensions())
      axes.push_back(llvm::json::Array{name, size});
    llvm::json::Value interface = llvm::json::Object{{"platform", arch},
                                                     {"mesh", std::move(axes)},
                                                     {"arguments", listed(arguments)},
                                                     {"results", listed(results)}};
    return llvm::formatv("module @meshwright attributes {{mhlo.num_partitions = {0} : i32, "
                         "mhlo.num_replicas = 1 : i32, mw.interface = {1}} {{\n",
                         mesh.deviceCount(),
                         Attribute(w.types.getStringAttr(llvm::formatv("{0}", interface).str())))
               .str() +
           spellMain(unfused, mesh, arguments, results) + w.functions() + "}\n";
  }

private:
  std::string arch;
  bool allowsTf32;
  std::unique_ptr<Target> estimator;
};

} // namespace
} // namespace xla

std::unique_ptr<Target> createXlaTarget(const std::string &arch, bool allowsTf32,
                                        std::unique_ptr<Target> estimator) {
  const std::vector<std::string> platforms{"cpu", "cuda", "tpu"};
  size_t chosen = arch.empty() ? 0 : Setting{"--arch", {arch}}.choice(platforms);
  return std::make_unique<xla::XlaTarget>(platforms[chosen], allowsTf32, std::move(estimator));
}

} // namespace mw
