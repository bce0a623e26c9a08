// Writes a manifest.

#include "runtime/format/Manifest.h"
#include "runtime/format/Manifest.pb.h"

namespace mw {

static void encode(const Shape &shape, format::Shape *out) {
  out->mutable_sizes()->Add(shape.begin(), shape.end());
}

static void encode(const Split &split, format::Axes *out) {
  format::Axis *axis = out->add_axes();
  axis->set_index(split.axis.index);
  axis->set_major_size(split.axis.major);
  axis->set_size(split.axis.size);
  axis->set_zigzag(split.placement == Placement::Zigzag);
  axis->set_rounds(split.placement == Placement::Cyclic ? split.rounds : 0);
}

template <typename AxisOrSplit>
static void encode(const std::vector<AxisOrSplit> &items, format::Axes *out) {
  for (const AxisOrSplit &item : items)
    encode(Split{item}, out);
}

static void encode(const Layout &layout, format::Layout *out) {
  encode(layout.shape, out->mutable_shape());
  format::Sharding *sharding = out->mutable_sharding();
  for (const Splits &splits : layout.sharding.dims)
    encode(splits, sharding->add_dims());
  encode(layout.sharding.partial, sharding->mutable_partial());
  sharding->set_combiner(std::string(toString(layout.sharding.combiner)));
}

static void encode(const Address &address, format::Address *out) {
  out->set_argument(address.argument);
  out->set_offset(address.offset);
  out->mutable_strides()->Add(address.strides.begin(), address.strides.end());
}

static format::Tensor *encode(const TensorSpec &spec, const Sharding &sharding,
                              format::Tensor *out) {
  out->set_name(spec.name);
  out->set_dtype(std::string(toString(spec.dtype)));
  encode(Layout{spec.shape, sharding}, out->mutable_layout());
  if (spec.storedShape)
    encode(*spec.storedShape, out->mutable_stored_shape());
  if (spec.unsignedType)
    out->set_unsigned_type(std::string(toString(*spec.unsignedType)));
  if (spec.range) {
    out->add_range(spec.range->low);
    out->add_range(spec.range->high);
    if (spec.range->except)
      out->add_range(*spec.range->except);
  }
  return out;
}

static void encode(const Gemm::Matrix &matrix, format::Gemm::Matrix *out) {
  out->set_buffer(matrix.buffer);
  out->set_offset(matrix.offset);
  out->set_transposed(matrix.transposed);
  out->set_leading(matrix.leading);
  out->set_batch_stride(matrix.batchStride);
}

static void encode(const Gemm &gemm, format::Gemm *out) {
  out->set_m(gemm.m);
  out->set_n(gemm.n);
  out->set_k(gemm.k);
  out->set_batches(gemm.batches);
  out->set_operands(std::string(toString(gemm.operands)));
  out->set_result(std::string(toString(gemm.result)));
  out->set_allows_tf32(gemm.allowsTf32);
  encode(gemm.a, out->mutable_a());
  encode(gemm.b, out->mutable_b());
  encode(gemm.c, out->mutable_c());
  if (gemm.addend)
    encode(*gemm.addend, out->mutable_addend());
  if (gemm.bias)
    encode(*gemm.bias, out->mutable_bias());
}

static void encode(const Kernel::Stage &stage, format::Kernel::Stage *out) {
  out->set_symbol(stage.symbol);
  out->set_tasks(stage.tasks);
  out->set_threads(stage.threads);
  out->set_shared_memory_bytes(stage.sharedMemoryBytes);
  out->set_flops(stage.flops);
  if (stage.gemm)
    encode(*stage.gemm,
           stage.gemm->hasEpilogue() ? out->mutable_gemm_with_epilogue() : out->mutable_gemm());
  for (const TensorMap &map : stage.tensorMaps) {
    format::TensorMap *added = out->add_tensor_maps();
    added->set_buffer(map.buffer);
    added->set_offset(map.offset);
    encode(map.sizes, added->mutable_sizes());
    encode(map.box, added->mutable_box());
    encode(map.strides, added->mutable_strides());
  }
}

static void encode(const Kernel &kernel, format::Kernel *out) {
  for (const Kernel::Stage &stage : kernel.stages)
    encode(stage, out->add_stages());
  out->set_shared_bytes(kernel.sharedBytes);
  out->set_local_bytes(kernel.localBytes);
  if (!kernel.hopper)
    return;
  format::Kernel::Hopper *hopper = out->mutable_hopper();
  for (const Kernel::Stage &stage : kernel.hopper->stages)
    encode(stage, hopper->add_stages());
  for (const Kernel::Stage &stage : kernel.hopper->probe)
    encode(stage, hopper->add_probe());
  hopper->set_probe_bytes(kernel.hopper->probeBytes);
}

static void encode(const Transfer &transfer, format::Transfer *out) {
  const Collective &collective = transfer.collective;
  out->set_kind(std::string(toString(collective.kind)));
  encode(collective.axes, out->mutable_axes());
  encode(collective.from, out->mutable_source());
  encode(collective.to, out->mutable_target());
  encode(collective.offsets, out->mutable_offsets());
  out->set_dtype(std::string(toString(transfer.dtype)));
  out->set_location(transfer.location);
  out->set_cause(transfer.cause);
  out->set_algorithm(std::string(toString(transfer.algorithm)));
  out->set_groups_with_next(transfer.groupsWithNext);
}

namespace {

struct StepEncoder {
  format::Step *out;

  static void encodeAll(const Schedule &schedule,
                        google::protobuf::RepeatedPtrField<format::Step> *steps) {
    for (const Step &step : schedule)
      std::visit(StepEncoder{steps->Add()}, step);
  }

  void operator()(const step::Launch &step) const {
    format::Step::Launch *launch = out->mutable_launch();
    launch->set_kernel(step.kernel);
    for (const Address &buffer : step.buffers)
      encode(buffer, launch->add_buffers());
    encode(step.shared, launch->mutable_shared());
    launch->set_location(step.location);
  }
  void operator()(const step::Start &step) const {
    out->mutable_start()->set_transfer(step.transfer);
    encode(step.source, out->mutable_start()->mutable_source());
    encode(step.target, out->mutable_start()->mutable_target());
  }
  void operator()(const step::Wait &step) const { out->set_wait(step.transfer); }
  void operator()(const step::Copy &step) const {
    encode(step.source, out->mutable_copy()->mutable_source());
    encode(step.target, out->mutable_copy()->mutable_target());
    out->mutable_copy()->set_bytes(step.bytes);
  }
  void operator()(const step::StoreDeviceId &step) const {
    encode(step.target, out->mutable_store_device_id());
  }
  void operator()(const step::Loop &step) const {
    out->mutable_loop()->set_trip_count(step.tripCount);
    out->mutable_loop()->set_reverse(step.reverse);
    encodeAll(step.body, out->mutable_loop()->mutable_body());
  }
  void operator()(const step::StageLoop &step) const {
    const auto &[pipeline, over, isBackward] = step.loop;
    format::Step::StageLoop *loop = out->mutable_stage_loop();
    loop->set_mesh_axis(step.axis.index);
    loop->set_layers(pipeline.layers);
    loop->set_rounds(pipeline.rounds);
    loop->set_micro_batches(pipeline.microBatches);
    loop->set_has_forward(pipeline.hasForward);
    loop->set_has_backward(pipeline.hasBackward);
    loop->set_over(std::string(toString(over)));
    loop->set_is_backward(isBackward);
    encodeAll(step.body, loop->mutable_body());
  }
  void operator()(const step::While &step) const {
    encode(step.condition, out->mutable_while_loop()->mutable_condition());
    encodeAll(step.body, out->mutable_while_loop()->mutable_body());
    out->mutable_while_loop()->set_is_rare(step.isRare);
  }
  void operator()(const step::Branch &step) const {
    encode(step.condition, out->mutable_branch()->mutable_condition());
    encodeAll(step.thenBody, out->mutable_branch()->mutable_then_body());
    encodeAll(step.elseBody, out->mutable_branch()->mutable_else_body());
  }
};

} // namespace

std::string encodeManifest(const Executable &executable, const std::string &report) {
  format::Manifest out;
  for (const auto &[name, size] : executable.mesh.dimensions()) {
    format::Manifest::MeshAxis *axis = out.add_mesh();
    axis->set_name(name);
    axis->set_size(size);
  }
  for (const auto &[spec, sharding, constant] : executable.arguments)
    if (format::Tensor *tensor = encode(spec, sharding, out.add_arguments()); constant)
      tensor->set_constant(constant->data.get(), constant->bytes());
  for (const auto &[spec, sharding, address] : executable.results)
    encode(address, encode(spec, sharding, out.add_results())->mutable_address());
  for (const std::string &name : executable.absorbedInputs)
    out.add_absorbed_inputs(name);
  for (const TensorSpec &spec : executable.emptyOutputs)
    encode(spec, Sharding::replicated(spec.shape.size()), out.add_empty_outputs());
  out.set_arena_bytes(executable.arenaBytes);
  for (const Kernel &kernel : executable.kernels)
    encode(kernel, out.add_kernels());
  for (const Transfer &transfer : executable.transfers)
    encode(transfer, out.add_transfers());
  StepEncoder::encodeAll(executable.schedule, out.mutable_schedule());
  out.set_target(executable.platform.target);
  out.set_arch(executable.platform.arch);
  for (const std::string &feature : executable.platform.features)
    out.add_features(feature);
  out.set_report(report);
  return out.SerializeAsString();
}

} // namespace mw
