// Instantiates one of CUTLASS's warp-specialised kernels for tests/e2e/foreign_kernels.py, which
// chooses it by macros, and has the same sizes.

#include <cutlass/cutlass.h>
#include <cutlass/device_kernel.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <cutlass/util/packed_stride.hpp>

using namespace cute;
using Half = cutlass::half_t;

#ifdef ATTENTION

#include <collective/fmha_fusion.hpp>
#include <kernel/fmha_kernel_builder.hpp>

using Rows = tuple<int, _1, tuple<int, int>>;
using Kernel =
    cutlass::fmha::kernel::FmhaBuilder<Half, float, float, Shape<_128, _128, _128>, Rows, Rows,
                                       Rows, cutlass::fmha::collective::CausalFusion,
                                       cutlass::gemm::KernelTmaWarpSpecializedCooperative>::Kernel;

static Kernel::Arguments argumentsFor(Half *const *tensors) {
  constexpr int kLength = 384, kHead = 128;
  const Rows rows{kHead, _1(), {kLength * kHead, kLength * kHead}};
  return {{1, 1, kLength, kLength, kHead},
          {tensors[0], rows, tensors[1], rows, tensors[2], rows},
          {tensors[3], rows, reinterpret_cast<float *>(tensors[4]), {_1(), {kLength, kLength}}},
          {0, 2}};
}

#else

template <bool Flips>
using Order = std::conditional_t<Flips, cutlass::layout::ColumnMajor, cutlass::layout::RowMajor>;
using TileShape = Shape<_128, _128, Int<TERMS>>;
using Alone = Shape<_1, _1, _1>;
using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, TileShape, Alone,
    cutlass::epilogue::collective::EpilogueTileAuto, float, float, void, Order<false>, 8, Half,
    Order<false>, 8, cutlass::epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Half, Order<FLIPS_A>, 8, Half,
    Order<FLIPS_B>, 8, float, TileShape, Alone, cutlass::gemm::collective::StageCount<2>,
    cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
using Kernel = cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int>, Mainloop, Epilogue>;

static Kernel::Arguments argumentsFor(Half *const *tensors) {
  constexpr int kM = 256, kN = 128, kK = 192;
  using cutlass::make_cute_packed_stride;
  const auto result = make_cute_packed_stride(Kernel::StrideD(), {kM, kN, 1});
  // With one multiprocessor, its persistent block takes both tiles.
  return {cutlass::gemm::GemmUniversalMode::kGemm,
          {kM, kN, kK},
          {tensors[0], make_cute_packed_stride(Kernel::StrideA(), {kM, kK, 1}), tensors[1],
           make_cute_packed_stride(Kernel::StrideB(), {kN, kK, 1})},
          {{}, nullptr, result, tensors[2], result},
          {0, 1}};
}

#endif

/// Naming the kernel makes nvcc emit its PTX.
auto *kernel = cutlass::device_kernel<Kernel>;

/// Gives the kernel's one parameter, and then its grid, its threads and its shared memory.
extern "C" void describeLaunch(Half *const *tensors, void *parameter, int *sizes) {
  const Kernel::Params params = Kernel::to_underlying_arguments(argumentsFor(tensors), nullptr);
  std::memcpy(parameter, &params, sizeof(params));
  const dim3 grid = Kernel::get_grid_shape(params);
  for (int size :
       {grid.x, grid.y, grid.z, Kernel::get_block_shape().x, unsigned(Kernel::SharedStorageSize)})
    *sizes++ = size;
}
