#include "tools/meshwright/Commands.h"

#include "tools/cli/Program.h"

namespace mw {

std::vector<Command> commands() {
  Flags model{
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
      {"--target", "TARGET", "cpu (the default) or cuda"},
      {"--tf32", nullptr, "Let a GPU round the operands of f32 matmuls to TF32"},
      {"--arch", "NAME",
       "What to generate code for, such as x86-64-v3 or sm_90 (default: this machine)"},

  };
  Flags arguments = argumentFlags(), process = processFlags();
  process.push_back(
      {"--no-cache", nullptr, "Neither read nor fill the cache of compiled programs"});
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
       "Compile a model for a mesh and run it, or run an executable",
       "run openai-community/gpt2 --mesh tp=2,sp=2 --inputs ids.safetensors --outputs "
       "logits.safetensors",
       {runFlags(), arguments, model, mode, compiler, process}},
      {"check",
       "Run a model, and compare it with the unsharded graph evaluated in f64",
       "check examples/ring_attention.mlir --mesh sp=4",
       {{json,
         {"--tolerance", "X", "The error allowed, over a result's largest magnitude"},
         {"--shrink", nullptr, "Check a small model of the same kind, with random weights"}},
        arguments,
        model,
        mode,
        compiler,
        process}},
      {"explain",
       "Say what a model will cost on a mesh, and why, without running it",
       "explain Llama-3.1-8B --mesh tp=2,sp=4 --batch 1 --length 128k",
       {{json,
         {"--sweep", nullptr, "Add the peak and estimated time under other block sizes"},
         {"--ir", nullptr, "Print each device's kernels and collectives instead"}},
        arguments,
        model,
        mode,
        compiler,
        process,
        step}},
      {"compile",
       "Write an executable, for meshwright-run or for the runtime library",
       "compile openai-community/gpt2 --mesh tp=2,sp=2 --batch 1 --length 1024 --arch x86-64-v3 -o "
       "gpt2.mwx",
       {{{"-o,--output", "FILE", "Where to write it"},
         {"--emit-source", "FOLDER",
          "Also write the CUDA C++, its PTX and the assembler's report there"}},
        arguments,
        model,
        mode,
        compiler,
        process,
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
        arguments,
        model,
        mode,
        compiler,
        process}},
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
        arguments,
        model,
        mode,
        compiler,
        process}},
      {"tokenize",
       "Print the tokens of texts, a line of JSON for each",
       "tokenize openai-community/gpt2 --prompt \"Hello, world\"",
       {prompts}},
      {"import",
       "Print a model as text IR",
       "import openai-community/gpt2 --length 128 -o gpt2.mlir",
       {{{"-o,--output", "FILE", "Where to write it (default: standard output)"},
         {"--grad", nullptr, "Make the loss a language model's one result, for use with --grad"}},
        arguments,
        model}},
  };
}

} // namespace mw
