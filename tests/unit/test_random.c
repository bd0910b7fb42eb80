#include "runtime/tensors/random.h"
#include "support/numeric.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { COUNT = 400001 };

static float normals[COUNT];

static void floats_are_standard_normal(void **state) {
    (void)state;
    random_fill(ELEM_F32, normals, COUNT, 0, 0);
    for (int half_sigmas = -7; half_sigmas <= 7; half_sigmas++) {
        double below = 0;
        for (int i = 0; i < COUNT; i++) {
            below += normals[i] < (float)half_sigmas / 2;
        }
        double chance = erfc(-half_sigmas / sqrt(8)) / 2;
        assert_true(fabs(below - chance * COUNT) < 4 * sqrt(COUNT * chance * (1 - chance)));
    }
}

static void narrow_floats_are_the_same_values_rounded(void **state) {
    (void)state;
    static uint16_t halves[COUNT];
    random_fill(ELEM_F32, normals, COUNT, 5, 2);
    random_fill(ELEM_F16, halves, COUNT, 5, 2);
    for (int i = 0; i < COUNT; i++) {
        assert_int_equal(halves[i], f16_from_float(normals[i]));
    }
}

/* Only the default distribution uses the host's widest vectors. */
static void the_default_is_the_standard_normal_distribution(void **state) {
    (void)state;
    static float named[COUNT];
    random_fill(ELEM_F32, normals, COUNT, 7, 1);
    random_draw((Distribution){.kind = DRAW_NORMAL, .a = 0, .b = 1}, ELEM_F32, named, COUNT, 7, 1);
    for (int i = 0; i < COUNT; i++) {
        assert_true(normals[i] == named[i]);
    }
}

static void integers_cover_their_range(void **state) {
    (void)state;
    int32_t values[1000];
    random_fill(ELEM_I32, values, 1000, 0, 1);
    unsigned seen = 0;
    for (int i = 0; i < 1000; i++) {
        assert_in_range(values[i] + 8, 0, 15);
        seen |= 1U << (values[i] + 8);
    }
    assert_int_equal(seen, 0xffff);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_are_standard_normal),
        cmocka_unit_test(narrow_floats_are_the_same_values_rounded),
        cmocka_unit_test(the_default_is_the_standard_normal_distribution),
        cmocka_unit_test(integers_cover_their_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
