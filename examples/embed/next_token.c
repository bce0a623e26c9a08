// Prints the likeliest token after some others:
//
//   meshwright compile FOLDER --dtype f32 --length 3 --mesh tp=2 -o model.mwx
//   next-token model.mwx FOLDER 464 3139 286
#include <meshwright.h>

#include <stdio.h>
#include <stdlib.h>

static int fail(void) {
  fprintf(stderr, "next-token: %s\n", mw_error());
  return 1;
}

int main(int argc, char **argv) {
  if (argc < 4) {
    fprintf(stderr, "usage: next-token EXECUTABLE WEIGHTS TOKEN...\n");
    return 2;
  }
  mw_program *program = mw_open(argv[1], argv[2], 0);
  if (!program)
    return fail();

  int length = argc - 3;
  int64_t ids[length];
  for (int at = 0; at < length; ++at)
    ids[at] = atoll(argv[3 + at]);
  const mw_tensor *output = mw_output(program, 0);
  float *logits = malloc(output->bytes);
  if (mw_set_input(program, "input_ids", ids, sizeof ids) || mw_run(program) ||
      mw_get_output(program, "logits", logits, output->bytes))
    return fail();

  int64_t vocabulary = output->shape[2], best = 0;
  const float *last = logits + (length - 1) * vocabulary;
  for (int64_t token = 1; token < vocabulary; ++token)
    best = last[token] > last[best] ? token : best;
  printf("%lld\n", (long long)best);
  free(logits);
  mw_close(program);
  return 0;
}
