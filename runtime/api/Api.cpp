// The C interface of the runtime. No exception leaves it.
#include "runtime/api/meshwright.h"
#include "runtime/format/ExecutableFile.h"
#include "runtime/network/Processes.h"
#include "runtime/session/Session.h"
#include "support/Error.h"

#include <cstring>

// NOLINTBEGIN(readability-identifier-naming)
using namespace mw;

static thread_local std::string lastError;

template <typename Work>
static mw_status guarded(Work work) {
  try {
    work();
    return MW_OK;
  } catch (const std::exception &error) {
    lastError = error.what();
    return dynamic_cast<const InputError *>(&error) ? MW_BAD_INPUT : MW_FAILED;
  }
}

static size_t bytesOf(const TensorSpec &spec) {
  return elementCount(spec.shape) * byteWidth(spec.dtype);
}

static void requireSize(const TensorSpec &spec, const void *data, size_t bytes) {
  if (!data || bytes != bytesOf(spec))
    throw InputError("'" + spec.name + "' has " + std::to_string(bytesOf(spec)) + " bytes, but " +
                     std::to_string(data ? bytes : 0) + " were given");
}

static std::vector<mw_tensor> describe(const std::vector<TensorSpec> &specs) {
  std::vector<mw_tensor> all;
  for (const TensorSpec &spec : specs)
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names of types are literals.
    all.push_back({spec.name.c_str(), toString(spec.fileType()).data(), spec.shape.size(),
                   spec.shape.data(), bytesOf(spec)});
  return all;
}

struct mw_program {
  mw_program(const char *path, const ArgumentOptions &weights, int threads)
      : executable(ExecutableFile::read(path).executable), session(executable, weights, threads) {}

  Executable executable;
  Session session;
  std::vector<mw_tensor> inputs = describe(session.inputs()), outputs = describe(session.outputs());
};

template <typename T>
static T *given(T *pointer) {
  if (!pointer)
    throw InputError("a null pointer was given");
  return pointer;
}

const char *mw_error() { return lastError.c_str(); }

mw_status mw_join(double timeout_seconds) {
  return guarded([&] { Processes::join(timeout_seconds); });
}

mw_status mw_leave() { return guarded(Processes::leave); }

mw_program *mw_open(const char *executable, const char *weights, int threads) {
  mw_program *program = nullptr;
  guarded([&] {
    ArgumentOptions arguments;
    if (weights)
      arguments.weights = weights;
    program = new mw_program(given(executable), arguments, threads);
  });
  return program;
}

void mw_close(mw_program *program) { delete program; }

const mw_tensor *mw_input(const mw_program *program, size_t index) {
  return program && index < program->inputs.size() ? &program->inputs[index] : nullptr;
}

const mw_tensor *mw_output(const mw_program *program, size_t index) {
  return program && index < program->outputs.size() ? &program->outputs[index] : nullptr;
}

mw_status mw_set_input(mw_program *program, const char *name, const void *data, size_t bytes) {
  return guarded([&] {
    const TensorSpec &spec = given(program)->session.input(given(name));
    requireSize(spec, data, bytes);
    // The tensor only borrows the elements, and nothing writes to them.
    auto *elements = static_cast<std::byte *>(const_cast<void *>(data));
    program->session.set(name, {spec.fileType(), spec.shape, {std::shared_ptr<void>(), elements}});
  });
}

mw_status mw_run(mw_program *program) {
  return guarded([&] { given(program)->session.run(); });
}

mw_status mw_get_output(mw_program *program, const char *name, void *data, size_t bytes) {
  return guarded([&] {
    HostTensor tensor = given(program)->session.get(given(name));
    requireSize({name, tensor.dtype, tensor.shape}, data, bytes);
    std::memcpy(data, tensor.data.get(), bytes);
  });
}
// NOLINTEND(readability-identifier-naming)
