/* The chain of work and waits that sets a run's time: its critical path, summed by source line.
 *
 * Each pipe carries a `Chain`, which says where the cycles up to its present time went. Whatever
 * holds a pipe up, such as a flag or a full queue, carries a copy of its cause's chain, and the
 * pipe takes that over. So a load of 100 cycles, a flag of 10 and an add of 50 leave the vector
 * pipe with {load: 100, flags: 10, add: 50}, whatever it did before. The pipe that ends last has
 * the answer, and the memory that this takes does not grow with the run's length.
 *
 * Every function does nothing unless the result has a `chain_book`. */
#ifndef NPUCC_RUNTIME_SIM_TIMING_CHAIN_H
#define NPUCC_RUNTIME_SIM_TIMING_CHAIN_H

#include "runtime/sim/machine/lookahead.h"
#include "runtime/sim/timing/model.h"

ChainBook *chain_open_book(Model *model);

/* The pipe spends the time up to `until` on this instruction. */
void chain_work(Model *model, CoreState *core, Pipe pipe, uint32_t instr, int64_t until);
/* The pipe waits until then for its own work to end. */
void chain_drain(Model *model, CoreState *core, Pipe pipe, int64_t until);
/* The pipe cannot go on before `cause`, which may be NULL, and then a flag takes until `arrives`.
 */
void chain_follow(Model *model, CoreState *core, Pipe pipe, const Chain *cause, int64_t arrives);
/* Copies the pipe's chain, with its work in flight up to `time`. `*copy` is reused if not NULL. */
void chain_hand_on(Model *model, CoreState *core, Pipe pipe, int64_t time, Chain **copy);

/* For one that will soon be overwritten, or NULL. */
static inline void chain_prefetch(const Chain *chain) {
    enum { USUAL_BYTES = 256 };
    for (int at = 0; chain && at < USUAL_BYTES; at += HOST_LINE) {
        __builtin_prefetch((const char *)chain + at, 1);
    }
}

/* Fills in the result's `chain`. */
void chain_close_book(const Model *model);

#endif
