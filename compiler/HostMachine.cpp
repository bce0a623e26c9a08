#include "compiler/HostMachine.h"

#include "frontends/text/Read.h"
#include "ir/Program.h"
#include "machine/MachineFile.h"
#include "runtime/Instance.h"
#include "runtime/SystemMemory.h"
#include "runtime/network/Processes.h"
#include "support/AtomicFile.h"
#include "support/Error.h"
#include "support/Installation.h"
#include "support/Stopwatch.h"

#include "llvm/TargetParser/Host.h"

namespace mw {
namespace {

// Each probe is a function of `!x`. Arguments are zeros, which take as long as any other numbers.
constexpr const char *kMatmul = R"(
  !x = tensor<1024x1024x{0}>
  func.func @main(%a: !x, %b: !x) -> !x {{
    %c = mw.einsum "mk,nk->mn" %a, %b : !x, !x -> !x
    return %c : !x
  })";
constexpr const char *kAttention = R"(
  !x = tensor<1x2048x8x64xf32>
  func.func @main(%q: !x, %k: !x, %v: !x) -> !x {
    %o = mw.attention %q, %k, %v causal : !x, !x, !x -> !x
    return %o : !x
  })";
constexpr const char *kStream = R"(
  !x = tensor<16384x4096xf32>
  func.func @main(%w: !x, %v: tensor<4096xf32>) -> tensor<16384xf32> {
    %y = mw.einsum "nk,k->n" %w, %v : !x, tensor<4096xf32> -> tensor<16384xf32>
    return %y : tensor<16384xf32>
  })";
constexpr const char *kLaunches = R"(
  !x = tensor<16xf32>
  func.func @main(%first: !x) -> !x {
    %last = mw.scan 1000 carry(%x = %first : !x) {
      %y = arith.addf %x, %x : !x
      mw.yield %y : !x
    }
    return %last : !x
  })";
constexpr const char *kGathers = R"(
  mw.mesh [tp = 2]
  !x = tensor<{0}xf32>
  func.func @main(%first: !x) -> !x {{
    %last = mw.scan {1} carry(%x = %first : !x) {{
      %sharded = mw.constrain %x to <[tp]> : !x
      %y = arith.addf %sharded, %sharded : !x
      %whole = mw.constrain %y to <[]> : !x
      mw.yield %whole : !x
    }
    return %last : !x
  })";

/// The fastest of the runs that fit in a quarter of a second.
RunRecord probe(const std::string &text, int threads) {
  constexpr double kSeconds = 0.25;
  std::unique_ptr<MLIRContext> context = createContext();
  OwningOpRef<ModuleOp> module = parseTextIR(*context, *llvm::MemoryBuffer::getMemBuffer(text));
  Compilation compiled = compile(*module, {.threads = threads});
  Instance instance(compiled.executable, {.threads = threads, .poison = true});
  for (auto [index, spec] : llvm::enumerate(compiled.executable.givenArguments()))
    instance.load(index, HostTensor::allocate(spec.dtype, spec.shape));
  RunRecord best = instance.run();
  for (Stopwatch watch; watch.seconds() < kSeconds;)
    best = std::ranges::min(best, instance.run(), {}, &RunRecord::seconds);
  return best;
}

Machine measure(int threads) {
  Processes::Apart alone;
  auto rateOf = [&](const std::string &text) {
    RunRecord run = probe(text, threads);
    return static_cast<double>(run.flops) / run.seconds;
  };
  Machine host{.name = "host",
               .sharedByDevices = true,
               .memoryBytes = availableMemory(),
               .devicesPerHost = Mesh::kMaxDevices};
  for (DType dtype : {DType::F64, DType::F32, DType::BF16, DType::F16})
    host.flops[dtype] = rateOf(llvm::formatv(kMatmul, toString(dtype)));
  host.attentionEfficiency = std::min(rateOf(kAttention) / host.flops[DType::F32], 1.0);
  // Two operations for each four bytes.
  host.memoryBytesPerSecond = 2 * rateOf(kStream);
  host.launchSeconds = probe(kLaunches, threads).seconds / 1000;

  RunRecord large = probe(llvm::formatv(kGathers, 1 << 21, 8), threads);
  host.withinHost =
      host.betweenHosts = {2 * static_cast<double>(large.sentBytes) / large.seconds,
                           probe(llvm::formatv(kGathers, 16, 200), threads).seconds / 200};
  host.sources = {llvm::formatv("Measured on {0} with {1} threads. The rates are those of a large "
                                "matmul, for all threads together.",
                                llvm::sys::getHostCPUName(), threadsPerDevice(threads, 1))};
  return host;
}

} // namespace

Machine measureHost(int threads, const std::optional<CacheOptions> &cache) {
  if (!cache)
    return measure(threads);
  std::filesystem::path path =
      cache->folder /
      llvm::formatv("{0}-{1}-{2:x}", llvm::sys::getHostCPUName(), threadsPerDevice(threads, 1),
                    std::filesystem::last_write_time(ownFile()).time_since_epoch().count())
          .str() /
      "host.json";
  try {
    return readMachine(path);
  } catch (const InputError &) { // NOLINT(bugprone-empty-catch): it has not been measured yet.
  }
  Machine host = measure(threads);
  try {
    cache->create();
    std::filesystem::create_directory(path.parent_path());
    writeFile(path, printMachine(host));
    return readMachine(path);
  } catch (const std::runtime_error &) {
    return host;
  }
}

} // namespace mw
