#include "tools/meshwright/Commands.h"

#include "jobs/generate/Conversation.h"
#include "jobs/options/JobOptions.h"

namespace mw {

std::vector<Command> commands() {
  // The jobs declare their own flags. These say where the command line's text comes from and goes.
  Flag json{"json", nullptr, "Print JSON"};
  Flag html{"html", "FILE", "Also write one self-contained page"};
  Flags prompts{
      {"prompt", "TEXT", "A prompt. May be repeated"},
      {"prompt-file", "FILE", "A file that is one prompt, or JSON Lines with one on each"},
  };
  std::vector<Command> all{
      {"run", "Compile a model for a mesh and run it, or run an executable",
       "run openai-community/gpt2 --mesh tp=2,sp=2 --inputs ids.safetensors --outputs "
       "logits.safetensors",
       flagsOf<RunOptions>() + compileFlags()},
      {"check", "Run a model, and compare it with the unsharded graph evaluated in f64",
       "check examples/ring_attention.mlir --mesh sp=4", Flags{json} + checkFlags()},
      {"explain", "Say what a model will cost on a mesh, and why, without running it",
       "explain Llama-3.1-8B --mesh tp=2,sp=4 --batch 1 --length 128k",
       Flags{json, html, {"ir", nullptr, "Print each device's kernels and collectives instead"}} +
           explainFlags()},
      {"plan", "Rank meshes and choices by their estimated time on a machine",
       "plan Llama-3.1-8B --devices 16 --machine h100 --mode train --batch 16 --length 32k",
       Flags{json, html} + planFlags()},
      {"diff",
       "Compare two reports, or executables",
       "diff before.json after.json --fail-above 5%",
       {json,
        {"fail-above", "PERCENT",
         "Fail if the peak, the bytes sent, the flops or the estimated time grew by more"}},
       {{"BEFORE", "What explain --json printed or --stats recorded, or an executable"},
        {"AFTER", "The same, after the change"}}},
      {"machine",
       "Print a machine's figures, as the file that --machine reads",
       "machine h100 > mine.json",
       hostFlags(),
       {{"NAME", "b200, h200, h100, a100-80g, a100-40g, v100, tpu-v6e, tpu-v5p, tpu-v5e, tpu-v4, "
                 "tpu-v3, or host to measure this one"}}},
      {"compile", "Write an executable, for meshwright-run or for the runtime library",
       "compile openai-community/gpt2 --mesh tp=2,sp=2 --batch 1 --length 1024 --arch x86-64-v3 -o "
       "gpt2.mwx",
       Flags{{"output", "FILE", "Where to write it", "o"},
             {"emit-source", "FOLDER",
              "Also write the CUDA C++, its PTX and cubin, and the assembler's report there"}} +
           compileFlags() + flagsOf<StepOptions>()},
      {"train",
       "Train a model, or any program that gives a loss, with AdamW, and keep a checkpoint of it",
       "train openai-community/gpt2 --mesh fsdp=2 --inputs rows.safetensors --batch 8 --steps 1000 "
       "-o tuned",
       trainFlags()},
      {"eval", "Give a language model's loss and perplexity on some text, also by position",
       "eval openai-community/gpt2 --data held-out.jsonl --length 1024", Flags{json} + evalFlags()},
      {"merge", "Write a plain checkpoint, with an adapter added and narrow weights widened",
       "merge openai-community/gpt2 --adapter tuned -o merged",
       Flags{{"output", "FOLDER", "Where to write it", "o"}} + mergeFlags()},
      {"generate", "Continue prompts with a model, or with any step that has state",
       "generate openai-community/gpt2 --mesh tp=2 --prompt \"Once upon a time\" --max-new-tokens "
       "40",
       prompts +
           Flags{{"outputs", "FILE", "Where to write the new tokens, as safetensors"},
                 {"stats", "FILE", "Where to write what the run really did, as JSON"},
                 json} +
           flagsOf<ChatOptions>() + flagsOf<GenerateOptions>() + compileFlags()},
      {"tokenize", "Print the tokens of texts, a line of JSON for each",
       "tokenize openai-community/gpt2 --prompt \"Hello, world\"", prompts},
      {"import", "Print a model as text IR",
       "import openai-community/gpt2 --length 128 -o gpt2.mlir",
       Flags{{"output", "FILE", "Where to write it (default: standard output)", "o"}} +
           importFlags()},
  };
  const std::map<std::string_view, std::vector<std::string_view>> unlisted{
      {"run", {"source-only"}},
      {"check", {"source-only"}},
      {"explain", {"random-weights", "source-only", "timeout"}},
      {"plan", {"random-weights", "source-only", "timeout"}},
      {"machine", {"timeout"}},
      {"compile", {"random-weights", "timeout"}},
      {"train", {"mode", "grad", "prefill-chunk", "micro-batches", "source-only"}},
      {"eval",
       {"Arguments of your own program", "What is trained", "weights", "mode", "grad",
        "prefill-chunk", "remat", "source-only"}},
      {"generate", {"What is trained", "mode", "grad", "remat", "source-only"}}};
  for (Command &command : all)
    if (unlisted.contains(command.name))
      command.unlisted = unlisted.at(command.name);
  return all;
}

} // namespace mw
