// Prints kernels as CUDA, and compiles them with NVRTC where the toolkit is installed.
#include "codegen/cuda/Printer.h"
#include "codegen/cuda/DeviceHeaders.h"
#include "ir/Program.h"
#include "support/Error.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/FormatVariadic.h"

#include <gmock/gmock.h>

#ifdef MW_CUDA_INCLUDE_DIR
#include <nvrtc.h>
#endif

namespace mw {
namespace {

using testing::HasSubstr;

/// The CUDA of every kernel in `text`. They are called k0, k1, ...
std::string print(StringRef text) {
  std::unique_ptr<MLIRContext> context = createContext();
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(text, context.get());
  if (!module)
    throw std::invalid_argument("cannot parse the test's kernels");
  std::vector<NamedKernel> kernels;
  module->walk(
      [&](KernelOpInterface op) { kernels.push_back({op, "k" + std::to_string(kernels.size())}); });
  return cuda::printKernels(kernels);
}

void expectCompiles(const std::string &source) {
#ifdef MW_CUDA_INCLUDE_DIR
  std::vector<const char *> names, texts;
  for (auto [name, text] : cuda::deviceHeaders()) {
    names.push_back(name);
    texts.push_back(text);
  }
  nvrtcProgram program;
  ASSERT_EQ(nvrtcCreateProgram(&program, source.c_str(), "kernels.cu",
                               static_cast<int>(names.size()), texts.data(), names.data()),
            NVRTC_SUCCESS);
  std::array options{"--std=c++17", "--gpu-architecture=sm_80", "-I" MW_CUDA_INCLUDE_DIR};
  nvrtcResult result = nvrtcCompileProgram(program, options.size(), options.data());
  size_t logSize = 0, codeSize = 0;
  nvrtcGetProgramLogSize(program, &logSize);
  std::string log(logSize, '\0');
  nvrtcGetProgramLog(program, log.data());
  nvrtcGetCUBINSize(program, &codeSize);
  nvrtcDestroyProgram(&program);
  EXPECT_EQ(result, NVRTC_SUCCESS) << source << log;
  EXPECT_GT(codeSize, 0U);
#else
  GTEST_SKIP() << "CMake found no CUDA toolkit, so the printed kernels are not compiled";
#endif
}

constexpr StringRef kMaps = R"(
func.func @maps(%table: tensor<96x32xbf16>, %ids: tensor<4xi64>) {
  %rows = mw.map_kernel [4, 32] -> tensor<4x32xbf16> {
    %id = mw.load %ids <[1, 0]> : tensor<4xi64>
    %width = arith.constant 32 : i64
    %offset = arith.muli %id, %width : i64
    %x = mw.load %table <[0, -1] + 31> at %offset : tensor<96x32xbf16>
    %y = math.tanh %x : bf16
    mw.yield %y : bf16
  }
  %top, %last = mw.map_kernel [2, 2, 32] reduce max 2 -> tensor<2xbf16>, tensor<2xi64> {
    %x = mw.load %rows <[64, 32, 1]> : tensor<4x32xbf16>
    %i = mw.index <[0, 32, 1]>
    mw.yield %x, %i : bf16, i64
  }
  %running = mw.map_kernel [2, 2] reduce sum 1 cumulative -> tensor<4xi64> {
    %id = mw.load %ids <[2, 1]> : tensor<4xi64>
    mw.yield %id : i64
  }
  return
})";

constexpr StringRef kAttention = R"(
!q = tensor<1x6x2x4x16xf16>
!k = tensor<1x8x2x16xf16>
!o = tensor<1x6x2x4x16xf32>
!row = tensor<1x6x2x4xf32>
func.func @attention(%q: !q, %k: !k, %v: !k, %rows: tensor<6xi64>) {
  %o, %max, %sum = mw.attention_kernel [1, 2, 4, 6, 8, 16, 16] block 4 scale 0.25
      %q <[768, 128, 64, 16, 1]>, %k <[256, 32, 16, 1]>, %v <[256, 32, 16, 1]>
      : !q, !k, !k -> !o, !row, !row score {} mask {}
  %all:3 = mw.attention_kernel [1, 2, 4, 6, 8, 16, 16] block 4 scale 0.25 normalise
      %q <[768, 128, 64, 16, 1]>, %k <[256, 32, 16, 1]>, %k <[256, 32, 16, 1]>
      state(%o, %max, %sum : !o, !row, !row) : !q, !k, !k -> !q, !row, !row score {
  ^bb0(%s: f32):
    %capped = math.tanh %s : f32
    mw.yield %capped : f32
  } mask {
    %i = mw.load %rows <[0, 0, 0, 1, 0]> : tensor<6xi64>
    %j = mw.index <[0, 0, 0, 0, 1]>
    %sees = arith.cmpi sge, %i, %j : i64
    mw.yield %sees : i1
  } dropout {
    %j = mw.index <[0, 0, 0, 0, 1]>
    %odd = arith.trunci %j : i64 to i1
    %factor = arith.uitofp %odd : i1 to f32
    mw.yield %factor : f32
  }
  return
})";

/// A kernel that applies each of the space-separated ops, which take `operands`, to one type.
std::string kernelOf(StringRef type, StringRef operands, StringRef ops) {
  std::string body;
  int results = 0;
  for (StringRef op : llvm::split(ops, ' '))
    body += llvm::formatv("%r{0} = {1} {2} : {3}\n", results++, op, operands, type);
  return llvm::formatv(R"(module {{ func.func @f(%x: tensor<2x{0}>) {{
    %y = mw.map_kernel [2] -> tensor<2x{0}> {{
      %a = mw.load %x <[1]> : tensor<2x{0}>
      {1}
      mw.yield %a : {0}
    }
    return
  }})",
                       type, body);
}

TEST(CudaPrinter, PrintsAccessesAndTotals) {
  std::string source = print(kMaps);
  EXPECT_THAT(source, HasSubstr("void k0(const i64 *in0, const bf16 *in1, bf16 *out0)"));
  EXPECT_THAT(source, HasSubstr("in1[31 - i1 + v2]"));
  EXPECT_THAT(source, HasSubstr("Max<f32> total0;"));
  EXPECT_THAT(source, HasSubstr("out0[2 * thread + i1] = i64(total0.value);"));
}

TEST(CudaPrinter, PrintsDropout) {
  std::string source = print(kAttention);
  EXPECT_THAT(source, HasSubstr("auto dropout = [=](i64 k) -> f32 {\n    return 1;"));
  EXPECT_THAT(source, testing::ContainsRegex("auto dropout = [^}]* = k;[^}]*return v"));
}

TEST(CudaPrinter, RefusesAMatmul) {
  constexpr StringRef kMatmul = R"(func.func @f(%x: tensor<2xf32>) {
    %y = mw.matmul_kernel [2] contract 1 %x <[1]>, %x <[1]>
        : tensor<2xf32>, tensor<2xf32> -> tensor<f32> {
    ^bb0(%sum: f32):
      mw.yield %sum : f32
    }
    return
  })";
  EXPECT_THAT([&] { print(kMatmul); },
              testing::ThrowsMessage<RunError>(HasSubstr("'mw.matmul_kernel' cannot be printed")));
}

TEST(CudaPrinter, RefusesAScatter) {
  constexpr StringRef kScatter = R"(func.func @f() {
    %y = mw.scatter_kernel sum [2] colliding 1 <[0]> -> tensor<2xi64> {
      %i = mw.index <[1]>
      mw.yield %i, %i : i64, i64
    }
    return
  })";
  EXPECT_THAT([&] { print(kScatter); },
              testing::ThrowsMessage<RunError>(HasSubstr("'mw.scatter_kernel' cannot be printed")));
}

TEST(Nvrtc, CompilesMaps) { expectCompiles(print(kMaps)); }

TEST(Nvrtc, CompilesAttention) { expectCompiles(print(kAttention)); }

TEST(Nvrtc, CompilesScalarOpsOnEveryType) {
  std::string text;
  std::array<StringRef, 4> floats{"f16", "bf16", "f32", "f64"};
  std::array<StringRef, 5> integers{"i1", "i8", "i16", "i32", "i64"};
  for (StringRef type : floats) {
    text +=
        kernelOf(type, "%a",
                 "arith.negf math.absf math.acos math.acosh math.asin math.asinh math.atan "
                 "math.atanh math.cbrt math.ceil math.cos math.cosh math.erf math.erfc math.exp "
                 "math.exp2 math.expm1 math.floor math.isfinite math.isinf math.isnan math.log "
                 "math.log10 math.log1p math.log2 math.round math.roundeven math.rsqrt math.sin "
                 "math.sinh math.sqrt math.tan math.tanh math.trunc");
    text +=
        kernelOf(type, "%a, %a",
                 "arith.addf arith.subf arith.mulf arith.divf arith.remf arith.maximumf "
                 "arith.minimumf arith.maxnumf arith.minnumf math.atan2 math.copysign math.powf");
    text += kernelOf(type, "uno, %a, %a", "arith.cmpf");
    text += kernelOf(type, "%a, %a, %a", "math.fma");
    text += kernelOf(type, "-1.5", "arith.constant");
  }
  for (StringRef type : integers) {
    text += kernelOf(type, "%a", "math.absi math.ctlz math.cttz math.ctpop");
    text += kernelOf(type, "%a, %a",
                     "arith.addi arith.subi arith.muli arith.divsi arith.divui arith.floordivsi "
                     "arith.ceildivsi arith.ceildivui arith.remsi arith.remui arith.andi arith.ori "
                     "arith.xori arith.shli arith.shrui arith.shrsi arith.maxsi arith.minsi "
                     "arith.maxui arith.minui math.ipowi");
  }
  text += R"(func.func @conversions() {
    %y = mw.map_kernel [2] -> tensor<2xf16> {
      %i = mw.index <[1]>
      %bit = arith.trunci %i : i64 to i1
      %signed = arith.sitofp %bit : i1 to bf16
      %unsigned = arith.uitofp %i : i64 to f16
      %wide = arith.extf %signed : bf16 to f64
      %narrow = arith.truncf %wide : f64 to f16
      %short = arith.fptosi %narrow : f16 to i16
      %half = arith.bitcast %short : i16 to f16
      %lowest = arith.constant 0xFC00 : f16
      %either = arith.select %bit, %half, %lowest : f16
      %r = arith.addf %either, %unsigned : f16
      mw.yield %r : f16
    }
    return
  })";
  expectCompiles(print(text));
}

} // namespace
} // namespace mw
