// The native half of the Python package. Keywords set the same declared options as the command
// line's flags. Nothing here touches a Python object without the GIL.

#include "jobs/eval/Evaluate.h"
#include "jobs/generate/Conversation.h"
#include "jobs/model/Download.h"
#include "jobs/model/ModelFiles.h"
#include "jobs/options/JobOptions.h"
#include "jobs/report/Json.h"
#include "jobs/report/Text.h"
#include "jobs/report/html/Page.h"
#include "python/Bind.h"
#include "runtime/session/Session.h"
#include "support/Error.h"
#include "support/text/Unicode.h"

namespace mw {
namespace {

using Keywords = std::vector<std::pair<std::string, Setting::Value>>;
using Names = std::set<std::string>;
using Tensors = std::map<std::string, HostTensor>;
/// As JSON, as text and as a page. Bytes, since a model's names need not be UTF-8.
struct Printed {
  std::string json, text, html;
};

Request makeRequest(const char *command, const Flags &flags, const std::string &model,
                    const Keywords &keywords) {
  Request request{command, {model}};
  for (auto [name, value] : keywords) {
    std::ranges::replace(name, '_', '-');
    request.set(flags, name, value);
  }
  return request;
}

ModelOptions withInputs(ModelOptions options, const Tensors &inputs) {
  StoredTensors stored;
  for (const auto &[name, tensor] : inputs)
    stored[name] = {tensor.dtype, tensor.shape, [tensor] { return tensor; }};
  if (!inputs.empty())
    options.tensors.emplace("the inputs", stored);
  return options;
}

ProgramOptions programOf(const Request &request, const Tensors &inputs) {
  ProgramOptions options = programOptions(request);
  options.model = withInputs(options.model, inputs);
  return options;
}

CompileOptions illustrated(CompileOptions options) {
  options.illustrates = true;
  return options;
}

template <typename Result>
Printed print(const Result &result, const std::string &title) {
  return {toJson(result), toText(result), toHtml(result, title)};
}

Printed explainModel(const std::string &model, const Keywords &keywords, const Tensors &inputs) {
  Request request = makeRequest("explain", explainFlags(), model, keywords);
  if (isExecutable(request, flagsOf<ProcessOptions>()))
    return print(readCompilation(request.model(), threadsOf(request)).report, request.model());
  CompileOptions options = illustrated(compileOptions(request));
  std::optional<TensorFile> given = programOf(request, inputs).model.openInputs();
  options.inputs = given ? &*given : nullptr;
  Report report = plan(ImportedProgram(programOf(request, inputs)).module(), options).report;
  requireWithinBudget(report, options);
  return print(report, request.model());
}

Printed planModel(const std::string &model, const Keywords &keywords, const Tensors &inputs) {
  Request request = makeRequest("plan", planFlags(), model, keywords);
  PlanOptions options = planOptions(request);
  Ranking ranking =
      rankPlans(programOf(request, inputs), illustrated(compileOptions(request)), options);
  if (ranking.nearest)
    throw RunError(describeShortfall(ranking));
  return print(ranking, request.model());
}

Printed runCheck(const std::string &model, const Keywords &keywords, const Tensors &inputs) {
  Request request = makeRequest("check", checkFlags(), model, keywords);
  ModelCheck check = checkModel(withInputs(modelOptions(request), inputs), compileOptions(request),
                                checkOptions(request));
  return {toJson(check), toText(check)};
}

/// Gives a line of the log for each step, and the signal that ended the run early, or 0.
std::pair<std::vector<std::string>, int>
trainModel(const std::string &model, const Keywords &keywords, const Tensors &inputs,
           const std::function<void(const std::string &)> &note) {
  Request request = makeRequest("train", trainFlags(), model, keywords);
  ModelOptions options = withInputs(modelOptions(request), inputs);
  if (options.openInputs().has_value() == request.has("data"))
    throw InputError("train needs inputs, with rows of data, or else data=FILE, with text");
  std::vector<std::string> steps;
  auto record = [&](const StepRecord &step) { steps.push_back(toJson(step)); };
  int signal =
      train(options, compileOptions(request), trainOptions(request), {note, record}).signal;
  return {steps, signal};
}

std::string evaluateModel(const std::string &model, const Keywords &keywords, const Tensors &inputs,
                          const std::function<void(const std::string &)> &note) {
  Request request = makeRequest("eval", evalFlags(), model, keywords);
  ModelOptions options = withInputs(modelOptions(request), inputs);
  if (options.openInputs().has_value() == request.has("data"))
    throw InputError("evaluate needs inputs, with rows of tokens, or else data=FILE, with text");
  CompileOptions compiling = compileOptions(request);
  Evaluation evaluation = evaluate(
      request.has("data") ? withText(options, request.read<TextDataOptions>(), compiling, note)
                          : options,
      compiling);
  llvm::for_each(evaluation.notes, note);
  return toJson(evaluation);
}

/// Continues the texts, or else the rows of the inputs. Gives all new tokens, and for texts what
/// those spell.
std::pair<HostTensor, std::vector<std::string>>
generateTokens(const std::string &model, const Keywords &keywords, const Tensors &inputs,
               const std::vector<std::string> &texts) {
  Request request =
      makeRequest("generate", compileFlags() + flagsOf<GenerateOptions>() + flagsOf<ChatOptions>(),
                  model, keywords);
  ModelOptions options = modelOptions(request);
  std::optional<text::Tokenizer> tokenizer;
  Prompts prompts;
  if (texts.empty())
    prompts = readPrompts(*withInputs(options, inputs).tensors);
  else
    prompts = encodePrompts(options, tokenizer.emplace(openTokenizer(options)), texts,
                            request.read<ChatOptions>());
  if (texts.empty() && (request.has("chat") || request.has("system")))
    throw InputError("a chat is of text, and these inputs have tokens already");
  std::vector<text::Utf8Stream> streams(texts.size());
  std::vector<std::string> spelt(texts.size());
  Generation done = generate(options, prompts, compileOptions(request), generateOptions(request),
                             [&](size_t row, int64_t token) {
                               if (tokenizer)
                                 spelt[row] += streams[row].push(tokenizer->bytesOf(token));
                             });
  for (auto [text, stream] : llvm::zip(spelt, streams))
    text += stream.finish();
  return {done.tokens(), spelt};
}

Tensors readCheckpoint(const std::string &path) {
  Tensors tensors;
  Checkpoint checkpoint = openCheckpoint(path);
  for (const auto &[name, stored] : checkpoint.all())
    tensors[name] = stored.read();
  return tensors;
}

/// A session that any threads may share.
class Program {
public:
  Program(const std::string &path, const Keywords &keywords, const Tensors &inputs)
      : request(makeRequest("run", compileFlags(), path, keywords)) {
    if (isExecutable(request, flagsOf<ArgumentOptions>() + flagsOf<ProcessOptions>())) {
      compiled = readCompilation(request.model(), threadsOf(request));
      compiled.report.compileSeconds = 0;
      session.emplace(compiled.executable, request.read<ArgumentOptions>(), threadsOf(request));
      return;
    }
    Model model(withInputs(modelOptions(request), inputs));
    compiled = model.completed(compile(model.module(), compileOptions(request)));
    session.emplace(compiled.executable, model.argumentOptions(), threadsOf(request),
                    model.givenInputs());
  }

  /// Inputs that are `kept` stay as the last run left them. Gives the outputs, but for those that
  /// are `unread`.
  std::vector<std::pair<std::string, HostTensor>> run(const Tensors &inputs, const Names &kept,
                                                      const Names &unread) {
    std::scoped_lock lock(mutex);
    const Executable &executable = compiled.executable;
    for (const TensorSpec &spec : session->inputs())
      if (!inputs.contains(spec.name) && !kept.contains(spec.name))
        throw InputError("the input '" + spec.name + "' is missing");
    for (const auto &[name, tensor] : inputs)
      if (!llvm::is_contained(executable.absorbedInputs, name))
        session->set(name, tensor);
    compiled.report.seconds.clear();
    compiled.report.record(executable, session->run());
    std::vector<std::pair<std::string, HostTensor>> outputs;
    for (const TensorSpec &spec : session->outputs())
      if (!unread.contains(spec.name))
        outputs.emplace_back(spec.name, session->get(spec.name).as(spec.sourceType()));
    for (const TensorSpec &spec : executable.emptyOutputs)
      outputs.emplace_back(spec.name, HostTensor::allocate(spec.sourceType(), spec.shape));
    return outputs;
  }

  /// An output of the last run.
  HostTensor read(const std::string &name) {
    std::scoped_lock lock(mutex);
    HostTensor tensor = session->get(name);
    return tensor.as(std::ranges::find(session->outputs(), name, &TensorSpec::name)->sourceType());
  }

  void interrupt() { session->interrupt(); }

  Printed report() {
    std::scoped_lock lock(mutex);
    return print(compiled.report, request.model());
  }

  void save(const std::string &path) {
    std::scoped_lock lock(mutex);
    writeFile(path, encodeCompilation(compiled));
  }

  std::vector<std::string> inputNames() const {
    std::vector<std::string> names;
    for (const TensorSpec &spec : session->inputs())
      names.push_back(spec.name);
    return names;
  }

private:
  Request request;
  Compilation compiled;
  std::optional<Session> session;
  std::mutex mutex;
};

/// A program for JAX to run in this process.
class XlaModule {
public:
  XlaModule(const std::string &path, const Keywords &keywords, const Tensors &inputs)
      : title(path) {
    Request request = makeRequest("compile", compileFlags(), path, keywords);
    if (!request.has("random-weights"))
      downloadIfMissing(path, ModelParts::Weights);
    Model model(withInputs(modelOptions(request), inputs));
    compiled = build(model.module(), compileOptions(request));
    if (std::ranges::any_of(compiled.executable.givenArguments(), &TensorSpec::isWeight))
      arguments.emplace(model.bindArguments());
  }

  const std::string &text() const { return compiled.executable.library; }
  Printed report() const { return print(compiled.report, title); }
  HostTensor weight(size_t argument) const { return arguments->whole(argument); }

  void save(const std::string &path) const { writeFile(path, text()); }

private:
  std::string title;
  Compilation compiled;
  std::optional<Arguments> arguments;
};

template <typename Compiled>
std::unique_ptr<Compiled> compileAs(const std::string &model, const Keywords &keywords,
                                    const Tensors &inputs) {
  return std::make_unique<Compiled>(model, keywords, inputs);
}

/// `Tensor(data, dtype, shape)` shares the bytes of `data`, and keeps it alive.
PyObject *borrowTensor(PyTypeObject *, PyObject *given, PyObject *) {
  return python::guarded([&] {
    PyObject *data = nullptr, *shape = nullptr;
    const char *dtype = nullptr;
    PyArg_ParseTuple(given, "OsO", &data, &dtype, &shape);
    python::requireNoError();
    python::Object view(PyMemoryView_FromObject(data));
    Py_buffer bytes{};
    PyObject_GetBuffer(view.get(), &bytes, PyBUF_SIMPLE);
    python::requireNoError();
    std::shared_ptr<std::byte> start(std::shared_ptr<void>(), static_cast<std::byte *>(bytes.buf));
    Py_ssize_t size = bytes.len;
    PyBuffer_Release(&bytes);
    auto tensor = std::make_unique<HostTensor>(
        HostTensor{parseDType(dtype).value(), python::fromPython<Shape>(shape), start});
    if (size != tensor->bytes())
      throw InputError("a buffer is not the bytes of its shape");
    return python::box(std::move(tensor), view.get());
  });
}

int shareTensor(PyObject *self, Py_buffer *view, int flags) {
  HostTensor &tensor = python::unbox<HostTensor>(self);
  return PyBuffer_FillInfo(view, self, tensor.data.get(), tensor.bytes(), /*readonly=*/0, flags);
}

template <std::string Printed::*Form>
python::Bytes printedAs(const Printed &printed) {
  return {printed.*Form};
}

std::string dtypeNameOf(const HostTensor &tensor) { return std::string(toString(tensor.dtype)); }

python::Object createModule() {
  using python::addClass, python::function, python::property;
  static std::vector<PyMethodDef> functions{function<explainModel>("explain"),
                                            function<planModel>("plan"),
                                            function<runCheck>("check"),
                                            function<readCheckpoint>("read_checkpoint"),
                                            function<trainModel>("train"),
                                            function<evaluateModel>("evaluate"),
                                            function<generateTokens>("generate"),
                                            function<compileAs<Program>>("compile"),
                                            function<compileAs<XlaModule>>("compile_for_xla"),
                                            {}};
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "meshwright._core", nullptr, -1,
                                functions.data()};
  python::Object module(PyModule_Create(&definition));
  python::inputError =
      python::addException(module.get(), "meshwright._core.InputError", PyExc_ValueError);
  python::runError =
      python::addException(module.get(), "meshwright._core.RunError", PyExc_RuntimeError);

  addClass<HostTensor>(module.get(), "meshwright._core.Tensor", {},
                       {property<HostTensor, dtypeNameOf>("dtype"),
                        property<HostTensor, &HostTensor::shape>("shape")},
                       {{Py_tp_new, reinterpret_cast<void *>(borrowTensor)},
                        {Py_bf_getbuffer, reinterpret_cast<void *>(shareTensor)}});
  addClass<Printed>(module.get(), "meshwright._core.Printed", {},
                    {property<Printed, printedAs<&Printed::json>>("json"),
                     property<Printed, printedAs<&Printed::text>>("text"),
                     property<Printed, printedAs<&Printed::html>>("html")});
  addClass<XlaModule>(module.get(), "meshwright._core.XlaModule",
                      {function<&XlaModule::report>("report"),
                       function<&XlaModule::weight>("weight"), function<&XlaModule::save>("save")},
                      {property<XlaModule, &XlaModule::text>("text")});
  addClass<Program>(module.get(), "meshwright._core.Program",
                    {function<&Program::run>("run"), function<&Program::read>("read"),
                     function<&Program::report>("report"), function<&Program::save>("save"),
                     function<&Program::interrupt>("interrupt"),
                     function<&Program::inputNames>("input_names")},
                    {});
  return module;
}

} // namespace
} // namespace mw

// Python looks for this name.
// NOLINTNEXTLINE(readability-identifier-naming)
PyMODINIT_FUNC PyInit__core() { return mw::python::guarded(mw::createModule); }
