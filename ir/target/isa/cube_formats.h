/* The operand formats of cube.def; ir/target/isa_formats.h has the notation. */
#ifndef NPUCC_IR_TARGET_ISA_CUBE_FORMATS_H
#define NPUCC_IR_TARGET_ISA_CUBE_FORMATS_H

#include "ir/target/target.h"

enum { MAX_LOAD_STEPS = 255 };
typedef enum { MMAD_BY_COLUMNS, MMAD_BY_ROWS } MmadOrder;
typedef enum { SCALING_NONE, SCALING_TILE, SCALING_COLUMNS } FixpipeScaling;
enum { SCALE_WORD_BYTES = 8 }; /* of each column's entry at `scales` */

/* What a copy's length and destination gap count. */
static inline int copy_unit_bytes(int version, const Arch *arch, Memory to) {
    return to == MEMORY_BT && version > 1 ? arch->bias_unit_bytes : BLOCK_BYTES;
}

// clang-format off
/* The Cube. Strides of L0 loads are in fractals. */
#define FORMAT_load_l0(F)      F_WRITES(F, dst, NONE) F_READS(F, src, L1) F_UP_TO(F, count, MAX_LOAD_STEPS) \
    F_UP_TO_OR(F, src_stride, 65535, 1) F_UP_TO_OR(F, dst_stride, 65535, 1) F_UP_TO_OR(F, outer, MAX_LOAD_STEPS, 1) \
    F_UP_TO_OR(F, src_outer, 65535, 0) F_UP_TO_OR(F, dst_outer, 65535, 0) F_MODE(F, transpose, 1) \
    F_UP_TO_OR(F, src_pair, 65535, 1) F_UP_TO_OR(F, dst_pair, 65535, 1)
#define F_FROM_1(F, name, max) F(name, NUMBER, NONE, 1, max, 1)
#define FORMAT_image(F)        F_SCALAR(F, value) F(width, NUMBER, NONE, 1, 32767, REQUIRED) F_FROM_1(F, height, 32767) \
    F_UP_TO_OR(F, left, 255, 0) F_UP_TO_OR(F, right, 255, 0) F_UP_TO_OR(F, top, 255, 0) F_UP_TO_OR(F, bottom, 255, 0)
#define FORMAT_load3d(F)       F_WRITES(F, dst, NONE) F_READS(F, src, L1) F_UP_TO(F, m, 65535) F_UP_TO(F, k, 65535) \
    F(m_start, NUMBER, NONE, 0, 32767, 0, WAS(0, 65535)) \
    F_UP_TO_OR(F, k_start, 65535, 0) F_FROM_1(F, stride_w, MAX_WINDOW_STRIDE) \
    F_FROM_1(F, stride_h, MAX_WINDOW_STRIDE) F_FROM_1(F, filter_w, 255) F_FROM_1(F, filter_h, 255) \
    F_FROM_1(F, dilation_w, 255) F_FROM_1(F, dilation_h, 255) F_UP_TO_OR(F, channels, 65535, 0) F_MODE(F, transpose, 1)
#define FORMAT_mmad(F)         F_UPDATES(F, dst, L0C) F_READS(F, a, L0A) F_READS(F, b, L0B) F_UP_TO(F, m, 4095) \
    F_UP_TO(F, k, 4095) F_UP_TO(F, n, 4095) F(start, NUMBER, NONE, 0, 2, 0, NAMED("zero", "accumulate", "bias")) \
    F(bias, READ, BT, 0, INT64_MAX, 0) \
    F_UP_TO_OR(F, unit_flag, 3, 0) F_MODE(F, pad_k, 1) F_MODE(F, no_gemv, 1) F_MODE(F, mixed, 1)
#define FORMAT_mmad_order(F)   F(order, MODE, NONE, 0, 1, REQUIRED, NAMED("columns", "rows"))
#define FORMAT_fixpipe(F)      F_WRITES(F, dst, NONE) F_READS(F, src, L0C) F_UP_TO(F, m, 8192) F_UP_TO(F, n, 4095) \
    F_UP_TO(F, src_rows, 65535) F_UP_TO(F, dst_pitch, 0xffffffff) F_MODE(F, relu, 1) \
    F_UP_TO_OR(F, unit_flag, 3, 0) F_MODE(F, receiver, 2) F_MODE(F, stream, 1) \
    F(scaling, MODE, NONE, 0, 2, 0, WAS(0, 0), NAMED("none", "tile", "columns")) \
    F(scale, FLOAT, NONE, INT64_MIN, INT64_MAX, 0) F(offset, NUMBER, NONE, -256, 255, 0) F_UP_TO_OR(F, shift, 16, 0) \
    F(scales, READ, L1, 0, INT64_MAX, 0)

#define EACH_CUBE_FORMAT(X) \
    X(load_l0) X(image) X(load3d) X(mmad) X(mmad_order) X(fixpipe)
// clang-format on

#endif
