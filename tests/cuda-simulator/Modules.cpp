// The driver's functions for code. A module is either the source that came with its PTX, compiled
// for the host with only Ptx.cuh replaced, or the PTX itself, which is interpreted.

#include "Block.h"
#include "Context.h"
#include "runtime/cuda/Image.h"
#include "tests/cuda-simulator/ptx/Program.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <map>
#include <sstream>

using namespace simulator;
namespace fs = std::filesystem;

// NOLINTBEGIN(readability-identifier-naming): cuda.h names these.
struct CUfunc_st {
  /// It has one of these two.
  const KernelEntry *entry = nullptr;
  std::optional<ptx::Program> program;
  unsigned mostThreads = 1024;
  size_t mostSharedMemory = 48 << 10;
  CUcontext context = currentContext();
};

struct CUmod_st {
  std::optional<ptx::Module> interpreted;
  std::map<std::string, CUfunc_st> functions;
};
// NOLINTEND(readability-identifier-naming)

static std::string readFile(const fs::path &path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

/// Libraries are kept in the build's folder, by a hash of all that went into them.
static void *compileForHost(mw::cuda::Image image, const CUmod_st &module) {
  const fs::path own = MW_SIMULATOR_SOURCE;
  image.ptx.clear();
  image.files.erase(mw::cuda::Image::kLog);
  image.files["Ptx.cuh"] = readFile(own / "kernel/Ptx.cuh");
  image.files["Thread.h"] = readFile(own / "Thread.h");
  std::string &main = image.files["main.cpp"] =
      "#include \"Ptx.cuh\"\n#include \"kernels.cu\"\nusing namespace mw;\n";
  for (const auto &[name, function] : module.functions)
    main += "extern \"C\" const simulator::KernelEntry entry_" + name + " = simulator::EntryOf<" +
            name + ">::kEntry;\n";
  std::string flags = "-std=c++17 -O1 -w -shared -fPIC -nostdlib++ -fno-exceptions "
                      "-mllvm -pragma-unroll-threshold=0";
  // Padding may hold anything, and converting garbage does no harm on a GPU.
  if (setting("SIMULATED_SANITIZERS", 0) != 0)
    flags += " -gline-tables-only -fsanitize=address,undefined -shared-libasan "
             "-fno-sanitize=bool,float-cast-overflow,function,vptr -fno-sanitize-recover=all";

  const fs::path folder = fs::path(MW_SIMULATOR_BUILD) / "kernels";
  const fs::path library =
      folder / (std::to_string(std::hash<std::string>()(flags + image.annotatedPtx())) + ".so");
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  if (!fs::exists(library)) {
    fs::path work = folder / ("process-" + std::to_string(::getpid()));
    image.writeTo(work);
    std::string command = "cd '" + work.string() + "' && env -u LD_PRELOAD " MW_COMPILER " " +
                          flags + " main.cpp -o main.so -L../.. -lcuda-simulator";
    if (std::system(command.c_str()) != 0) // NOLINT(bugprone-command-processor)
      fault("the kernels do not compile for the host");
    fs::rename(work / "main.so", library);
    fs::remove_all(work);
  }
  void *handle = ::dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    fault(::dlerror());
  return handle;
}

CUresult cuModuleLoadData(CUmodule *module, const void *data) {
  const auto *text = static_cast<const char *>(data);
  if (std::strncmp(text, "\177ELF", 4) == 0)
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  auto image = mw::cuda::Image::fromAnnotatedPtx(text);
  // The PTX stands in for the cubin, which any driver of the same major version would load.
  if (image.cudaVersion() / 1000 > setting("SIMULATED_DRIVER", 13000) / 1000)
    return refuse(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the code is for a later driver");
  requireNoHalfLaunchedCollective("cuModuleLoadData");
  auto made = std::make_unique<CUmod_st>();
  int capability = static_cast<int>(setting("SIMULATED_CAPABILITY", 80));
  bool isSpecific = false;
  CUfunc_st *last = nullptr;
  std::istringstream words(image.ptx);
  for (std::string word, next; words >> word;) {
    if (word == ".target" && words >> next) {
      isSpecific = next.ends_with('a');
      if (int needed = std::stoi(next.substr(3));
          isSpecific ? needed != capability : needed > capability)
        return refuse(CUDA_ERROR_INVALID_PTX, "the PTX is for another architecture");
    }
    if (word == ".entry" && words >> next)
      last = &made->functions[next.substr(0, next.find('('))];
    if ((word == ".maxntid" || word == ".reqntid") && last)
      words >> last->mostThreads;
  }
  if (isSpecific || !image.files.contains(mw::cuda::Image::kSource) ||
      setting("SIMULATED_PTX", 0) != 0) {
    try {
      made->interpreted = ptx::Module::parse(image.ptx);
    } catch (const ptx::Fault &error) {
      return refuse(CUDA_ERROR_INVALID_PTX, error.what());
    }
  } else {
    void *library = compileForHost(image, *made);
    for (auto &[name, function] : made->functions)
      function.entry =
          static_cast<const KernelEntry *>(::dlsym(library, ("entry_" + name).c_str()));
  }
  *module = made.release();
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  if (!module->functions.contains(name))
    return CUDA_ERROR_NOT_FOUND;
  *function = &module->functions.at(name);
  try {
    if (module->interpreted && !(*function)->program)
      (*function)->program = ptx::Program::link(*module->interpreted, name);
  } catch (const ptx::Fault &error) {
    return refuse(CUDA_ERROR_INVALID_PTX, name + std::string(": ") + error.what());
  }
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  int most = 0;
  cuDeviceGetAttribute(&most, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 0);
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > most)
    return refuse(CUDA_ERROR_INVALID_VALUE, "more shared memory than the GPU has");
  function->mostSharedMemory = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned gridY, unsigned gridZ,
                        unsigned threads, unsigned blockY, unsigned blockZ,
                        unsigned sharedMemoryBytes, CUstream stream, void **parameters, void **) {
  if (blocks == 0 || blocks > INT32_MAX || threads == 0 ||
      threads * blockY * blockZ > function->mostThreads || std::max(gridY, gridZ) > 65535 ||
      (function->entry && gridY * gridZ * blockY * blockZ != 1))
    return refuse(CUDA_ERROR_INVALID_VALUE,
                  "a launch is beyond the limits of its grid or its block");
  if (sharedMemoryBytes > function->mostSharedMemory)
    return refuse(CUDA_ERROR_INVALID_VALUE, "a launch asks for too much shared memory");
  if (function->context != currentContext())
    return refuse(CUDA_ERROR_INVALID_HANDLE, "a kernel is not of the current context");

  if (const std::optional<ptx::Program> &program = function->program) {
    launch(stream, [&program, prepared = program->prepare(
                                  {blocks, gridY, gridZ}, {threads, blockY, blockZ},
                                  sharedMemoryBytes, parameters)] { program->run(prepared); });
    return CUDA_SUCCESS;
  }

  const KernelEntry &entry = *function->entry;
  std::vector<std::vector<std::byte>> values;
  size_t total = 0;
  for (int index = 0; index < entry.parameters; ++index) {
    const void *given = parameters[index];
    std::byte *located =
        entry.arePointers[index] ? locate(*static_cast<const CUdeviceptr *>(given), 0) : nullptr;
    const auto *bytes =
        static_cast<const std::byte *>(located ? static_cast<const void *>(&located) : given);
    total += values.emplace_back(bytes, bytes + entry.sizes[index]).size();
  }
  if (total > 4096)
    return refuse(CUDA_ERROR_INVALID_VALUE, "a kernel's parameters take more than 4 KiB");
  launch(stream, [=, &entry]() mutable {
    std::vector<void *> arguments;
    for (std::vector<std::byte> &value : values)
      arguments.push_back(value.data());
    runGrid(entry, arguments.data(), blocks, threads, sharedMemoryBytes);
  });
  return CUDA_SUCCESS;
}
