// libFuzzer's entry point for every reader. `scripts/fuzz` builds it, and names the target in
// MESHWRIGHT_FUZZ. Any input may be refused with an InputError; nothing else may happen.

#include "codegen/cpu/CpuSubtarget.h"
#include "codegen/cuda/GpuSubtarget.h"
#include "codegen/cuda/TilingTable.h"
#include "compiler/Diagnostics.h"
#include "compiler/report/ReportJson.h"
#include "frontends/huggingface/Import.h"
#include "frontends/onnx/Import.h"
#include "frontends/stablehlo/Import.h"
#include "frontends/text/Read.h"
#include "ir/Admission.h"
#include "ir/Program.h"
#include "jobs/corpus/Corpus.h"
#include "jobs/corpus/RecordEncoder.h"
#include "jobs/corpus/Records.h"
#include "jobs/execute/Execute.h"
#include "jobs/model/Selection.h"
#include "jobs/options/JobOptions.h"
#include "jobs/report/Difference.h"
#include "jobs/report/Text.h"
#include "jobs/tokenizer/Documents.h"
#include "jobs/tokenizer/GenerationConfig.h"
#include "jobs/tokenizer/Tokenizer.h"
#include "jobs/train/Progress.h"
#include "jobs/train/StepLog.h"
#include "machine/MachineFile.h"
#include "runtime/cuda/Image.h"
#include "runtime/tensors/Checkpoint.h"
#include "runtime/tensors/NarrowName.h"
#include "runtime/tensors/Safetensors.h"
#include "runtime/tensors/WeightName.h"
#include "sharding/Parse.h"
#include "support/Error.h"
#include "support/Request.h"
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

/// Saves the parts of `bytes`, which zero bytes separate, as these JSON files, and gives the
/// folder.
std::filesystem::path saveEach(ArrayRef<const char *> names, StringRef bytes) {
  std::filesystem::path last;
  for (const char *name : names) {
    auto [part, rest] = bytes.split('\0');
    last = save(name, part.empty() ? "{}" : part);
    bytes = rest;
  }
  return last.parent_path();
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
  static const auto externalData = save("weights.bin", std::string(1 << 14, '\0'));
  withContext([&](MLIRContext &context) {
    return importOnnx(context, save("model.onnx", bytes), {}).module;
  });
}

void fuzzConfig(std::string_view bytes) {
  withContext([&](MLIRContext &context) {
    return importHuggingFace(context, save("config.json", bytes).parent_path());
  });
}

/// Safetensors, npz, or the index of a checkpoint.
void fuzzTensors(std::string_view bytes) {
  std::filesystem::path path = save("tensors", bytes);
  if (bytes.starts_with("{\""))
    path = save("model.safetensors.index.json", bytes).parent_path();
  Checkpoint checkpoint(path);
  for (const auto &[name, tensor] : checkpoint.all())
    checkpoint.find(name)->read().toDoubles();
  if (bytes.find('{') == 8)
    readMetadata(MappedFile(path));
}

void fuzzTokenizer(std::string_view bytes) {
  std::filesystem::path folder = saveEach(
      {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "config.json"}, bytes);
  text::ChatTemplate::existsIn(folder);
  auto tokenizer = text::Tokenizer::open(folder);
  for (text::Token token : tokenizer.encode("Hello,  wörld <s> 123\n日本"))
    tokenizer.bytesOf(token);
}

void fuzzReport(std::string_view bytes) {
  if (std::optional<Report> report = parseReport(bytes, "fuzz"))
    toText(Difference(*report, *report));
}

/// Or only the report that one holds. The checksum is put right, or nothing would get past it. No
/// code is run.
void fuzzExecutable(std::string_view bytes) {
  if (bytes.starts_with('{'))
    return fuzzReport(bytes);
  constexpr size_t kChecksum = 12, kChecked = 16;
  std::string file(bytes);
  if (file.size() > kChecked) {
    uint32_t sum =
        crc32_z(0, reinterpret_cast<const Bytef *>(&file[kChecked]), file.size() - kChecked);
    std::memcpy(&file[kChecksum], &sum, sizeof(sum));
  }
  auto [executable, report] = readCompilation(save("program.mwx", file));
  toText(report);
  cuda::Images::decode(executable.library).portable.cudaVersion();
}

/// The first byte chooses the kind of file.
void fuzzRecords(std::string_view bytes) {
  constexpr std::array kNames{"data.json", "data.jsonl", "data.txt", "data.json.gz"};
  static const auto tokenizer = text::Tokenizer::open(saveEach(
      "tokenizer.json", R"({"model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}})"));
  if (bytes.empty())
    return;
  std::filesystem::path path =
      save(kNames[static_cast<uint8_t>(bytes[0]) % kNames.size()], bytes.substr(1));
  text::RecordEncoder encoder({path.parent_path(), tokenizer, /*documentEnd=*/1});
  text::forEachRecord(path, [&](const text::Record &record) { encoder.encode(record, "fuzz", 0); });
  text::readDocuments(path);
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
  auto config =
      text::GenerationConfig::read(saveEach({"generation_config.json", "config.json"}, bytes));
  config.adjust(logits, std::array<int64_t, 4>{1, 2, 1, 2}, /*generated=*/0);
  config.notesUnder({.temperature = 1});
}

/// As the name of an argument, and as a selection of arguments.
void fuzzNames(std::string_view bytes) {
  if (std::optional<NarrowName> name = NarrowName::parse(bytes))
    name->sources();
  WeightName weight(bytes);
  weight.tensorAt(Shape(weight.stackRank(), 3));
  weight.shapeTakenFrom({64, 8});
  Selector{"an argument", {{"arg0", DType::F32, {2}}, {"arg1", DType::F32, {2}}}}.select("--frozen",
                                                                                         bytes);
}

/// What a resumed run reads: its log, and the record of its checkpoint.
void fuzzProgress(std::string_view bytes) {
  StepLog log(save("log.jsonl", bytes), /*steps=*/3);
  Progress::read(save("step-1.json", bytes));
}

void fuzzTilings(std::string_view bytes) { cuda::TilingTable::parse(bytes, "fuzz"); }

void fuzzMachine(std::string_view bytes) { readMachine(save("machine.json", bytes)); }

void fuzzRules(std::string_view bytes) {
  if (bytes.starts_with('#'))
    parseRules(save("rules.yml", bytes).string());
  else if (bytes.find_first_of("/.") == std::string_view::npos) // No path is to be opened.
    parseRules(bytes);
}

template <typename... Options>
void readEach(const Request &request) {
  (request.read<Options>(), ...);
}

/// A line for each flag, with its value after a space.
void fuzzFlags(StringRef lines) {
  static const Flags flags = [] {
    Flags all = trainFlags() + planFlags() + checkFlags() + flagsOf<GenerateOptions>();
    // Their values are paths, whose files have targets of their own.
    std::erase_if(all, [](const Flag &flag) {
      return llvm::is_contained({"machine", "tilings"}, StringRef(flag.name));
    });
    return all;
  }();
  Request request;
  for (StringRef line : llvm::split(lines, '\n')) {
    auto [flag, value] = line.split(' ');
    request.set(flags, flag.ltrim('-').str(), value.str());
  }
  readEach<ModelOptions, ProcessOptions, TrainOptions, PlanOptions, ModelCheckOptions,
           GenerateOptions>(request);
  auto options = request.read<CompileOptions>();
  if (options.target == Backend::Cpu)
    cpu::CpuSubtarget::named(options.arch);
  else if (request.has("arch"))
    cuda::GpuSubtarget::named(options.arch);
}

/// Flags, or a mesh, or by its length the value of another kind of option.
void fuzzOptions(std::string_view bytes) {
  if (bytes.starts_with("--"))
    return fuzzFlags(bytes);
  Setting setting{"--fuzz", {std::string(bytes)}};
  const std::array<std::function<void()>, 7> readers{
      [&] { parseMesh(bytes); },     [&] { parseMesh(bytes, 8); }, [&] { setting.count(); },
      [&] { setting.bytes(); },      [&] { setting.fraction(); },  [&] { setting.isOn(); },
      [&] { setting.assignments(); }};
  readers[bytes.size() % readers.size()]();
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
          {"options", fuzzOptions},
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
