/* Prints a digest of what each of the simulator's portable kernels makes of the same inputs. The
 * simulator promises the same bits on every host, so two architectures must print the same. */
#include "runtime/sim/units/kernels/kernels.h"
#include "support/numeric.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { COUNT = 2048 };

typedef union Sample {
    float reals[COUNT];
    uint32_t words[COUNT];
} Sample;

/* A NaN's sign and payload belong to the CPU. */
static void print_digest(const char *name, int variant, Elem type, const Sample *sample) {
    uint64_t digest = 0;
    for (int i = 0; i < COUNT; i++) {
        const double value = elem_read(type, sample, i);
        uint64_t bits = 1;
        if (!isnan(value)) {
            memcpy(&bits, &value, sizeof bits);
        }
        digest = (digest ^ digest >> 29 ^ bits) * 0x9E3779B97F4A7C15U;
    }
    printf("%s %d %s %016" PRIx64 "\n", name, variant, elem_name(type), digest);
}

/* With `wild`, every other lane is any bits at all. */
static Sample draw(uint64_t seed, bool wild) {
    Sample sample;
    for (int i = 0; i < COUNT; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        sample.words[i] =
            wild && i % 2 ? (uint32_t)(seed >> 32) : float_bits((float)(seed >> 44) / 4096 - 128);
    }
    return sample;
}

static void digest_type(const Kernels *kernels, Elem type) {
    const Sample a = draw(1, true);
    const Sample b = draw(2, true);
    for (int op = 0; op < LANE_OP_COUNT; op++) {
        if (kernels->lanes[op][type]) {
            Sample out = draw(3, true);
            kernels->lanes[op][type](&out, &a, &b, COUNT, 1);
            print_digest("lanes", op, type, &out);
        }
    }
    for (int rounding = ROUND_EVEN; rounding <= ROUND_TRUNC; rounding++) {
        Sample out = {0};
        convert_lanes(kernels, &out, type, &a, ELEM_F32, COUNT, rounding);
        print_digest("from_f32", rounding, type, &out);
        convert_lanes(kernels, &out, ELEM_F32, &a, type, COUNT, rounding);
        print_digest("to_f32", rounding, ELEM_F32, &out);
    }
}

int main(void) {
    static const Elem types[] = {ELEM_F32, ELEM_F16, ELEM_BF16, ELEM_I32, ELEM_I16,
                                 ELEM_I8,  ELEM_U32, ELEM_U16,  ELEM_U8};
    const Kernels *kernels = kernels_portable();
    for (size_t i = 0; i < sizeof types / sizeof types[0]; i++) {
        digest_type(kernels, types[i]);
    }
    const Sample in = draw(4, false);
    Sample out = in;
    kernels->multiply(&(Panel){out.reals, in.reals, in.reals + 512, 16, 48, 27, 16, 32, 16, true});
    print_digest("multiply", 0, ELEM_F32, &out);
    for (Elem type = 0; type < ELEM_COUNT; type++) {
        if (kernels->turn_to_f32[type]) {
            kernels->turn_to_f32[type](out.reals, (const uint8_t *)in.words);
            print_digest("turn", (int)type, ELEM_F32, &out);
        }
    }
    for (int fold = 0; fold < FOLD_COUNT; fold++) {
        out = in;
        kernels->fold[fold](out.reals, out.reals, 128, 7);
        print_digest("fold", fold, ELEM_F32, &out);
    }
    return 0;
}
