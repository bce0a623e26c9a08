/* Meshwright's runtime, for C and C++: runs an executable that `meshwright compile` made.
 *
 * A function that can fail returns NULL or a status other than MW_OK, and mw_error() then says why.
 * One thread at a time may use a program. An executable holds native code: trust it as a program.
 */
#ifndef MESHWRIGHT_H
#define MESHWRIGHT_H

#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN(readability-identifier-naming) */
#ifdef __cplusplus
extern "C" {
#endif

/* As the exit statuses of the command line. */
typedef enum { MW_OK = 0, MW_FAILED = 1, MW_BAD_INPUT = 2 } mw_status;

typedef struct mw_program mw_program;

/* A whole tensor, dense and row-major. It lives as long as its program. */
typedef struct {
  const char *name;
  /* "f32", "bf16", "i64", "u64", "bool" and so on. As in files, an unsigned type of fewer than 64
   * bits is widened to the signed type of twice its width. */
  const char *dtype;
  size_t rank;
  const int64_t *shape;
  size_t bytes;
} mw_tensor;

/* The message of this thread's last failure. */
const char *mw_error(void);

/* Under mpirun or srun, makes the processes share the devices of programs opened from then on. All
 * must then make the same calls. A wait longer than the timeout ends the job. */
mw_status mw_join(double timeout_seconds);
mw_status mw_leave(void);

/* `weights` is a checkpoint, or NULL for a program that has none. 0 threads means all cores. */
mw_program *mw_open(const char *executable, const char *weights, int threads);
void mw_close(mw_program *program);

/* NULL past the last. Weights are not inputs. */
const mw_tensor *mw_input(const mw_program *program, size_t index);
const mw_tensor *mw_output(const mw_program *program, size_t index);

/* Copies an input in. It stays set for later runs, unless the program updates it. */
mw_status mw_set_input(mw_program *program, const char *name, const void *data, size_t bytes);
mw_status mw_run(mw_program *program);
mw_status mw_get_output(mw_program *program, const char *name, void *data, size_t bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(readability-identifier-naming) */
#endif
