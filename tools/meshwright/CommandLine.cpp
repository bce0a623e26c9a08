#include "tools/meshwright/CommandLine.h"

#include "support/Error.h"
#include "support/Spelling.h"

#include <CLI/CLI.hpp>

namespace mw {
namespace {

struct Flag {
  const char *names;
  /// Null if it takes none.
  const char *value;
  const char *help;
};

using Flags = std::vector<Flag>;

struct Command {
  const char *name, *summary, *example;
  std::vector<Flags> flags;
};

std::vector<Command> commands() {
  Flags model{
      {"--inputs", "FILE", "Inputs, as safetensors or .npz. Without it they are drawn from --seed"},
      {"--weights", "FOLDER", "The checkpoint of a model in text IR"},
      {"--random-weights", nullptr, "Draw the weights from --seed too"},
      {"--seed", "N", "The seed of what is drawn (default 0)"},
      {"--dtype", "TYPE", "Compute type: f64, f32, bf16 or f16 (default: that of the weights)"},
      {"--batch", "N", "Rows, where no inputs give them"},
      {"--length", "N", "Tokens in a row, where no inputs give them: 4096, 128k, 1M"},
      {"--dim", "NAME=N", "A size that an ONNX file leaves open. May be repeated"},
      {"--axes", "ARG=NAMES", "An argument's logical axes: arg0=batch,length,_. May be repeated"},
      {"--mesh", "MESH", "dp=2,tp=2,sp=2, or 1,-1,2,1 for dp, fsdp, tp, sp"},
      {"--devices", "N", "The number of devices, which fills a -1 in the mesh"},
      {"--rules", "RULES", "batch=dp+fsdp,length=sp, a preset, or a MaxText YAML or JSON file"},
  };
  Flags compiler{
      {"--attention", "FORM",
       "auto, standard, blockwise, ring, all-gather, ulysses, hybrid or split-kv; for check, all"},
      {"--block", "N", "The keys that attention takes at a time (default: chosen)"},
      {"--token-block", "N", "The tokens that an MLP or the loss takes at a time, or none or auto"},
      {"--remat", "WHAT",
       "What the backward pass computes again: auto, none, mlp, attention, matmuls or full"},
      {"--memory", "SIZE",
       "The budget of each device, such as 16GiB. What is auto is chosen to fit"},
      {"--target", "TARGET", "cpu"},
      {"--arch", "NAME", "The CPU to generate code for, such as x86-64-v3 (default: this one)"},
      {"--threads", "N", "Threads in this process, shared among its devices (default: all cores)"},
  };
  Flags mode{
      {"--mode", "MODE", "Which program to build: forward, grad, train, prefill or decode"},
      {"--piece", "N", "The most tokens of each row that prefill takes at a time"},
      {"--grad", nullptr, "The loss and its gradients: the same as --mode grad"},
  };
  Flags step{
      {"--accumulate", "K", "Split a training step's rows into K micro-batches"},
      {"--dropout", "P", "The share that dropout drops (default 0)"},
      {"--beta1", "X", "AdamW's (default 0.9)"},
      {"--beta2", "X", "AdamW's (default 0.999)"},
      {"--weight-decay", "X", "On matrices only (default 0)"},
      {"--clip", "X", "The most that the norm of all gradients may be"},
  };
  Flags prompts{
      {"--prompt", "TEXT", "A prompt. May be repeated"},
      {"--prompt-file", "FILE", "A file that is one prompt, or JSON Lines with one on each"},
  };
  Flag stats{"--stats", "FILE", "Where to write what the run really did, as JSON"};
  Flag json{"--json", nullptr, "Print JSON"};
  return {
      {"run",
       "Compile a model for a mesh, and run it",
       "run openai-community/gpt2 --mesh tp=2,sp=2 --inputs ids.safetensors --outputs "
       "logits.safetensors",
       {{{"--outputs", "FILE", "Where to write the outputs, as safetensors"},
         stats,
         {"--repeat", "N", "Execute N times, and time each"}},
        model,
        mode,
        compiler}},
      {"check",
       "Run a model, and compare it with the unsharded graph evaluated in f64",
       "check examples/ring_attention.mlir --mesh sp=4",
       {{json,
         {"--tolerance", "X", "The error allowed, over a result's largest magnitude"},
         {"--shrink", nullptr, "Check a small model of the same kind, with random weights"}},
        model,
        mode,
        compiler}},
      {"explain",
       "Say what a model will cost on a mesh, and why, without running it",
       "explain Llama-3.1-8B --mesh tp=2,sp=4 --batch 1 --length 128k",
       {{json,
         {"--sweep", nullptr, "Add the peak and estimated time under other block sizes"},
         {"--ir", nullptr, "Print each device's kernels and collectives instead"}},
        model,
        mode,
        compiler,
        step}},
      {"train",
       "Train a Hugging Face model with AdamW, and keep a checkpoint of it",
       "train openai-community/gpt2 --mesh fsdp=2 --inputs rows.safetensors --batch 8 --steps 1000 "
       "-o tuned",
       {{{"-o,--output", "FOLDER", "Where to keep the checkpoint"},
         {"--data", "FILE", "Text, or JSON Lines, to tokenize and pack in place of --inputs"},
         {"--steps", "N", "Optimizer steps in all, those before a resumption included"},
         {"--resume", nullptr, "Go on from the folder's checkpoint, on any mesh"},
         {"--save-every", "N", "Steps between checkpoints (default 1000)"},
         {"--log", "FILE", "Where to write a line of JSON for each step"},
         stats,
         {"--no-shuffle", nullptr, "Take the rows in the file's order"},
         {"--lr", "X", "The learning rate (default 1e-4)"},
         {"--warmup", "N", "Steps over which it rises from 0"},
         {"--schedule", "NAME", "What it does then: constant or cosine"},
         {"--min-lr", "X", "Where the cosine ends (default 0)"},
         {"--loss-scale", "X", "The first loss scale, under f16 (default 65536)"}},
        step,
        model,
        mode,
        compiler}},
      {"generate",
       "Continue prompts with a Hugging Face model",
       "generate openai-community/gpt2 --mesh tp=2 --prompt \"Once upon a time\" --max-new-tokens "
       "40",
       {prompts,
        {{"--max-new-tokens", "N", "Stop after N new tokens, unless an end token comes first"},
         {"--ignore-end-tokens", nullptr, "Go on past them"},
         {"--temperature", "X", "Sample (default: take the likeliest token)"},
         {"--top-k", "K", "Sample among the K likeliest tokens"},
         {"--top-p", "P", "Sample among the likeliest tokens that together reach P"},
         {"--outputs", "FILE", "Where to write the new tokens, as safetensors"},
         stats,
         json,
         {"--prefill-rules", "RULES", "Rules for prefill alone"},
         {"--prefill-attention", "FORM", "The form of attention in prefill alone"}},
        model,
        mode,
        compiler}},
      {"tokenize",
       "Print the tokens of texts, a line of JSON for each",
       "tokenize openai-community/gpt2 --prompt \"Hello, world\"",
       {prompts}},
      {"import",
       "Print a model as text IR",
       "import openai-community/gpt2 --length 128 -o gpt2.mlir",
       {{{"-o,--output", "FILE", "Where to write it (default: standard output)"},
         {"--grad", nullptr, "Make the loss a language model's one result, for use with --grad"}},
        model}},
  };
}

void declare(CLI::App &app, const Command &command, CommandLine &line) {
  CLI::App *sub = app.add_subcommand(command.name, command.summary);
  sub->footer(std::string("Example:\n  meshwright ") + command.example);
  sub->allow_extras();
  sub->add_option("MODEL", line.model,
                  "Text IR, StableHLO, ONNX, a Hugging Face folder, or a name in the hub's cache")
      ->required();
  for (const Flags &group : command.flags) {
    for (const Flag &flag : group) {
      std::string name = flag.names;
      name.erase(0, name.find("--") + 2);
      auto add = [&line, name](const std::string &value) { line.flags[name].push_back(value); };
      if (flag.value)
        sub->add_option_function<std::string>(flag.names, add, flag.help)
            ->type_name(flag.value)
            ->trigger_on_parse();
      else
        sub->add_flag_callback(flag.names, [add] { add(""); }, flag.help);
    }
  }
}

void refuseExtras(const CLI::App &sub) {
  std::vector<std::string> extras = sub.remaining();
  if (extras.empty())
    return;
  std::vector<std::string> known;
  for (const CLI::Option *option : sub.get_options())
    for (const std::string &name : option->get_lnames())
      known.push_back("--" + name);
  std::string word = extras.front().substr(0, extras.front().find('='));
  if (word.starts_with('-'))
    throw InputError(sub.get_name() + " has no option " + word + suggestion(word, known));
  throw InputError(sub.get_name() + " takes one MODEL, but there is also '" + extras.front() + "'");
}

} // namespace

std::optional<CommandLine> parseCommandLine(int argc, char **argv) {
  CLI::App app("Compiles a model written for one device to a program for a mesh.", "meshwright");
  app.set_version_flag("--version", "meshwright " MW_VERSION);
  app.require_subcommand(1);
  CommandLine line;
  std::vector<std::string> names;
  for (const Command &command : commands()) {
    declare(app, command, line);
    names.emplace_back(command.name);
  }
  if (argc < 2)
    throw InputError("which command?\n" + app.help());
  if (std::string first = argv[1]; !first.starts_with('-') && !std::ranges::count(names, first))
    throw InputError("'" + first + "' is not a command" + suggestion(first, names));

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError &error) {
    throw InputError(std::string(error.what()) + "; see --help");
  }
  refuseExtras(*app.get_subcommands().front());
  line.command = app.get_subcommands().front()->get_name();
  return line;
}

} // namespace mw
