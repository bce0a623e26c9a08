#include "runtime/Executable.h"

#include "runtime/cuda/Reserve.h"
#include "support/Spelling.h"

#include <algorithm>

namespace mw {

size_t Executable::findArgument(std::string_view name) const {
  return std::ranges::find(arguments, name, [](const Argument &each) { return each.spec.name; }) -
         arguments.begin();
}

std::vector<TensorSpec> Executable::givenArguments() const {
  std::vector<TensorSpec> specs;
  for (const Argument &argument : arguments)
    if (!argument.constant)
      specs.push_back(argument.spec);
  return specs;
}

std::string Transfer::describe(const Mesh &mesh) const {
  std::vector<std::string> axes;
  for (Axis axis : collective.axes)
    axes.push_back(mesh.name(axis));
  return "the " + std::string(toString(collective.kind)) + " over " + join(axes, ", ") +
         (location.empty() ? "" : " at " + location);
}

std::vector<const Schedule *> bodiesOf(const Step &step) {
  if (const auto *loop = std::get_if<step::Loop>(&step))
    return {&loop->body};
  if (const auto *loop = std::get_if<step::StageLoop>(&step))
    return {&loop->body};
  if (const auto *loop = std::get_if<step::While>(&step))
    return {&loop->body};
  if (const auto *branch = std::get_if<step::Branch>(&step))
    return {&branch->thenBody, &branch->elseBody};
  return {};
}

double expectedRuns(const Step &step, PipelineEnd end) {
  if (const auto *staged = std::get_if<step::StageLoop>(&step))
    return staged->loop.meanRuns(stageAt(end, staged->axis.size));
  if (const auto *loop = std::get_if<step::Loop>(&step))
    return static_cast<double>(loop->tripCount);
  const auto *loop = std::get_if<step::While>(&step);
  return loop && loop->isRare ? 0 : 1;
}

int64_t tileBytes(const Executable::Argument &argument) {
  Layout layout{argument.spec.shape, argument.sharding};
  return elementCount(layout.localShape()) * byteWidth(argument.spec.dtype);
}

int64_t workspaceBytes(const Executable &executable) {
  int64_t largest = 0;
  for (const Kernel &kernel : executable.kernels)
    largest = std::max(largest, kernel.localBytes);
  return largest;
}

int64_t peakBytes(const Executable &executable, int threadsPerDevice) {
  int64_t bytes = executable.arenaBytes + threadsPerDevice * workspaceBytes(executable);
  if (executable.platform.target == "cuda")
    bytes += cuda::Reserve::of(executable).total();
  for (const Executable::Argument &argument : executable.arguments)
    bytes += tileBytes(argument);
  return bytes;
}

} // namespace mw
