/* load_l0a and load_l0b: fractals from L1 to L0, turned on the way if they ask. */
#include "runtime/sim/units/cube/cube.h"

/* A square of one or two fractals, gathered as rows and scattered again. */
static void transpose_square(const Kernels *kernels, uint8_t *const dst[2],
                             const uint8_t *const src[2], int size) {
    enum { WORDS = BLOCK_BYTES / 4 };
    if (size == 2) {
        kernels->turn_halves(dst[0], src[0]);
        return;
    }
    for (int from = 0; from < 2; from++) {
        if (size == 1) {
            kernels->turn_bytes(
                (uint8_t *[]){dst[0] + from * FRACTAL_ROWS, dst[1] + from * FRACTAL_ROWS},
                src[from]);
            continue;
        }
        for (int to = 0; to < 2; to++) {
            transpose_elements(dst[to] + from * FRACTAL_BYTES / 2, BLOCK_BYTES,
                               src[from] + to * FRACTAL_BYTES / 2, BLOCK_BYTES, WORDS, WORDS, size);
        }
    }
}

void turn_square(const Kernels *kernels, const Place dst[2], const Place src[2], int size,
                 bool clean) {
    const int fractals = square_height(size) * square_width(size);
    uint8_t before[2][FRACTAL_BYTES];
    const uint8_t *from[] = {place_bytes(src[0]), place_bytes(src[1])};
    for (int i = 0; i < fractals && dst[0].space == src[0].space; i++) {
        from[i] = memcpy(before[i], from[i], FRACTAL_BYTES);
    }
    transpose_square(kernels, (uint8_t *[]){place_bytes(dst[0]), place_bytes(dst[1])}, from, size);
    if (clean) {
        return;
    }
    uint8_t after[2][FRACTAL_BYTES];
    for (int i = 0; i < fractals; i++) {
        space_get_poison(src[i].space, src[i].at, FRACTAL_BYTES, before[i]);
    }
    transpose_square(kernels, (uint8_t *[]){after[0], after[1]},
                     (const uint8_t *[]){before[0], before[1]}, size);
    for (int i = 0; i < fractals; i++) {
        space_set_poison(dst[i].space, dst[i].at, FRACTAL_BYTES, after[i]);
    }
}

static Footprint fractal_grid(const Fields *f, Place start, int64_t stride, int64_t outer) {
    return footprint_grid(start.at, FRACTAL_BYTES, f->load_l0.count, stride * FRACTAL_BYTES,
                          f->load_l0.outer, outer * FRACTAL_BYTES);
}

/* One axis of a load; the strides count fractals. */
typedef struct LoadAxis {
    int64_t count, src, dst;
} LoadAxis;

/* Along one axis the hardware has gaps, not strides, and counts a turned source in squares. */
static void check_one_axis(SimCore *core, const Fields *f, bool paired) {
    if (f->load_l0.dst_stride == 0 || (paired && f->load_l0.dst_pair == 0)) {
        fault(core, "field out of range", "has a destination stride of 0, which no gap gives");
    }
    if (paired &&
        (f->load_l0.src_pair != 1 || (f->load_l0.count > 1 && f->load_l0.src_stride % 2))) {
        fault(
            core, "field out of range",
            "turns squares of two fractals, which on %s needs src_pair = 1 and an even src_stride",
            core_arch(core)->name);
    }
}

/* Along two, it walks `down` a column group of the source and `across` the groups. The fractals
 * of a group are neighbours, and so are those that they become, or if it turns them, those that a
 * row of fractals becomes. */
static bool walks_a_matrix(const Fields *f, LoadAxis down, LoadAxis across, int size) {
    if (!f->load_l0.transpose) {
        return down.count == 1 || (down.src == 1 && down.dst == 1);
    }
    const int high = square_height(size);
    const int wide = square_width(size);
    const bool pairs_fit =
        (high == 1 || (f->load_l0.src_pair == 1 && f->load_l0.dst_pair == 1)) &&
        (wide == 1 || ((down.count == 1 || down.dst == 2 * f->load_l0.dst_pair) &&
                       (across.count == 1 || across.src == 2 * f->load_l0.src_pair)));
    return pairs_fit && (down.count == 1 || down.src == high) &&
           (across.count == 1 || across.dst == high) && down.count * high <= MAX_LOAD_STEPS &&
           across.count * wide <= MAX_LOAD_STEPS;
}

static void check_two_axes(SimCore *core, const Fields *f, int size) {
    const LoadAxis inner = {f->load_l0.count, f->load_l0.src_stride, f->load_l0.dst_stride};
    const LoadAxis outer = {f->load_l0.outer, f->load_l0.src_outer, f->load_l0.dst_outer};
    if (!walks_a_matrix(f, inner, outer, size) && !walks_a_matrix(f, outer, inner, size)) {
        fault(core, "field out of range",
              f->load_l0.transpose
                  ? "has strides that %s lacks: one axis must read neighbouring squares, and the "
                    "other write them"
                  : "has strides that %s lacks: one axis must have strides of 1 at both ends",
              core_arch(core)->name);
    }
}

void run_load_l0(SimCore *core, const Fields *f) {
    if (f->load_l0.outer > 1 && !arch_has(core_arch(core), FEATURE_LOAD_TWO_AXES)) {
        fault(core, "field out of range", "has outer = %" PRId64 ", but %s loads along one axis",
              f->load_l0.outer, core_arch(core)->name);
    }
    if (f->load_l0.count == 0 || f->load_l0.outer == 0) {
        return;
    }
    int size = elem_bytes(core->issue->instr->types[0]);
    bool paired = f->load_l0.transpose && size != 2;
    if (core_version(core) > 1 && arch_has(core_arch(core), FEATURE_LOAD_TWO_AXES)) {
        check_two_axes(core, f, size);
    } else if (core_version(core) > 1) {
        check_one_axis(core, f, paired);
    }
    Place dst[2] = {locate(core, core->issue->info->to, f->load_l0.dst, FRACTAL_BYTES, "dst")};
    Place src[2] = {locate(core, MEMORY_L1, f->load_l0.src, BLOCK_BYTES, "src")};
    dst[1] = place_plus(dst[0], paired ? f->load_l0.dst_pair * FRACTAL_BYTES : 0);
    src[1] = place_plus(src[0], paired ? f->load_l0.src_pair * FRACTAL_BYTES : 0);
    bool clean = true;
    for (int i = 0; i <= paired; i++) {
        Footprint from = fractal_grid(f, src[i], f->load_l0.src_stride, f->load_l0.src_outer);
        Footprint to = fractal_grid(f, dst[i], f->load_l0.dst_stride, f->load_l0.dst_outer);
        claim(core, src[i].space, &from, TOUCH_READ);
        claim(core, dst[i].space, &to, TOUCH_WRITE);
        clean = clean && space_is_clean_over(src[i].space, &from);
        space_mark_over(dst[i].space, &to, false);
    }
    const Kernels *kernels = core_kernels(core);
    spend_budget(core, int_max(0, f->load_l0.count * f->load_l0.outer - MAX_LOAD_STEPS));
    for (int64_t o = 0; o < f->load_l0.outer; o++) {
        for (int64_t i = 0; i < f->load_l0.count; i++) {
            int64_t from = (o * f->load_l0.src_outer + i * f->load_l0.src_stride) * FRACTAL_BYTES;
            int64_t to = (o * f->load_l0.dst_outer + i * f->load_l0.dst_stride) * FRACTAL_BYTES;
            if (f->load_l0.transpose) {
                turn_square(kernels, (Place[]){place_plus(dst[0], to), place_plus(dst[1], to)},
                            (Place[]){place_plus(src[0], from), place_plus(src[1], from)}, size,
                            clean);
            } else if (clean) {
                copy_fractal(kernels, place_bytes(dst[0]) + to, place_bytes(src[0]) + from);
            } else {
                move_bytes(core, place_plus(dst[0], to), place_plus(src[0], from), FRACTAL_BYTES,
                           false);
            }
        }
    }
}
