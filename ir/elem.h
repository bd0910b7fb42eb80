/* Element types. */
#ifndef NPUCC_IR_ELEM_H
#define NPUCC_IR_ELEM_H

#include <stdbool.h>
#include <stdint.h>

/* The numbers are stored in bytecode. i16 exists only inside NPU code. */
typedef enum {
    ELEM_NONE = 0,
    ELEM_F32 = 1,
    ELEM_F16 = 2,
    ELEM_BF16 = 3,
    ELEM_I32 = 4,
    ELEM_I8 = 5,
    ELEM_BOOL = 6,
    ELEM_I16 = 7,
    ELEM_COUNT
} Elem;

const char *elem_name(Elem elem);
Elem elem_named(const char *name); /* ELEM_NONE if there is none */
int elem_bytes(Elem elem);
bool elem_is_float(Elem elem);
bool elem_is_int(Elem elem);

/* A double holds every value of every element type exactly. Writing rounds a float to nearest
 * even; an integer must already be in range. */
double elem_read(Elem elem, const void *data, int64_t index);
void elem_write(Elem elem, void *data, int64_t index, double value);

#endif
