// Reads a manifest, and sees to it that every number in it refers to something.

#include "runtime/Deadlock.h"
#include "runtime/format/Manifest.h"
#include "runtime/format/Manifest.pb.h"
#include "runtime/tensors/StoredTensor.h"
#include "sharding/Arrangement.h"
#include "support/Error.h"

#include <google/protobuf/stubs/logging.h>

#include <algorithm>
#include <cstring>

namespace mw {
namespace {

void require(bool condition, const std::string &what) {
  if (!condition)
    throw InputError("its manifest has " + what);
}

/// No program that compiles is near these limits, and sums of such numbers cannot overflow.
int64_t atMost(int bits, int64_t number) {
  require(number >= 0 && number <= int64_t{1} << bits, "an impossible size");
  return number;
}
constexpr int kMemoryBits = 58, kTensorBits = 51, kWorkspaceBits = 44;

Shape possibleShape(Shape sizes) {
  std::optional<int64_t> bytes = declaredBytes(DType::F64, sizes);
  require(bytes && *bytes <= int64_t{1} << kTensorBits, "an impossible shape");
  return sizes;
}

/// The case of an enumeration, up to `last`, that is called `name`.
template <typename Enum>
Enum named(const std::string &name, Enum last) {
  for (int value = 0; value <= static_cast<int>(last); ++value)
    if (toString(static_cast<Enum>(value)) == name)
      return static_cast<Enum>(value);
  throw InputError("its manifest has the unknown word '" + name + "'");
}

class ManifestDecoder {
public:
  Executable run(const format::Manifest &in) && {
    std::vector<Mesh::Dimension> axes;
    for (int64_t devices = 1; const format::Manifest::MeshAxis &axis : in.mesh()) {
      require(axis.size() > 0 && axis.size() <= Mesh::kMaxDevices / devices, "an impossible mesh");
      devices *= axis.size();
      axes.push_back({axis.name(), axis.size()});
    }
    out.mesh = Mesh(axes);
    for (const format::Tensor &tensor : in.arguments())
      out.arguments.push_back({spec(tensor), layout(tensor.layout()).sharding, constant(tensor)});
    for (const format::Tensor &tensor : in.results())
      out.results.push_back(
          {spec(tensor), layout(tensor.layout()).sharding, address(tensor.address(), 0)});
    out.absorbedInputs.assign(in.absorbed_inputs().begin(), in.absorbed_inputs().end());
    for (const format::Tensor &tensor : in.empty_outputs())
      out.emptyOutputs.push_back(spec(tensor));
    out.arenaBytes = atMost(kMemoryBits, in.arena_bytes());
    for (const format::Kernel &each : in.kernels())
      out.kernels.push_back(kernel(each));
    for (const format::Transfer &each : in.transfers())
      out.transfers.push_back(transfer(each));
    out.schedule = schedule(in.schedule(), 0);
    out.platform = {in.target(), in.arch(), {in.features().begin(), in.features().end()}};
    return std::move(out);
  }

private:
  static Shape shape(const format::Shape &in) {
    return possibleShape({in.sizes().begin(), in.sizes().end()});
  }

  Splits splits(const format::Axes &in) const {
    Splits all;
    for (const format::Axis &axis : in.axes()) {
      require(axis.index() >= 0 && axis.index() < std::ssize(out.mesh.dimensions()),
              "an axis that its mesh lacks");
      int64_t whole = out.mesh.dimensions()[axis.index()].size;
      require(axis.major_size() > 0 && axis.size() > 0 && axis.size() <= whole / axis.major_size(),
              "an impossible part of an axis");
      all.push_back({{axis.index(), axis.major_size(), axis.size()},
                     axis.zigzag() ? Placement::Zigzag : Placement::Contiguous});
      require(axis.rounds() >= 0 && axis.rounds() <= Split::kMostRounds, "an impossible placement");
      if (axis.rounds() > 1)
        all.back() = {all.back().axis, Placement::Cyclic, axis.rounds()};
    }
    return all;
  }

  Layout layout(const format::Layout &in) const {
    Layout result{shape(in.shape()),
                  {{},
                   axesOf(splits(in.sharding().partial())),
                   named(in.sharding().combiner(), Combiner::Min)}};
    for (const format::Axes &dim : in.sharding().dims())
      result.sharding.dims.push_back(splits(dim));
    require(result.sharding.dims.size() == result.shape.size(), "a sharding of the wrong rank");
    return result;
  }

  Address address(const format::Address &in, int loops) const {
    require(in.argument() >= Address::kArena && in.argument() < std::ssize(out.arguments) &&
                in.strides_size() <= loops,
            "an impossible address");
    return {in.argument(), in.offset(), {in.strides().begin(), in.strides().end()}};
  }

  static TensorSpec spec(const format::Tensor &in) {
    TensorSpec result{in.name(), named(in.dtype(), DType::F64), shape(in.layout().shape())};
    if (in.has_stored_shape())
      result.storedShape = shape(in.stored_shape());
    if (!in.unsigned_type().empty()) {
      result.unsignedType = named(in.unsigned_type(), DType::U64);
      require(byteWidth(result.fileType()) == byteWidth(result.dtype),
              "an unsigned type of the wrong width");
    }
    if (in.range_size() >= 2)
      result.range = {in.range(0), in.range(1),
                      in.range_size() > 2 ? std::optional(in.range(2)) : std::nullopt};
    return result;
  }

  static std::optional<HostTensor> constant(const format::Tensor &in) {
    if (!in.has_constant())
      return std::nullopt;
    TensorSpec declared = spec(in);
    require(std::ssize(in.constant()) == elementCount(declared.shape) * byteWidth(declared.dtype),
            "a constant of the wrong size");
    HostTensor tensor = HostTensor::allocate(declared.dtype, declared.shape);
    std::ranges::copy(std::as_bytes(std::span(in.constant())), tensor.data.get());
    return tensor;
  }

  static Gemm gemm(const format::Gemm &in) {
    auto matrix = [](const format::Gemm::Matrix &each) {
      return Gemm::Matrix{each.buffer(), each.offset(), each.transposed(), each.leading(),
                          each.batch_stride()};
    };
    for (const Shape &sizes :
         {Shape{in.m(), in.k()}, {in.k(), in.n()}, {in.batches(), in.m(), in.n()}})
      possibleShape(sizes);
    return {in.m(),
            in.n(),
            in.k(),
            in.batches(),
            named(in.operands(), DType::F64),
            named(in.result(), DType::F64),
            in.allows_tf32(),
            matrix(in.a()),
            matrix(in.b()),
            matrix(in.c()),
            in.has_addend() ? std::optional(matrix(in.addend())) : std::nullopt,
            in.has_bias() ? std::optional(matrix(in.bias())) : std::nullopt};
  }

  static TensorMap tensorMap(const format::TensorMap &in) {
    auto listOf = [](const format::Shape &list, size_t length) {
      require(list.sizes_size() == static_cast<int>(length), "a tensor map of another rank");
      return Shape(list.sizes().begin(), list.sizes().end());
    };
    return {in.buffer(), in.offset(), listOf(in.sizes(), TensorMap::kRank),
            listOf(in.box(), TensorMap::kRank), listOf(in.strides(), TensorMap::kRank - 1)};
  }

  static std::vector<Kernel::Stage>
  stages(const google::protobuf::RepeatedPtrField<format::Kernel::Stage> &in) {
    require(!in.empty(), "a kernel without stages");
    std::vector<Kernel::Stage> result;
    for (const format::Kernel::Stage &stage : in) {
      result.push_back({stage.symbol(), stage.tasks(), stage.threads(), stage.shared_memory_bytes(),
                        stage.flops()});
      if (stage.has_gemm() || stage.has_gemm_with_epilogue())
        result.back().gemm = gemm(stage.has_gemm() ? stage.gemm() : stage.gemm_with_epilogue());
      for (const format::TensorMap &map : stage.tensor_maps())
        result.back().tensorMaps.push_back(tensorMap(map));
    }
    return result;
  }

  static Kernel kernel(const format::Kernel &in) {
    Kernel result{stages(in.stages()), atMost(kMemoryBits, in.shared_bytes()),
                  atMost(kWorkspaceBits, in.local_bytes())};
    if (in.has_hopper())
      result.hopper = {stages(in.hopper().stages()), stages(in.hopper().probe()),
                       atMost(kMemoryBits, in.hopper().probe_bytes())};
    return result;
  }

  /// Code that cannot arrange tiles leaves to the library only the gathers that need no arranging.
  static CollectiveAlgorithm algorithm(const std::string &name, const Collective &collective) {
    if (!name.empty())
      return named(name, CollectiveAlgorithm::GatherAndReduce);
    std::optional<Arrangement> gathered = targetArrangement(collective);
    return collective.kind == CollectiveKind::AllGather && gathered && gathered->isIdentity()
               ? CollectiveAlgorithm::Library
               : CollectiveAlgorithm::PointToPoint;
  }

  Transfer transfer(const format::Transfer &in) const {
    Collective collective{named(in.kind(), CollectiveKind::Permute),
                          axesOf(splits(in.axes())),
                          layout(in.source()),
                          layout(in.target()),
                          {in.offsets().sizes().begin(), in.offsets().sizes().end()}};
    Transfer result{collective, named(in.dtype(), DType::F64),         in.location(),
                    in.cause(), algorithm(in.algorithm(), collective), in.groups_with_next()};
    require(collective.kind != CollectiveKind::Permute || collective.offsets.empty() ||
                (collective.distance() > 0 && collective.distance() < groupSize(collective.axes)),
            "a permute that leaves its group");
    require(canRun(result.algorithm, collective, result.dtype),
            "a collective with an algorithm that cannot run it");
    if (!out.transfers.empty() && out.transfers.back().groupsWithNext) {
      const Transfer &before = out.transfers.back();
      require(canGroup(before.algorithm, before.collective, result.algorithm, collective),
              "a group of collectives that cannot be launched as one");
    }
    return result;
  }

  Schedule schedule(const google::protobuf::RepeatedPtrField<format::Step> &in, int loops) const {
    Schedule steps;
    for (const format::Step &each : in)
      steps.push_back(stepOf(each, loops));
    return steps;
  }

  step::StageLoop stageLoop(const format::Step::StageLoop &in, int loops) const {
    require(in.mesh_axis() >= 0 && in.mesh_axis() < std::ssize(out.mesh.dimensions()),
            "stages along an axis that it lacks");
    Axis axis{in.mesh_axis(), 1, out.mesh.dimensions()[in.mesh_axis()].size};
    PipelineSchedule pipeline{axis.size,          in.layers(),      in.rounds(),
                              in.micro_batches(), in.has_forward(), in.has_backward()};
    require(pipeline.isSound(), "an impossible pipeline");
    return {{pipeline, named(in.over(), StageLoop::Over::Layers), in.is_backward()},
            axis,
            schedule(in.body(), loops + 1)};
  }

  Step stepOf(const format::Step &in, int loops) const {
    auto at = [&](const format::Address &place) { return address(place, loops); };
    switch (in.kind_case()) {
    case format::Step::kLaunch: {
      require(in.launch().kernel() < out.kernels.size(), "a launch of a kernel that it lacks");
      step::Launch launch{
          in.launch().kernel(), {}, at(in.launch().shared()), in.launch().location()};
      std::ranges::transform(in.launch().buffers(), std::back_inserter(launch.buffers), at);
      return launch;
    }
    case format::Step::kStart:
      require(in.start().transfer() < out.transfers.size(), "a start of a transfer that it lacks");
      return step::Start{in.start().transfer(), at(in.start().source()), at(in.start().target())};
    case format::Step::kWait:
      require(in.wait() < out.transfers.size(), "a wait for a transfer that it lacks");
      return step::Wait{in.wait()};
    case format::Step::kCopy:
      return step::Copy{at(in.copy().source()), at(in.copy().target()), in.copy().bytes()};
    case format::Step::kStoreDeviceId:
      return step::StoreDeviceId{at(in.store_device_id())};
    case format::Step::kLoop:
      return step::Loop{atMost(kMemoryBits, in.loop().trip_count()), in.loop().reverse(),
                        schedule(in.loop().body(), loops + 1)};
    case format::Step::kStageLoop:
      return stageLoop(in.stage_loop(), loops);
    case format::Step::kWhileLoop:
      return step::While{at(in.while_loop().condition()),
                         schedule(in.while_loop().body(), loops + 1), in.while_loop().is_rare()};
    case format::Step::kBranch:
      return step::Branch{at(in.branch().condition()), schedule(in.branch().then_body(), loops),
                          schedule(in.branch().else_body(), loops)};
    default:
      throw InputError(
          "its manifest has a step of an unknown kind; use a later release, or compile it again");
    }
  }

  Executable out;
};

} // namespace

std::pair<Executable, std::string> decodeManifest(std::string_view bytes) {
  google::protobuf::LogSilencer quiet;
  format::Manifest manifest;
  if (bytes.size() > INT32_MAX ||
      !manifest.ParseFromArray(bytes.begin(), static_cast<int>(bytes.size())))
    throw InputError("its manifest is malformed");
  Executable executable = ManifestDecoder().run(manifest);
  if (std::string fault = findDeadlock(executable); !fault.empty())
    throw InputError("its schedule could hang: " + fault);
  return {std::move(executable), manifest.report()};
}

} // namespace mw
