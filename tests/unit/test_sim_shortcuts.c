/* Each of the simulator's quick ways, against the plain one. */
#include "runtime/sim/timing/memory.h"
#include "runtime/sim/units/kernels/product.h"
#include "runtime/sim/units/lanes.h"

#include <math.h>
#include <stdlib.h>

#include <cmocka.h>

enum { VARIANTS = 3, MOST_SIDE = 48, MOST_DEPTH = 1088, INTEGER_STRETCH = 512 };

static uint32_t draw(uint64_t *state, uint32_t limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*state >> 32) * limit >> 32);
}

static void draw_bytes(uint64_t *state, uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        bytes[i] = (uint8_t)draw(state, 256);
    }
}

/* One that the host lacks gives way to the portable one. */
static const Kernels *variant(int number) {
    const Kernels *const all[VARIANTS] = {kernels_portable(), kernels_avx2(), kernels_avx512()};
    return all[number] ? all[number] : all[0];
}

static int64_t element_offset(const Factor *factor, int line, int k) {
    const int at = k * elem_bytes(factor->type);
    return line / FRACTAL_ROWS * factor->band_pitch + at / BLOCK_BYTES * factor->step_pitch +
           line % FRACTAL_ROWS * BLOCK_BYTES + at % BLOCK_BYTES;
}

static float element(const Factor *factor, int line, int k) {
    return (float)elem_read(factor->type, factor->bytes + element_offset(factor, line, k), 0);
}

/* What lies past the lines and past k is any bits at all. */
static Factor draw_factor(uint64_t *state, uint8_t *bytes, Elem type, int lines, int k) {
    const int64_t bands = ceil_div(lines, FRACTAL_ROWS);
    const int64_t steps = ceil_div(k * elem_bytes(type), BLOCK_BYTES);
    const Factor factor = draw(state, 2)
                              ? (Factor){bytes, type, FRACTAL_BYTES, bands * FRACTAL_BYTES}
                              : (Factor){bytes, type, steps * FRACTAL_BYTES, FRACTAL_BYTES};
    draw_bytes(state, bytes, (size_t)(bands * steps * FRACTAL_BYTES));
    for (int i = 0; elem_is_float(type) && i < lines * k; i++) {
        elem_write(type, bytes + element_offset(&factor, i / k, i % k), 0,
                   (double)draw(state, 1 << 20) / 100000 - 5);
    }
    return factor;
}

static uint32_t plain_sum(const Product *p, int row, int column, uint32_t start) {
    if (elem_is_float(p->a.type)) {
        float sum = float_from_bits(start);
        for (int k = 0; k < p->k; k++) {
            sum = fmaf(element(&p->a, row, k), element(&p->b, column, k), sum);
        }
        return float_bits(sum);
    }
    int64_t sum = (int32_t)start;
    for (int k = 0; k < p->k; k++) {
        sum += (int64_t)(element(&p->a, row, k) * element(&p->b, column, k));
        if (p->saturates && ((k + 1) % INTEGER_STRETCH == 0 || k + 1 == p->k)) {
            sum = int_max(INT32_MIN, int_min(sum, INT32_MAX));
        }
    }
    return (uint32_t)sum;
}

static void check_product(Product product, const uint32_t start[MOST_SIDE * MOST_SIDE]) {
    static uint32_t sums[2 * VARIANTS][MOST_SIDE * MOST_SIDE];
    for (int i = 0; i < 2 * VARIANTS; i++) {
        product.c = memcpy(sums[i], start, sizeof sums[i]);
        product.multiply_quads = i % 2 ? quad_kernel() : NULL;
        void *room = malloc(product_room(&product));
        multiply_matrices(variant(i / 2), &product, room);
        free(room);
    }
    const Panel layout = {.c = product.c, .c_rows = (int)round_up(product.m, FRACTAL_ROWS)};
    for (int row = 0; row < product.m; row++) {
        for (int column = 0; column < product.n; column++) {
            const ptrdiff_t at = panel_sums(&layout, row, column) - layout.c;
            const uint32_t wanted =
                plain_sum(&product, row, column, product.accumulates ? start[at] : 0);
            for (int i = 0; i < 2 * VARIANTS; i++) {
                assert_int_equal(sums[i][at], wanted);
            }
        }
    }
}

/* Integer sums start near their limits. */
static void products_are_summed_in_the_order_of_k(void **unused) {
    (void)unused;
    static const Elem types[][2] = {{ELEM_F32, ELEM_F32},       {ELEM_F16, ELEM_F16},
                                    {ELEM_BF16, ELEM_BF16},     {ELEM_F8E4M3, ELEM_F8E5M2},
                                    {ELEM_F8E5M2, ELEM_F8E4M3}, {ELEM_I8, ELEM_I8}};
    _Alignas(4) static uint8_t bytes[2][MOST_SIDE * MOST_DEPTH];
    uint64_t state = 1;
    for (size_t trial = 0; trial < 24 * COUNT_OF(types); trial++) {
        const Elem *pair = types[trial % COUNT_OF(types)];
        const bool integers = elem_is_int(pair[0]);
        Product product = {0};
        product.m = 1 + (int)draw(&state, MOST_SIDE);
        product.n = 1 + (int)draw(&state, MOST_SIDE);
        product.k = 1 + (int)draw(&state, integers ? MOST_DEPTH : 70);
        product.accumulates = draw(&state, 4) > 0;
        product.saturates = draw(&state, 4) > 0;
        product.a = draw_factor(&state, bytes[0], pair[0], product.m, product.k);
        product.b = draw_factor(&state, bytes[1], pair[1], product.n, product.k);
        uint32_t start[MOST_SIDE * MOST_SIDE];
        for (size_t i = 0; i < COUNT_OF(start); i++) {
            const uint32_t any = draw(&state, 200000);
            start[i] = integers ? INT32_MAX - 100000U + any : float_bits((float)any / 999);
        }
        check_product(product, start);
    }
}

static void fractals_turn_as_single_elements_do(void **unused) {
    (void)unused;
    uint64_t state = 2;
    uint8_t fractal[FRACTAL_BYTES];
    draw_bytes(&state, fractal, sizeof fractal);
    for (int v = 0; v < VARIANTS; v++) {
        uint8_t wanted[2 * FRACTAL_BYTES] = {0};
        uint8_t turned[2 * FRACTAL_BYTES] = {0};
        transpose_elements(wanted, BLOCK_BYTES, fractal, BLOCK_BYTES, FRACTAL_ROWS, BLOCK_BYTES, 1);
        variant(v)->turn_bytes((uint8_t *[]){turned, turned + FRACTAL_BYTES}, fractal);
        assert_memory_equal(turned, wanted, sizeof wanted);
        transpose_elements(wanted, BLOCK_BYTES, fractal, BLOCK_BYTES, FRACTAL_ROWS, FRACTAL_ROWS,
                           2);
        variant(v)->turn_halves(turned, fractal);
        assert_memory_equal(turned, wanted, sizeof wanted);
    }
}

static void assert_same_float(float a, float b) {
    assert_true(float_bits(a) == float_bits(b) || (isnan(a) && isnan(b)));
}

static void every_byte_widens_to_its_value(void **unused) {
    (void)unused;
    static const Elem types[] = {ELEM_F8E4M3, ELEM_F8E5M2, ELEM_I8, ELEM_U8};
    uint8_t codes[UINT8_MAX + 1];
    float values[UINT8_MAX + 1];
    for (int i = 0; i <= UINT8_MAX; i++) {
        codes[i] = (uint8_t)i;
    }
    for (size_t trial = 0; trial < VARIANTS * COUNT_OF(types); trial++) {
        const Elem type = types[trial / VARIANTS];
        variant(trial % VARIANTS)->to_f32[type](values, codes, sizeof codes);
        for (int i = 0; i <= UINT8_MAX; i++) {
            assert_same_float(values[i], (float)elem_read(type, codes, i));
        }
    }
}

typedef union Register {
    uint8_t bytes[VECTOR_BYTES];
    float reals[VECTOR_BYTES / 4];
    uint32_t words[VECTOR_BYTES / 4];
} Register;

static Register apply_in_place(LaneKernel *kernel, Register value) {
    kernel(&value, &value, NULL, 0, 0);
    return value;
}

static void check_moves(const Kernels *kernels, const Register *in) {
    for (int size = 1; size <= 4; size *= 2) {
        Register wanted;
        fill_elements(wanted.bytes, VECTOR_BYTES, in->words[0], size);
        Register out = apply_in_place(kernels->registers.repeat_element[size / 2], *in);
        assert_memory_equal(&out, &wanted, VECTOR_BYTES);
        for (int to = 1; to <= 4; to *= 2) {
            wanted = out = (Register){0};
            for (int i = 0; i < VECTOR_BYTES / int_max(to, size); i++) {
                memcpy(wanted.bytes + i * to, in->bytes + i * size, (size_t)int_min(to, size));
            }
            kernels->registers.resize[to / 2][size / 2](&out, in, NULL, 0, 0);
            assert_memory_equal(&out, &wanted, VECTOR_BYTES);
        }
    }
    const Register out = apply_in_place(kernels->registers.repeat_block, *in);
    for (int at = 0; at < VECTOR_BYTES; at += BLOCK_BYTES) {
        assert_memory_equal(out.bytes + at, in, BLOCK_BYTES);
    }
}

static void check_conversions(const Kernels *kernels, const Register *in, Elem type) {
    const size_t lanes = COUNT_OF(in->words);
    Register packed;
    Register wanted;
    convert_lanes(kernels, &packed, type, in, ELEM_F32, lanes, ROUND_EVEN);
    kernels->resize[2][1](&wanted, &packed, lanes);
    Register out = apply_in_place(kernels->registers.narrow[type], *in);
    assert_memory_equal(&out, &wanted, VECTOR_BYTES);
    kernels->resize[1][2](&packed, in, lanes);
    convert_lanes(kernels, &wanted, ELEM_F32, &packed, type, lanes, ROUND_EVEN);
    out = apply_in_place(kernels->registers.widen[type], *in);
    assert_memory_equal(&out, &wanted, VECTOR_BYTES);
}

static void check_fold(const Kernels *kernels, const Register *in, Fold fold, LaneOp op) {
    const Register out = apply_in_place(kernels->registers.fold[fold], *in);
    assert_same_float(out.reals[0],
                      float_from_bits(reduce_vector(kernels, op, ELEM_F32, in->bytes)));
    assert_int_equal(out.words[1],
                     op == LANE_ADD ? 0 : first_extreme(op, ELEM_F32, in->bytes, VECTOR_BYTES / 4));
    assert_memory_equal(&out.words[2], zero_vector, VECTOR_BYTES - 2 * sizeof(float));
}

static void whole_registers_give_what_their_lanes_do(void **unused) {
    (void)unused;
    static const float rare[] = {0.0F, -0.0F, INFINITY, -INFINITY, NAN};
    uint64_t state = 3;
    for (int trial = 0; trial < 600; trial++) {
        const Kernels *kernels = variant(trial % VARIANTS);
        Register in;
        draw_bytes(&state, in.bytes, VECTOR_BYTES);
        check_moves(kernels, &in);
        check_conversions(kernels, &in, ELEM_F16);
        check_conversions(kernels, &in, ELEM_BF16);
        /* Few values of one sign, so that extremes tie and may be zeros. */
        for (size_t i = 0; i < COUNT_OF(in.reals); i++) {
            const uint32_t pick = draw(&state, 200);
            in.reals[i] = pick < COUNT_OF(rare) ? rare[pick]
                                                : (float)(pick % 40) * (trial % 2 ? 0.1F : -0.1F);
        }
        check_fold(kernels, &in, FOLD_SUM, LANE_ADD);
        check_fold(kernels, &in, FOLD_MAX, LANE_MAX);
        check_fold(kernels, &in, FOLD_MIN, LANE_MIN);
    }
}

/* The second memory gets each line as a burst of its own. L2 is made small, so that it evicts. */
static void runs_of_lines_leave_l2_as_single_lines_do(void **unused) {
    (void)unused;
    enum { LINES = 3000, MOST_IN_RUN = 700 };
    Arena arena = {0};
    const Program program = {.part = part_named("910B1"), .scratch_bytes = LINES * L2_LINE_BYTES};
    MemorySystem memories[2];
    for (int i = 0; i < 2; i++) {
        memory_start(&memories[i], &arena, &program, NULL, 1);
        memories[i].capacity_lines = LINES * 2 / 3;
    }
    uint64_t state = 4;
    for (int trial = 0; trial < 2000; trial++) {
        const int lines = 1 + (int)draw(&state, draw(&state, 2) ? 4 : MOST_IN_RUN);
        Transfer run = {.length = lines * L2_LINE_BYTES, .bursts = 1, .planes = 1};
        run.address = gm_region_address(0) + draw(&state, LINES - lines) * L2_LINE_BYTES;
        run.length = lines == 1 ? BLOCK_BYTES : run.length;
        run.writes = draw(&state, 3) == 0;
        run.bypasses = draw(&state, 20) == 0;
        run.atomic = run.writes && draw(&state, 10) == 0;
        Transfer apart = run;
        apart.length /= lines;
        apart.bursts = lines;
        apart.pitch = L2_LINE_BYTES;
        memory_serve(&memories[0], &run, trial, CORE_AIV, 0);
        memory_serve(&memories[1], &apart, trial, CORE_AIV, 0);
        assert_int_equal(memories[0].hit_bytes, memories[1].hit_bytes);
        assert_int_equal(memories[0].gm_read_bytes, memories[1].gm_read_bytes);
        assert_int_equal(memories[0].gm_written_bytes, memories[1].gm_written_bytes);
        assert_true(memories[0].l2_read_cycles == memories[1].l2_read_cycles);
        assert_true(memories[0].l2_write_cycles == memories[1].l2_write_cycles);
    }
    assert_true(memories[0].hit_bytes > 0 && memories[0].oldest > 1);
    assert_int_equal(memories[0].generations.count, memories[1].generations.count);
    assert_memory_equal(memories[0].generations.items, memories[1].generations.items,
                        memories[0].generations.count * sizeof(Generation));
    arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_are_summed_in_the_order_of_k),
        cmocka_unit_test(fractals_turn_as_single_elements_do),
        cmocka_unit_test(every_byte_widens_to_its_value),
        cmocka_unit_test(whole_registers_give_what_their_lanes_do),
        cmocka_unit_test(runs_of_lines_leave_l2_as_single_lines_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
