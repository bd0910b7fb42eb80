/* The simulator's foundations: its SIMD kernels, and the geometry behind its race checks. */
#include "runtime/sim/check/ledger.h"
#include "runtime/sim/units/kernels/kernels.h"
#include "support/numeric.h"

#include <math.h>
#include <stdint.h>

#include <cmocka.h>

enum { LANES = 4096, BYTES = LANES * 4, MEMORY = 2048 };

static uint32_t draw(uint64_t *state, uint32_t limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*state >> 32) * limit >> 32);
}

typedef union Array {
    float reals[LANES];
    uint32_t words[LANES];
    uint16_t halves[2 * LANES];
} Array;

/* Half of the lanes are any bits at all, and half are ordinary numbers. */
static void scramble(uint64_t *state, Array *array) {
    for (int i = 0; i < LANES; i++) {
        array->words[i] =
            i % 2 ? draw(state, UINT32_MAX) : float_bits((float)draw(state, 4000) / 16 - 125);
    }
}

static void assert_same(Elem type, const Array *a, const Array *b) {
    for (int i = 0; i < LANES; i++) {
        double x = elem_read(type, a, i);
        double y = elem_read(type, b, i);
        assert_true((isnan(x) && isnan(y)) || (x == y && !signbit(x) == !signbit(y)));
    }
}

static void compare_lane_kernels(const Kernels *const pair[2], Elem type, const Array in[3]) {
    Array out[2];
    for (int op = 0; op < LANE_OP_COUNT; op++) {
        for (int i = 0; i < 2; i++) {
            out[i] = in[2];
            if (pair[i]->lanes[op][type]) {
                pair[i]->lanes[op][type](&out[i], &in[0], &in[1], LANES, 1);
            }
        }
        assert_same(type, &out[0], &out[1]);
    }
    for (int rounding = ROUND_EVEN; rounding <= ROUND_TRUNC; rounding++) {
        for (int i = 0; i < 2; i++) {
            convert_lanes(pair[i], &out[i], type, &in[0], ELEM_F32, LANES, rounding);
        }
        assert_same(type, &out[0], &out[1]);
    }
    for (int i = 0; i < 2; i++) {
        int width = elem_bytes(type) / 2;
        Array bits;
        pair[i]->pack_bits[width](&bits, &in[0], LANES);
        pair[i]->unpack_bits[width](&out[i], &bits, LANES);
        pair[i]->blend[width](&out[i], &out[i], &in[1], &in[2], LANES);
    }
    assert_same(type, &out[0], &out[1]);
}

static void compare_sums(const Kernels *const pair[2], uint64_t *state) {
    Array in;
    Array out[2];
    for (int i = 0; i < LANES; i++) {
        in.reals[i] = (float)draw(state, 1 << 20) / 1000 - 500;
    }
    for (int i = 0; i < 2; i++) {
        out[i] = in;
        pair[i]->multiply(
            &(Panel){out[i].reals, in.reals, in.reals + 1024, 16, 48, 27, 16, 32, 16, true});
        for (int fold = 0; fold < FOLD_COUNT; fold++) {
            float values[128 + 2 * LANE_GROUP];
            memcpy(values, in.reals, sizeof values);
            pair[i]->fold[fold](values, values, 128, 7);
            out[i].reals[LANES - 1 - fold] = values[0];
        }
    }
    assert_same(ELEM_F32, &out[0], &out[1]);
}

static void every_variant_gives_the_same_bits(void **unused) {
    (void)unused;
    static const Elem types[] = {ELEM_F32, ELEM_F16, ELEM_BF16, ELEM_I32, ELEM_I16,
                                 ELEM_I8,  ELEM_U32, ELEM_U16,  ELEM_U8};
    const Kernels *const variants[] = {kernels_avx2(), kernels_avx512(), kernels_best()};
    uint64_t state = 1;
    for (size_t v = 0; v < COUNT_OF(variants); v++) {
        const Kernels *const pair[2] = {kernels_portable(), variants[v]};
        if (!variants[v]) {
            continue;
        }
        for (size_t t = 0; t < COUNT_OF(types); t++) {
            Array in[3];
            for (int i = 0; i < 3; i++) {
                scramble(&state, &in[i]);
            }
            compare_lane_kernels(pair, types[t], in);
        }
        compare_sums(pair, &state);
    }
}

static void assert_within_an_ulp(LaneOp op, double (*exact)(double)) {
    Array in;
    Array out;
    for (uint32_t chunk = 0; chunk < 256; chunk++) {
        for (uint32_t i = 0; i < LANES; i++) {
            in.words[i] = (chunk * LANES + i) * 4099;
        }
        kernels_best()->lanes[op][ELEM_F32](&out, &in, &in, LANES, 1);
        for (int i = 0; i < LANES; i++) {
            double wanted = exact(in.reals[i]);
            float nearest = fabsf((float)wanted);
            if (isfinite(nearest)) {
                assert_true(fabs(out.reals[i] - wanted) <= nextafterf(nearest, INFINITY) - nearest);
            } else {
                assert_true(isnan(wanted) ? isnan(out.reals[i]) : out.reals[i] == (float)wanted);
            }
        }
    }
}

static void exp_and_ln_are_good_to_an_ulp(void **unused) {
    (void)unused;
    assert_within_an_ulp(LANE_EXP, exp);
    assert_within_an_ulp(LANE_LN, log);
}

/* 1 + 2^-10 times 2^-11 - 2^-21, plus 1 + 2^-10, lies just below a tie; an f32 sum lands on it. */
static void fused_f16_rounds_once(void **unused) {
    (void)unused;
    uint16_t a[LANE_GROUP] = {f16_from_float(1 + 0x1p-10F)};
    uint16_t b[LANE_GROUP] = {f16_from_float(0x1p-11F - 0x1p-21F)};
    uint16_t sum[LANE_GROUP] = {a[0]};
    kernels_best()->lanes[LANE_FUSED_MLA][ELEM_F16](sum, a, b, LANE_GROUP, 1);
    assert_int_equal(sum[0], a[0]);
}

/* Half of them share a pitch, as the columns of a matrix do. */
static Footprint draw_footprint(uint64_t *state, bool bytes[MEMORY]) {
    int64_t start = draw(state, 700);
    int64_t length = 1 + draw(state, 6);
    const int64_t counts[2] = {1 + draw(state, 6), 1 + draw(state, 6)};
    const int64_t pitches[2] = {draw(state, 40), draw(state, 2) ? 90 : draw(state, 150)};
    memset(bytes, 0, MEMORY);
    for (int64_t i = 0; i < counts[0] * counts[1]; i++) {
        memset(bytes + start + i % counts[0] * pitches[0] + i / counts[0] * pitches[1], 1,
               (size_t)length);
    }
    return footprint_grid(start, length, counts[0], pitches[0], counts[1], pitches[1]);
}

static void footprints_meet_exactly_where_their_bytes_do(void **unused) {
    (void)unused;
    uint64_t state = 2;
    for (int trial = 0; trial < 5000; trial++) {
        bool bytes[2][MEMORY];
        Footprint a = draw_footprint(&state, bytes[0]);
        Footprint b = draw_footprint(&state, bytes[1]);
        bool common = false;
        for (int i = 0; i < MEMORY; i++) {
            common = common || (bytes[0][i] && bytes[1][i]);
        }
        Range shared = {0, 0};
        assert_int_equal(footprints_meet(&a, &b, &shared), common);
        for (int64_t i = shared.start; i < shared.end; i++) {
            assert_true(bytes[0][i] && bytes[1][i]);
        }
    }
}

static void a_trail_holds_exactly_its_runs(void **unused) {
    (void)unused;
    Arena arena = {0};
    uint64_t state = 3;
    Trail trail = {0};
    for (int trial = 0; trial < 200; trial++) {
        bool bytes[MEMORY];
        bool all[MEMORY] = {0};
        trail_reset(&trail);
        for (int part = 0; part < 3; part++) {
            Footprint footprint = draw_footprint(&state, bytes);
            FOR_EACH_RUN(at, &footprint) {
                trail_add(&arena, &trail, (Range){at, at + footprint.length});
                memset(all + at, 1, (size_t)footprint.length);
            }
        }
        for (int i = 0; i < MEMORY; i++) {
            Range shared;
            assert_int_equal(trail_meets(&trail, (Range){i, i + 1}, &shared), all[i]);
        }
    }
    arena_release(&arena);
}

static bool any_touch(const Touch *candidate, const void *context) {
    (void)candidate, (void)context;
    return true;
}

static void a_ledger_finds_each_unordered_write_and_stays_small(void **unused) {
    (void)unused;
    enum { SLOTS = 300, TICKS = 20000 };
    Ledger ledger = {0};
    uint32_t latest[SLOTS] = {0};
    uint64_t state = 4;
    for (uint32_t tick = 1; tick <= TICKS; tick++) {
        uint32_t slot = draw(&state, SLOTS);
        latest[slot] = tick;
        ledger_add(
            &ledger,
            &(Touch){.where = footprint_run(slot * 8, 8), .tick = tick, .kind = TOUCH_WRITE});
        slot = draw(&state, SLOTS);
        Clock clock = {{draw(&state, 2) ? tick - draw(&state, tick < 600 ? tick : 600) : 0}};
        Conflict conflict;
        Touch read = {.where = footprint_run(slot * 8 + 3, 1), .kind = TOUCH_READ, .agent = 1};
        assert_int_equal(ledger_find(&ledger, &read, &clock, any_touch, NULL, &conflict),
                         latest[slot] > clock.ticks[0]);
    }
    assert_true(ledger.logs[1][0].touches.count < TICKS / 10);
    ledger_release(&ledger);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_variant_gives_the_same_bits),
        cmocka_unit_test(exp_and_ln_are_good_to_an_ulp),
        cmocka_unit_test(fused_f16_rounds_once),
        cmocka_unit_test(footprints_meet_exactly_where_their_bytes_do),
        cmocka_unit_test(a_trail_holds_exactly_its_runs),
        cmocka_unit_test(a_ledger_finds_each_unordered_write_and_stays_small),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
