/* A program that loads no scalars can be timed on a spare thread while its values are computed. */
#ifndef NPUCC_RUNTIME_SIM_EARLY_TIMING_H
#define NPUCC_RUNTIME_SIM_EARLY_TIMING_H

#include "runtime/sim/machine.h"

typedef struct EarlyTiming {
    const Machine *machine;
    Arena *arena;
    pthread_t thread;
    bool started, succeeded;
    Timing result;
} EarlyTiming;

/* Does nothing where that would not work. The result lives in `arena`, which nothing else uses
 * meanwhile. */
void early_timing_start(EarlyTiming *early, const Machine *machine, Arena *arena);
/* Waits for the thread. Unless it `succeeded`, the program has still to be timed. */
void early_timing_finish(EarlyTiming *early);

#endif
