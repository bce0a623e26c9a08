#include "tests/unit/codegen/CompiledKernel.h"

#include "codegen/cpu/CpuSubtarget.h"
#include "ir/Types.h"
#include "runtime/Instance.h"
#include "runtime/cpu/Features.h"
#include "support/Error.h"

#include "llvm/Support/FileUtilities.h"
#include "mlir/Parser/Parser.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <random>

namespace mw::test {

static MLIRContext &context() {
  static MLIRContext shared(MLIRContext::Threading::DISABLED);
  shared.loadDialect<MWDialect>();
  return shared;
}

std::string tensorOf(int64_t count, std::string_view element) {
  return llvm::formatv("tensor<{0}x{1}>", count, element);
}

Numbers randomNumbers(int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  Numbers numbers(count);
  for (double &number : numbers)
    number = static_cast<double>(random() % 257) / 128 - 1;
  return numbers;
}

Numbers counting(int64_t count, double first) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

static const llvm::fltSemantics &semanticsOf(std::string_view element) {
  if (element == "f16" || element == "bf16")
    return element == "f16" ? APFloat::IEEEhalf() : APFloat::BFloat();
  return element == "f32" ? APFloat::IEEEsingle() : APFloat::IEEEdouble();
}

static APFloat nearest(const llvm::fltSemantics &semantics, double value) {
  APFloat number(value);
  bool inexact = false;
  number.convert(semantics, APFloat::rmNearestTiesToEven, &inexact);
  return number;
}

double roundedTo(std::string_view element, double value) {
  return nearest(semanticsOf(element), value).convertToDouble();
}

double epsilonOf(std::string_view element) {
  return std::ldexp(1, 1 - static_cast<int>(APFloat::semanticsPrecision(semanticsOf(element))));
}

void forEachPoint(const Shape &domain, function_ref<void(const Shape &)> visit) {
  Shape point(domain.size(), 0);
  for (int64_t left = elementCount(domain); left > 0; --left) {
    visit(point);
    for (size_t dim = domain.size(); dim > 0 && ++point[dim - 1] == domain[dim - 1]; --dim)
      point[dim - 1] = 0;
  }
}

int64_t dot(const Shape &point, const Shape &strides) {
  return std::inner_product(point.begin(), point.end(), strides.begin(), int64_t{0});
}

testing::AssertionResult near(const Numbers &actual, const Numbers &expected, double absolute,
                              double relative) {
  if (actual.size() != expected.size())
    return testing::AssertionFailure() << actual.size() << " elements, not " << expected.size();
  for (size_t index = 0; index < actual.size(); ++index) {
    double x = actual[index], y = expected[index];
    bool close = std::isfinite(y) && std::abs(x - y) <= absolute + relative * std::abs(y);
    if (x != y && !close && !(std::isnan(x) && std::isnan(y)))
      return testing::AssertionFailure() << "element " << index << " is " << x << ", not " << y;
  }
  return testing::AssertionSuccess();
}

GuardedMemory::GuardedMemory(int64_t bytes, bool guardsEnd) {
  int64_t page = sysconf(_SC_PAGESIZE), inner = roundUp(bytes, page), whole = inner + 2 * page;
  void *pages = mmap(nullptr, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED)
    throw RunError("cannot map memory");
  mapping.reset(pages, [whole](void *mapped) { munmap(mapped, whole); });
  char *first = static_cast<char *>(pages) + page;
  mprotect(first, inner, PROT_READ | PROT_WRITE);
  start = guardsEnd ? first + inner - bytes : first;
}

static void write(Value tensor, const Numbers &numbers, char *memory) {
  ASSERT_EQ(std::ssize(numbers), typeOf(tensor).getNumElements());
  auto real = dyn_cast<FloatType>(elementOf(tensor));
  int64_t width = byteWidth(getDType(tensor.getType()));
  for (double number : numbers) {
    uint64_t bits = real ? nearest(real.getFloatSemantics(), number).bitcastToAPInt().getZExtValue()
                         : static_cast<int64_t>(number);
    std::memcpy(std::exchange(memory, memory + width), &bits, width);
  }
}

static Numbers read(Value tensor, const char *memory) {
  auto real = dyn_cast<FloatType>(elementOf(tensor));
  int64_t width = byteWidth(getDType(tensor.getType()));
  Numbers numbers(typeOf(tensor).getNumElements());
  for (double &number : numbers) {
    uint64_t raw = 0;
    std::memcpy(&raw, std::exchange(memory, memory + width), width);
    APInt bits(8 * width, raw);
    number = real ? APFloat(real.getFloatSemantics(), bits).convertToDouble()
                  : static_cast<double>(bits.getSExtValue());
  }
  return numbers;
}

static std::shared_ptr<void> load(const std::string &library) {
  SmallString<128> path;
  if (llvm::sys::fs::createTemporaryFile("kernel", "so", path))
    throw RunError("cannot make a temporary file");
  llvm::FileRemover remover(path);
  std::ofstream(path.c_str(), std::ios::binary) << library;
  void *handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    throw RunError(dlerror());
  return {handle, dlclose};
}

CompiledKernel::CompiledKernel(const std::string &arch, const std::string &arguments,
                               const std::string &text, const CudaOptions &onGpu) {
  std::string program = "func.func @test(" + arguments + ") {\n" + text + "\nreturn\n}";
  module = parseSourceString<ModuleOp>(program, &context());
  if (!module)
    throw InputError("cannot parse " + program);
  module->walk([&](KernelOpInterface kernel) { op = kernel; });
  std::unique_ptr<Target> target =
      isGpu(arch) ? createCudaTarget(arch, onGpu) : createCpuTarget(arch);
  platform = target->platform();
  NamedKernel kernel{op, "kernel"};
  plan = target->plan(kernel);
  library = target->generate(kernel);
  if (isGpu(arch))
    return;
  // This process may happen to have the compiler's support library, but a runtime need not.
  for (const char *helper : {"__trunc", "__extend", "__gnu_", "__powi", "__float", "__fix"})
    EXPECT_EQ(library.find(helper), std::string::npos) << helper;
  handle = load(library);
}

/// Each distinct buffer is an allocation of its own, and the workspace is the arena.
void CompiledKernel::launchOnGpu(ArrayRef<void *> buffers) {
  Executable executable{.arenaBytes = plan.kernel.sharedBytes,
                        .kernels = {plan.kernel},
                        .library = library,
                        .platform = platform};
  step::Launch only{0};
  llvm::SetVector<void *> distinct;
  for (auto [buffer, tensor] : llvm::zip_equal(buffers, op.getBuffers())) {
    if (distinct.insert(buffer)) {
      TensorSpec bytes{"", DType::U8, {bytesOf(tensor)}};
      executable.arguments.push_back({bytes, Sharding::replicated(1)});
      executable.results.push_back(
          {bytes, Sharding::replicated(1), {static_cast<int>(distinct.size()) - 1}});
    }
    only.buffers.push_back({static_cast<int>(llvm::find(distinct, buffer) - distinct.begin())});
  }
  executable.schedule = {only};
  Instance instance(executable, {.poison = true});
  for (auto [index, buffer, argument] : llvm::enumerate(distinct, executable.arguments))
    instance.load(index, {DType::U8,
                          argument.spec.shape,
                          {std::shared_ptr<void>(), static_cast<std::byte *>(buffer)}});
  flops = instance.run().flops;
  for (auto [index, buffer, argument] : llvm::enumerate(distinct, executable.arguments))
    instance.read(index, 0, argument.spec.shape[0], static_cast<std::byte *>(buffer));
}

void CompiledKernel::launch(ArrayRef<void *> buffers, bool backwards) {
  if (isGpu(platform.arch))
    return launchOnGpu(buffers);
  int garbage = backwards ? 0xff : 0x7e;
  const Kernel &kernel = plan.kernel;
  GuardedMemory shared(kernel.sharedBytes, !backwards), local(kernel.localBytes, !backwards);
  std::memset(shared.data(), garbage, kernel.sharedBytes);
  flops = 0;
  for (const Kernel::Stage &stage : kernel.stages) {
    auto function = reinterpret_cast<KernelFunction>(dlsym(handle.get(), stage.symbol.c_str()));
    ASSERT_NE(function, nullptr) << stage.symbol;
    for (int64_t task = 0; task < stage.tasks; ++task) {
      std::memset(local.data(), garbage, kernel.localBytes);
      flops += function(buffers.data(), shared.data(), local.data(),
                        backwards ? stage.tasks - 1 - task : task);
    }
  }
}

std::vector<Numbers> CompiledKernel::runOnce(const std::vector<Numbers> &arguments,
                                             const std::map<size_t, size_t> &inPlace,
                                             bool backwards) {
  DenseMap<Value, GuardedMemory> memory;
  auto allocate = [&](Value tensor) {
    return memory.try_emplace(tensor, bytesOf(tensor), !backwards).first->second.data();
  };
  Block *function = op->getBlock();
  for (auto [argument, numbers] : llvm::zip_equal(function->getArguments(), arguments))
    write(argument, numbers, allocate(argument));
  for (OpResult result : op->getResults()) {
    auto shared = inPlace.find(result.getResultNumber());
    if (shared == inPlace.end())
      std::memset(allocate(result), 0x55 + backwards, bytesOf(result));
    else
      memory.insert({result, memory.at(function->getArgument(shared->second))});
  }

  launch(llvm::map_to_vector(op.getBuffers(),
                             [&](Value tensor) -> void * { return memory.at(tensor).data(); }),
         backwards);
  std::vector<Numbers> results;
  for (Value result : op->getResults())
    results.push_back(read(result, memory.at(result).data()));
  return results;
}

std::vector<Numbers> CompiledKernel::run(const std::vector<Numbers> &arguments,
                                         const std::map<size_t, size_t> &inPlace) {
  std::vector<Numbers> first = runOnce(arguments, inPlace, false);
  if (!isGpu(platform.arch))
    for (auto [again, before] : llvm::zip_equal(runOnce(arguments, inPlace, true), first))
      EXPECT_TRUE(near(again, before)) << "two runs differ";
  return first;
}

std::vector<std::string> OnEachArch::architectures() {
  if (const char *asked = std::getenv("MESHWRIGHT_TEST_ARCH"))
    return {asked};
  std::vector<std::string> runnable{"native", std::string(cpu::CpuSubtarget::kEmulated)};
  for (const char *arch : {"x86-64-v3", "x86-64"}) {
    try {
      requireHostRuns(createCpuTarget(arch)->platform());
      runnable.emplace_back(arch);
    } catch (const InputError &) {
      continue;
    }
  }
  return runnable;
}

} // namespace mw::test
