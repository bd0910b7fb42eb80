/* The arithmetic of the simulated units, on the host's SIMD. body.h is compiled once for each
 * instruction set, and every variant gives the same bits. */
#ifndef NPUCC_RUNTIME_SIM_UNITS_KERNELS_KERNELS_H
#define NPUCC_RUNTIME_SIM_UNITS_KERNELS_KERNELS_H

#include "ir/target/isa.h"
#include "runtime/sim/machine/lookahead.h"
#include "runtime/sim/units/kernels/panel.h"

/* Counts of lanes are multiples of this. Pointers need no alignment. */
enum { LANE_GROUP = 16, SPLAT_BYTES = LANE_GROUP * sizeof(float) };

typedef enum {
    LANE_COPY,
    LANE_ADD,
    LANE_SATURATING_ADD,
    LANE_SUB,
    LANE_MUL,
    LANE_MULHI, /* the high half of the product */
    LANE_DIV,
    LANE_MAX,
    LANE_MIN,
    LANE_AND,
    LANE_OR,
    LANE_XOR,
    LANE_NOT,
    /* A count below 0, or past the width, shifts every bit out. */
    LANE_SHL,
    LANE_SHL_KEEPING_SIGN,
    LANE_SHR,
    LANE_ABS,
    LANE_NEG,
    LANE_RELU,
    LANE_LEAKY_RELU,
    LANE_EXP,
    LANE_LN,
    LANE_SQRT,
    LANE_COARSE_RECIPROCAL,
    LANE_COARSE_RSQRT,
    LANE_MLA,  /* dst + a * b */
    LANE_MADD, /* dst * a + b */
    LANE_FUSED_MLA,
    LANE_FUSED_MADD,
    /* Subnormal operands and results become zero. */
    LANE_FLUSHED_DIV,
    LANE_FLUSHED_EXP,
    LANE_FLUSHED_LN,
    LANE_FLUSHED_SQRT,
    /* Flushed too, and often a step away from the correctly rounded result. */
    LANE_ROUGH_DIV,
    LANE_ROUGH_SQRT,
    /* Each gives the integer 1 or 0, as wide as its operands. */
    LANE_EQ,
    LANE_NE,
    LANE_ORDERED_NE, /* false for NaN */
    LANE_LT,
    LANE_LE,
    LANE_GT,
    LANE_GE,
    LANE_EITHER, /* every bit, where a or b has any */
    LANE_OP_COUNT
} LaneOp;

typedef enum { FOLD_SUM, FOLD_SUM_F16, FOLD_MAX, FOLD_MIN, FOLD_COUNT } Fold;

/* With `b_step` 0, b is one group of equal lanes; otherwise `b_step` is 1. */
typedef void LaneKernel(void *dst, const void *a, const void *b, size_t lanes, size_t b_step);
typedef void MapKernel(void *dst, const void *src, size_t lanes);

/* An operation on whole registers of VECTOR_BYTES, in a loop. Each trip moves its operands on. */
typedef struct RegisterOp {
    LaneOp op; /* that `kernel` does on 64 lanes of f32, or a copy; else LANE_OP_COUNT */
    LaneKernel *kernel;
    size_t lanes, b_step;
    uint8_t *dst;
    const uint8_t *a, *b;
    int64_t dst_pitch, a_pitch, b_pitch;
} RegisterOp;

/* Tables by width are indexed by bytes / 2. */
enum { WIDTH_COUNT = 3 };

/* Kernels that take one whole register from `a`, or give one. `dst` may be `a`. */
typedef struct RegisterKernels {
    LaneKernel *copy;
    LaneKernel *repeat_block;
    LaneKernel *repeat_element[WIDTH_COUNT];
    LaneKernel *copy_element[WIDTH_COUNT];        /* writes nothing else */
    LaneKernel *resize[WIDTH_COUNT][WIDTH_COUNT]; /* [to][from], where `dst` is not `a` */
    /* Between f32 and a 16-bit float in the low half of each lane, to even. */
    LaneKernel *narrow[ELEM_COUNT], *widen[ELEM_COUNT];
    /* Of f32, into lane 0. Lane 1 says where an extreme first stands, and the rest are 0. */
    LaneKernel *fold[FOLD_COUNT];
} RegisterKernels;

typedef struct Kernels {
    const char *name;
    LaneKernel *lanes[LANE_OP_COUNT][ELEM_COUNT];
    /* These two have the commonest types; convert_lanes has all. */
    MapKernel *to_f32[ELEM_COUNT];
    MapKernel *from_f32[ELEM_COUNT];             /* to even; to an integer, toward zero */
    MapKernel *resize[WIDTH_COUNT][WIDTH_COUNT]; /* [to][from]: zero-extends or truncates */
    MapKernel *pack_bits[WIDTH_COUNT];           /* each lane's lowest bit, LSB first */
    MapKernel *unpack_bits[WIDTH_COUNT];
    /* Takes a where the lowest bit of the lane of `picks` is set. */
    void (*blend[WIDTH_COUNT])(void *dst, const void *picks, const void *a, const void *b,
                               size_t lanes);
    void (*round)(float *dst, const float *src, size_t lanes, Rounding rounding);
    /* Combines neighbours of `from` into `values`, which may be the same, `levels` times over.
     * 2 * LANE_GROUP values past `count` may be read. */
    void (*fold[FOLD_COUNT])(float *values, const void *from, size_t count, int levels);
    void (*copy_vector)(void *dst, const void *src); /* VECTOR_BYTES */
    RegisterKernels registers;
    void (*run_loop)(const RegisterOp *ops, size_t count, int64_t trips, Lookahead *ahead);
    /* Copies at least 64 bytes, past the host's caches where it can; see finish_streams. */
    void (*stream)(uint8_t *dst, const uint8_t *src, size_t length);
    /* Column k of a fractal becomes row k, of 16 elements: as f32, as it is, or for bytes as half a
     * row of one of two fractals. */
    void (*turn_to_f32[ELEM_COUNT])(float *dst, const uint8_t *fractal);
    void (*turn_halves)(uint8_t *dst, const uint8_t *fractal);
    void (*turn_bytes)(uint8_t *const dst[2], const uint8_t *fractal);
    PanelKernel *multiply; /* in f32 */
} Kernels;

const Kernels *kernels_portable(void);
/* NULL where the host lacks the instructions. */
const Kernels *kernels_avx2(void);
const Kernels *kernels_avx512(void);
const Kernels *kernels_best(void);

/* Between packed arrays, which do not overlap; two 4-bit elements share a byte, low bits first.
 * Integers saturate. A float that overflows becomes infinite, or NaN if its type has no infinity.
 */
void convert_lanes(const Kernels *kernels, void *dst, Elem to, const void *src, Elem from,
                   size_t lanes, Rounding rounding);

/* Row r of `src` becomes column r of `dst`. Both counts are multiples of 8, or of 4 for 4-byte
 * elements; pitches are in bytes. */
void transpose_elements(uint8_t *dst, size_t dst_pitch, const uint8_t *src, size_t src_pitch,
                        size_t rows, size_t columns, int size);

/* Makes what this thread has streamed visible to the others. */
void finish_streams(void);

#endif
