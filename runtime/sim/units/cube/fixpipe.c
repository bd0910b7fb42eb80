/* FixPipe: a sum leaves L0C, with a ReLU, a scale and a cast on the way. */
#include "runtime/sim/units/cube/cube.h"
#include "runtime/sim/units/cube/scales.h"

/* Rows of L0C on their way to one destination. */
typedef struct Drain {
    Place dst, src;
    int64_t rows, n;
    int64_t src_group_pitch, dst_pitch;
    bool to_fractals, relu;
    const ColumnScales *scales; /* NULL if there are none */
} Drain;

static void drain_row(SimCore *core, const Drain *drain, int64_t row, bool clean) {
    static const uint8_t zeros[SPLAT_BYTES];
    const Kernels *kernels = core_kernels(core);
    Elem to = core->issue->instr->types[0];
    Elem from = core->issue->instr->types[1];
    int size = elem_bytes(to);
    size_t n = (size_t)drain->n;
    _Alignas(64) uint8_t values[MAX_FIXPIPE_COLUMNS * 4];
    _Alignas(64) uint8_t poison[MAX_FIXPIPE_COLUMNS * 4];
    for (size_t group = 0; group < n / TILE_COLUMNS; group++) {
        Place part =
            place_plus(drain->src, (int64_t)group * drain->src_group_pitch + row * TILE_ROW_BYTES);
        memcpy(values + group * TILE_ROW_BYTES, place_bytes(part), TILE_ROW_BYTES);
        if (!clean) {
            space_get_poison(part.space, part.at, TILE_ROW_BYTES, poison + group * TILE_ROW_BYTES);
        }
    }
    if (drain->relu) {
        kernels->lanes[LANE_RELU][from](values, values, zeros, n, 0);
    }
    if (!clean) {
        kernels->lanes[LANE_EITHER][ELEM_I32](poison, poison, zeros, n, 0);
    }
    if (drain->scales) {
        scale_row(kernels, drain->scales, values, clean ? NULL : poison, to, from);
    } else if (to != from) {
        kernels->from_f32[to](values, values, n);
    }
    if (!clean && size < 4) {
        kernels->resize[size / 2][2](poison, poison, n);
    }
    const int64_t bytes = drain->n * size;
    for (int64_t at = 0; at < bytes; at += drain->to_fractals ? BLOCK_BYTES : bytes) {
        /* The last column group of an 8-bit type may have only half a block for each row. */
        const int64_t run = drain->to_fractals ? int_min(BLOCK_BYTES, bytes - at) : bytes;
        const int64_t offset = drain->to_fractals ? row * run + at / BLOCK_BYTES * drain->dst_pitch
                                                  : row * drain->dst_pitch;
        deliver(
            core, place_plus(drain->dst, offset),
            &(Payload){.bytes = values + at, .poison = clean ? NULL : poison + at, .length = run});
    }
}

/* Whether the rows arrive unchanged, in a memory that keeps no record of them but their poison. */
static bool only_copies(const SimCore *core, const Drain *drain) {
    const Elem *types = core->issue->instr->types;
    return types[0] == types[1] && !drain->relu && !drain->scales && !drain->to_fractals &&
           drain->dst.space->bytes && !drain->dst.space->param &&
           write_kind(core, drain->dst.space) == TOUCH_WRITE;
}

static void copy_clean_rows(Drain drain) {
    enum { ROWS_AHEAD = 4 };
    uint8_t *dst = place_bytes(drain.dst);
    const uint8_t *src = place_bytes(drain.src);
    for (int64_t row = 0; row < drain.rows; row++) {
        const int64_t ahead = int_min(row + ROWS_AHEAD, drain.rows - 1);
        for (int64_t group = 0; group < drain.n / TILE_COLUMNS; group++) {
            __builtin_prefetch(dst + ahead * drain.dst_pitch + group * TILE_ROW_BYTES, 1);
            memcpy(dst + row * drain.dst_pitch + group * TILE_ROW_BYTES,
                   src + row * TILE_ROW_BYTES + group * drain.src_group_pitch, TILE_ROW_BYTES);
        }
    }
    const Footprint to = footprint_rows(drain.dst.at, drain.n / TILE_COLUMNS * TILE_ROW_BYTES,
                                        drain.rows, drain.dst_pitch);
    space_mark_over(drain.dst.space, &to, false);
}

static void claim_destination(SimCore *core, const Drain *drain) {
    const int64_t bytes = drain->n * elem_bytes(core->issue->instr->types[0]);
    const int64_t groups = bytes / BLOCK_BYTES;
    const TouchKind kind = write_kind(core, drain->dst.space);
    const Footprint to =
        drain->to_fractals
            ? footprint_rows(drain->dst.at, drain->rows * BLOCK_BYTES, groups, drain->dst_pitch)
            : footprint_rows(drain->dst.at, bytes, drain->rows, drain->dst_pitch);
    if (groups > 0 || !drain->to_fractals) {
        claim(core, drain->dst.space, &to, kind);
    }
    if (drain->to_fractals && bytes % BLOCK_BYTES) {
        claim_run(core, place_plus(drain->dst, groups * drain->dst_pitch),
                  drain->rows * (bytes % BLOCK_BYTES), kind);
    }
}

static void drain_rows(SimCore *core, const Drain *drain) {
    int64_t groups = drain->n / TILE_COLUMNS;
    Footprint from =
        footprint_rows(drain->src.at, drain->rows * TILE_ROW_BYTES, groups, drain->src_group_pitch);
    claim(core, drain->src.space, &from, TOUCH_READ);
    claim_destination(core, drain);
    bool clean =
        space_is_clean_over(drain->src.space, &from) && (!drain->scales || drain->scales->is_clean);
    if (clean && only_copies(core, drain)) {
        copy_clean_rows(*drain);
        return;
    }
    for (int64_t row = 0; row < drain->rows; row++) {
        drain_row(core, drain, row, clean);
    }
}

static void check_fixpipe_fields(SimCore *core, const Fields *f) {
    const Instr *instr = core->issue->instr;
    if (f->fixpipe.n % TILE_COLUMNS) {
        fault(core, "field out of range", "has n = %" PRId64 ", not a multiple of 16",
              f->fixpipe.n);
    }
    if (instr->opcode != ISA_FIX_UB) {
        return;
    }
    if (f->fixpipe.m > 1 && f->fixpipe.dst_pitch * elem_bytes(instr->types[0]) % BLOCK_BYTES) {
        fault(core, "misaligned address", "has rows %" PRId64 " elements apart, not whole blocks",
              f->fixpipe.dst_pitch);
    }
    if (f->fixpipe.receiver == RECEIVER_BOTH &&
        (f->fixpipe.m % 2 || f->fixpipe.relu || f->fixpipe.scaling != SCALING_NONE ||
         instr->types[0] != instr->types[1])) {
        fault(core, "field out of range",
              "sends to both AIVs, which takes an even m and no cast, scale or relu");
    }
}

/* Under the unit flag FixPipe follows the Cube fractal by fractal, so both must go the same way. */
static void check_order_and_pitch(SimCore *core, const Fields *f, Memory to) {
    const bool writes_rows = to != MEMORY_L1;
    if (f->fixpipe.unit_flag != UNIT_FLAG_OFF && core->settings->mmad_by_rows != writes_rows) {
        fault(core, "illegal instruction",
              "writes %s under the unit flag, which needs `set_mmad_order %s` before it",
              writes_rows ? "rows" : "fractals", writes_rows ? "rows" : "columns");
    }
    if (f->fixpipe.dst_pitch == 0) {
        fault(core, "field out of range", "has a dst_pitch of 0");
    }
}

void run_fixpipe(SimCore *core, const Fields *f) {
    check_fixpipe_fields(core, f);
    check_scaling(core, f);
    if (f->fixpipe.m == 0 || f->fixpipe.n == 0) {
        return;
    }
    Memory memory = core->issue->info->to;
    if (core_version(core) > 1) {
        check_order_and_pitch(core, f, memory);
    }
    int size = elem_bytes(core->issue->instr->types[0]);
    Drain drain = {.dst = locate(core, memory, f->fixpipe.dst,
                                 memory == MEMORY_GM ? size : BLOCK_BYTES, "dst"),
                   .src = locate(core, MEMORY_L0C, f->fixpipe.src, TILE_ROW_BYTES, "src"),
                   .rows = f->fixpipe.m,
                   .n = f->fixpipe.n,
                   .src_group_pitch = f->fixpipe.src_rows * TILE_ROW_BYTES,
                   .dst_pitch = f->fixpipe.dst_pitch * (memory == MEMORY_L1 ? BLOCK_BYTES : size),
                   .to_fractals = memory == MEMORY_L1,
                   .relu = f->fixpipe.relu};
    ColumnScales scales;
    if (f->fixpipe.scaling != SCALING_NONE) {
        read_scales(core, f, &scales);
        drain.scales = &scales;
    }
    pass_unit_flags(core);
    if (memory == MEMORY_UB && f->fixpipe.receiver == RECEIVER_BOTH) {
        drain.rows /= 2;
        drain_rows(core, &drain);
        drain.src.at += drain.rows * TILE_ROW_BYTES;
    }
    if (memory == MEMORY_UB && f->fixpipe.receiver != 0) {
        drain.dst.space = unified_buffer(core, 1);
    }
    drain_rows(core, &drain);
}
