/* mmad: its operands, its claims and its poison. kernels/product.c does the arithmetic. */
#include "runtime/sim/units/cube/cube.h"
#include "runtime/sim/units/kernels/product.h"

/* The pitches are a Factor's. */
typedef struct MmadOperand {
    Place place;
    int64_t band_pitch, step_pitch;
} MmadOperand;

typedef struct Mmad {
    Elem type;
    int size, c0;
    int m, k, n, m16, n16;
    int steps; /* fractals along k */
    bool gemv;
    MmadOperand a, b;
    Place c;
} Mmad;

static int64_t line_offset(const MmadOperand *operand, int line, int step) {
    return operand->place.at + line / FRACTAL_ROWS * operand->band_pitch +
           step * operand->step_pitch + line % FRACTAL_ROWS * BLOCK_BYTES;
}

static bool line_is_clean(const Mmad *mmad, const MmadOperand *operand, int line) {
    for (int step = 0; step < mmad->steps; step++) {
        if (!space_is_clean(operand->place.space, line_offset(operand, line, step),
                            int_min(mmad->c0, mmad->k - step * mmad->c0) * mmad->size)) {
            return false;
        }
    }
    return true;
}

static Place accumulator_row(const Mmad *mmad, int row, int column) {
    return place_plus(mmad->c, (column / TILE_COLUMNS * mmad->m16 + row) * TILE_ROW_BYTES +
                                   column % TILE_COLUMNS * 4);
}

/* Poison in A spoils a row and in B a column, and so does lying past m or n. */
static void spoil_accumulator(const Mmad *mmad, bool clean_a, bool clean_b) {
    for (int row = clean_a ? mmad->m : 0; row < mmad->m16; row++) {
        if (row < mmad->m && line_is_clean(mmad, &mmad->a, row)) {
            continue;
        }
        for (int column = 0; column < mmad->n16; column += TILE_COLUMNS) {
            space_mark(mmad->c.space, accumulator_row(mmad, row, column).at, TILE_ROW_BYTES, true);
        }
    }
    for (int column = clean_b ? mmad->n : 0; column < mmad->n16;) {
        int end = column;
        while ((end == column || end % TILE_COLUMNS) &&
               (end >= mmad->n || !line_is_clean(mmad, &mmad->b, end))) {
            end++;
        }
        for (int row = 0; end > column && row < mmad->m; row++) {
            space_mark(mmad->c.space, accumulator_row(mmad, row, column).at, (end - column) * 4,
                       true);
        }
        column = (int)int_max(end, column + 1);
    }
}

static void start_accumulator(SimCore *core, const Mmad *mmad, const Fields *f) {
    int64_t bytes = (int64_t)mmad->m16 * mmad->n16 * 4;
    if (f->mmad.start == START_ACCUMULATE) {
        return;
    }
    space_mark(mmad->c.space, mmad->c.at, bytes, false);
    if (f->mmad.start == START_BIAS) {
        Place bias = locate(core, MEMORY_BT, f->mmad.bias,
                            core_arch(core)->memories[MEMORY_BT].alignment, "bias");
        claim_run(core, bias, mmad->n * 4, TOUCH_READ);
        memset(place_bytes(mmad->c), 0, (size_t)bytes); /* rubbish past n might be slow to add to */
        bool clean = space_is_clean(bias.space, bias.at, mmad->n * 4);
        for (int column = 0; column < mmad->n; column += TILE_COLUMNS) {
            for (int row = 0; row < mmad->m; row++) {
                move_bytes(core, accumulator_row(mmad, row, column), place_plus(bias, column * 4),
                           int_min(TILE_COLUMNS, mmad->n - column) * 4, clean);
            }
        }
    }
}

static bool is_fp8(Elem type) {
    return elem_is_float(type) && elem_bytes(type) == 1;
}

static Factor factor_of(const MmadOperand *operand, Elem type) {
    return (Factor){place_bytes(operand->place), type, operand->band_pitch, operand->step_pitch};
}

static void multiply(SimCore *core, const Mmad *mmad, const Fields *f) {
    const Elem other = mmad->type == ELEM_F8E4M3 ? ELEM_F8E5M2 : ELEM_F8E4M3;
    const Product product = {.a = factor_of(&mmad->a, mmad->type),
                             .b = factor_of(&mmad->b, f->mmad.mixed ? other : mmad->type),
                             .c = (float *)place_bytes(mmad->c),
                             .m = mmad->m,
                             .k = mmad->k,
                             .n = mmad->n,
                             .accumulates = f->mmad.start != START_ZERO,
                             .saturates = core_version(core) > 1,
                             .multiply_quads = quad_kernel()};
    multiply_matrices(
        core_kernels(core), &product,
        worker_temporary(core->block->worker, TEMPORARY_PRODUCT, product_room(&product)));
}

static void lay_out_operands(SimCore *core, const Fields *f, Mmad *mmad) {
    const Arch *arch = core_arch(core);
    mmad->c = locate(core, MEMORY_L0C, f->mmad.dst, arch->memories[MEMORY_L0C].alignment, "dst");
    mmad->a.place = locate(core, MEMORY_L0A, f->mmad.a, FRACTAL_BYTES, "a");
    mmad->b.place = locate(core, MEMORY_L0B, f->mmad.b, FRACTAL_BYTES, "b");
    mmad->a.band_pitch = mmad->b.band_pitch = FRACTAL_BYTES;
    mmad->a.step_pitch = (int64_t)mmad->m16 * BLOCK_BYTES;
    mmad->b.step_pitch = (int64_t)mmad->n16 * BLOCK_BYTES;
    if (mmad->gemv) {
        mmad->a.step_pitch = BLOCK_BYTES;
    } else if (!arch_has(arch, FEATURE_L0A_NZ)) {
        int64_t steps = f->mmad.pad_k ? ceil_div(round_up(mmad->k, 16), mmad->c0) : mmad->steps;
        mmad->a.band_pitch = steps * FRACTAL_BYTES;
        mmad->a.step_pitch = FRACTAL_BYTES;
    }
}

/* Whether the whole operand, padding included, is free of poison. */
static bool claim_operand(SimCore *core, const Mmad *mmad, const MmadOperand *operand, int lines) {
    bool lone_row = mmad->gemv && operand == &mmad->a;
    Footprint area =
        footprint_grid(operand->place.at, lone_row ? BLOCK_BYTES : FRACTAL_BYTES,
                       lines / FRACTAL_ROWS, operand->band_pitch, mmad->steps, operand->step_pitch);
    claim(core, operand->place.space, &area, TOUCH_READ);
    return space_is_clean_over(operand->place.space, &area);
}

/* Stale bits may be a NaN, which the hardware may fault on. Like any other poison it is only
 * noted, in case a race is behind it. */
static void forbid_stale_lines(SimCore *core, const Mmad *mmad, const MmadOperand *operand) {
    const bool is_a = operand == &mmad->a;
    for (int line = 0; line < (is_a ? mmad->m : mmad->n); line++) {
        if (core->block->fault.kind == FAULT_NONE && !line_is_clean(mmad, operand, line)) {
            Diagnostics *diags = fault_begin(core->block, FAULT_POISON);
            const Site site = core_site(core);
            diag_error(diags, site_loc(site),
                       "never-written data reaches a product: %s reads it in %s %d of %s",
                       describe_site(diags->arena, site), is_a ? "row" : "column", line,
                       is_a ? "A" : "B");
            diag_note(diags, NO_LOC,
                      "it may be a NaN, which can stop the Cube; only what lies past m, n and k is "
                      "ignored");
        }
    }
}

static void check_mmad_fields(SimCore *core, const Fields *f) {
    if (f->mmad.no_gemv && !arch_has(core_arch(core), FEATURE_GEMV_SWITCH)) {
        fault(core, "field out of range", "has no_gemv, but on %s m = 1 always selects GEMV",
              core_arch(core)->name);
    }
    if (f->mmad.pad_k && core_version(core) > 1 && arch_has(core_arch(core), FEATURE_L0A_NZ)) {
        fault(core, "field out of range", "has pad_k, but on %s A is not in the ZZ layout",
              core_arch(core)->name);
    }
    if (f->mmad.mixed && !is_fp8(core->issue->instr->types[0])) {
        fault(core, "field out of range", "has mixed, but only the two kinds of fp8 can be paired");
    }
}

void run_mmad(SimCore *core, const Fields *f) {
    check_mmad_fields(core, f);
    if (f->mmad.m == 0 || f->mmad.k == 0 || f->mmad.n == 0) {
        return;
    }
    Elem type = core->issue->instr->types[0];
    Mmad mmad = {.type = type,
                 .size = elem_bytes(type),
                 .c0 = BLOCK_BYTES / elem_bytes(type),
                 .m = (int)f->mmad.m,
                 .k = (int)f->mmad.k,
                 .n = (int)f->mmad.n,
                 .m16 = (int)round_up(f->mmad.m, FRACTAL_ROWS),
                 .n16 = (int)round_up(f->mmad.n, TILE_COLUMNS),
                 .gemv = f->mmad.m == 1 && !f->mmad.no_gemv};
    mmad.steps = (int)ceil_div(mmad.k, mmad.c0);
    lay_out_operands(core, f, &mmad);
    pass_unit_flags(core);
    bool clean_a = claim_operand(core, &mmad, &mmad.a, mmad.m16);
    bool clean_b = claim_operand(core, &mmad, &mmad.b, mmad.n16);
    claim_run(core, mmad.c, (int64_t)mmad.m16 * mmad.n16 * 4, TOUCH_WRITE);
    const bool strict = core_version(core) > 1 && elem_is_float(type);
    if (strict && !clean_a) {
        forbid_stale_lines(core, &mmad, &mmad.a);
    }
    if (strict && !clean_b) {
        forbid_stale_lines(core, &mmad, &mmad.b);
    }
    start_accumulator(core, &mmad, f);
    multiply(core, &mmad, f);
    spoil_accumulator(&mmad, clean_a, clean_b);
}
