// libFuzzer's entry point for every reader. `scripts/fuzz` builds it, and names the target in
// MESHWRIGHT_FUZZ. Any input may be refused with an InputError; nothing else may happen.

#include "codegen/cuda/TilingTable.h"
#include "compiler/Diagnostics.h"
#include "frontends/huggingface/Import.h"
#include "frontends/onnx/Import.h"
#include "frontends/stablehlo/Import.h"
#include "frontends/text/Read.h"
#include "ir/Admission.h"
#include "ir/Program.h"
#include "jobs/corpus/Corpus.h"
#include "jobs/corpus/Records.h"
#include "jobs/execute/Execute.h"
#include "jobs/model/Selection.h"
#include "jobs/report/Text.h"
#include "jobs/tokenizer/GenerationConfig.h"
#include "jobs/tokenizer/Tokenizer.h"
#include "jobs/train/Progress.h"
#include "machine/MachineFile.h"
#include "runtime/tensors/NarrowName.h"
#include "sharding/Parse.h"
#include "support/Error.h"
#include "tests/unit/support/ScratchFolder.h"

#include "mlir/IR/Verifier.h"

#include <zlib.h>

namespace mw {
namespace {

/// A file of this name that holds `bytes`, in a folder of this process's own.
std::filesystem::path save(const char *name, std::string_view bytes) {
  static const ScratchFolder folder;
  return folder.write(name, bytes);
}

template <typename Read>
void withContext(Read read) {
  std::unique_ptr<MLIRContext> context = createContext();
  Diagnostics diagnostics(context.get());
  OwningOpRef<ModuleOp> module = read(*context);
  diagnostics.check(success(module && succeeded(verify(*module)) && succeeded(admit(*module))));
}

void fuzzStablehlo(std::string_view bytes) {
  withContext([&](MLIRContext &context) {
    loadStablehloSyntax(context);
    OwningOpRef<ModuleOp> module =
        parseTextIR(context, *llvm::MemoryBuffer::getMemBufferCopy(bytes, "fuzz"));
    return module && isStablehlo(*module) ? importStablehlo(*module, "fuzz") : std::move(module);
  });
}

void fuzzOnnx(std::string_view bytes) {
  withContext([&](MLIRContext &context) {
    return importOnnx(context, save("model.onnx", bytes), {}).module;
  });
}

void fuzzConfig(std::string_view bytes) {
  withContext([&](MLIRContext &context) {
    return importHuggingFace(context, save("config.json", bytes).parent_path());
  });
}

/// Both safetensors and npz.
void fuzzTensors(std::string_view bytes) {
  TensorFile file(save("tensors", bytes));
  for (const std::string &name : file.names())
    file.at(name).read().toDoubles();
}

void fuzzTokenizer(std::string_view bytes) {
  auto tokenizer = text::Tokenizer::open(save("tokenizer.json", bytes).parent_path());
  for (text::Token token : tokenizer.encode("Hello,  wörld <s> 123\n日本"))
    tokenizer.bytesOf(token);
}

/// The checksum is put right, or nothing would get past it. No code is run.
void fuzzExecutable(std::string_view bytes) {
  constexpr size_t kChecksum = 12, kChecked = 16;
  std::string file(bytes);
  if (file.size() > kChecked) {
    uint32_t sum =
        crc32_z(0, reinterpret_cast<const Bytef *>(&file[kChecked]), file.size() - kChecked);
    std::memcpy(&file[kChecksum], &sum, sizeof(sum));
  }
  toText(readCompilation(save("program.mwx", file)).report);
}

/// The first byte chooses the kind of file.
void fuzzRecords(std::string_view bytes) {
  constexpr std::array kNames{"data.json", "data.jsonl", "data.txt", "data.json.gz"};
  if (!bytes.empty())
    text::forEachRecord(
        save(kNames[static_cast<uint8_t>(bytes[0]) % kNames.size()], bytes.substr(1)),
        [](const text::Record &) {});
}

void fuzzCorpus(std::string_view bytes) {
  text::Corpus corpus(save("corpus.tokens", bytes));
  corpus.read(text::Corpus::Column::Labels, corpus.summary().rows - 1);
}

/// PEFT's config, a zero byte, and then the factors.
void fuzzAdapter(std::string_view bytes) {
  auto [config, factors] = StringRef(bytes).split('\0');
  save("adapter_model.safetensors", factors);
  readAdapter(save("adapter_config.json", config).parent_path())
      ->updateOf("model.layers.{}.self_attn.q_proj", MatrixKind::Projection);
}

void fuzzGenerationConfig(std::string_view bytes) {
  std::vector<float> logits(8);
  text::GenerationConfig::read(save("generation_config.json", bytes).parent_path())
      .adjust(logits, std::array<int64_t, 4>{1, 2, 1, 2}, /*generated=*/0);
}

/// As the name of an argument, and as a selection of arguments.
void fuzzNames(std::string_view bytes) {
  if (std::optional<NarrowName> name = NarrowName::parse(bytes))
    name->sources();
  Selector{"an argument", {{"arg0", DType::F32, {2}}, {"arg1", DType::F32, {2}}}}.select("--frozen",
                                                                                         bytes);
}

void fuzzProgress(std::string_view bytes) { Progress::read(save("step-1.json", bytes)); }

void fuzzTilings(std::string_view bytes) { cuda::TilingTable::parse(bytes, "fuzz"); }

void fuzzMachine(std::string_view bytes) { readMachine(save("machine.json", bytes)); }

void fuzzRules(std::string_view bytes) {
  if (bytes.starts_with('#'))
    parseRules(save("rules.yml", bytes).string());
  else if (bytes.find_first_of("/.") == std::string_view::npos) // No path is to be opened.
    parseRules(bytes);
}

void fuzzMesh(std::string_view bytes) {
  parseMesh(bytes, bytes.size() % 2 ? std::optional(8) : std::nullopt);
}

} // namespace
} // namespace mw

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  using namespace mw;
  static const auto target =
      std::map<std::string, void (*)(std::string_view)>{
          {"stablehlo", fuzzStablehlo},
          {"onnx", fuzzOnnx},
          {"config", fuzzConfig},
          {"tensors", fuzzTensors},
          {"rules", fuzzRules},
          {"mesh", fuzzMesh},
          {"tokenizer", fuzzTokenizer},
          {"executable", fuzzExecutable},
          {"machine", fuzzMachine},
          {"records", fuzzRecords},
          {"corpus", fuzzCorpus},
          {"adapter", fuzzAdapter},
          {"generation-config", fuzzGenerationConfig},
          {"names", fuzzNames},
          {"progress", fuzzProgress},
          {"tilings", fuzzTilings},
      }
          .at(std::getenv("MESHWRIGHT_FUZZ"));
  try {
    target({reinterpret_cast<const char *>(data), size});
  } catch (const InputError &) { // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
  return 0;
}
