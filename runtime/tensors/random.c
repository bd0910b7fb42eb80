/* A counter-based generator (SplitMix64) feeds the Box-Muller transform. The logarithm, sine and
 * cosine are short series, so that the loop vectorises and no maths library changes the values. */
#include "runtime/tensors/random.h"

#include "runtime/tensors/tensor.h"
#include "runtime/threads.h"
#include "support/host_cpu.h"
#include "support/numeric.h"

#include <math.h>

enum { PAIRS = 256, BLOCK = 2 * PAIRS, BLOCKS_PER_THREAD = 128 };

/* These are compiled into each variant of fill_floats. */
#define INLINE static inline __attribute__((always_inline))

static const uint64_t golden_gamma = 0x9e3779b97f4a7c15U;

INLINE uint64_t mix(uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

INLINE void draw_words(uint64_t key, int64_t block, uint32_t words[BLOCK]) {
#pragma omp simd
    for (int i = 0; i < PAIRS; i++) {
        uint64_t bits = mix(key + (uint64_t)(block * PAIRS + i) * golden_gamma);
        words[i] = (uint32_t)bits;
        words[PAIRS + i] = (uint32_t)(bits >> 32);
    }
}

/* For 0 < x <= 1: splits off a power of two, leaving a mantissa within sqrt(2) of 1. */
INLINE float negative_log(float x) {
    const uint32_t sqrt_half = 0x3f3504f3U;
    uint32_t shifted = float_bits(x) + (0x3f800000U - sqrt_half);
    float halvings = (float)(127 - (int32_t)(shifted >> 23));
    float mantissa = float_from_bits((shifted & 0x7fffffU) + sqrt_half);
    float s = (1 - mantissa) / (1 + mantissa);
    float s2 = s * s;
    return halvings * 0.69314718F + s * (2 + s2 * (2.0F / 3 + s2 * (2.0F / 5 + s2 * (2.0F / 7))));
}

INLINE void to_normals(const uint32_t words[BLOCK], float normals[BLOCK]) {
#pragma omp simd
    for (int i = 0; i < PAIRS; i++) {
        float uniform = ((float)(int32_t)(words[i] >> 1) + 0.5F) * 0x1p-31F;
        float radius = sqrtf(2 * negative_log(uniform));
        /* The angle covers half a turn; one more bit picks the half. */
        uint32_t word = words[PAIRS + i];
        float a = (float)(int32_t)word * (0x1p-32F * 3.14159265F);
        float a2 = a * a;
        float sine = a * (1 - a2 * (1.0F / 6 - a2 * (1.0F / 120 - a2 * (1.0F / 5040))));
        float cosine = 1 - a2 * (0.5F - a2 * (1.0F / 24 - a2 * (1.0F / 720 - a2 * (1.0F / 40320))));
        normals[i] = radius * sine;
        normals[PAIRS + i] = float_from_bits(float_bits(radius * cosine) ^ (word << 31));
    }
}

/* f16_from_float without its branches, for values known to be far below the largest f16. */
INLINE uint16_t small_float_to_f16(float value) {
    uint32_t bits = float_bits(value);
    uint32_t rest = bits & 0x7fffffffU;
    uint32_t subnormal = float_bits(float_from_bits(rest) + 0.5F) - 0x3f000000U;
    uint32_t normal = (rest - (112U << 23) + 0xfffU + ((rest >> 13) & 1U)) >> 13;
    return (uint16_t)(((bits >> 16) & 0x8000U) | (rest < 0x38800000U ? subnormal : normal));
}

INLINE void store_normals(Elem elem, const float normals[BLOCK], void *data, int count) {
    uint16_t *halves = data;
    if (elem == ELEM_F32) {
        memcpy(data, normals, (size_t)count * sizeof(float));
    } else if (elem == ELEM_F16) {
#pragma omp simd
        for (int i = 0; i < count; i++) {
            halves[i] = small_float_to_f16(normals[i]);
        }
    } else if (elem == ELEM_BF16) {
#pragma omp simd
        for (int i = 0; i < count; i++) {
            halves[i] = bf16_from_float(normals[i]);
        }
    } else {
        /* Those above are only quicker ways to do this. */
        for (int i = 0; i < count; i++) {
            elem_write(elem, data, i, normals[i]);
        }
    }
}

/* A thread's run of blocks. */
typedef struct RandomShare {
    Distribution distribution;
    Elem elem;
    char *data;
    int64_t count, first_block, end_block;
    uint64_t key;
} RandomShare;

static void store_integer(Elem elem, void *data, int64_t index, int64_t value) {
    if (elem_is_float(elem)) {
        write_rounded(elem, data, index, (double)value);
    } else {
        elem_write_int(elem, data, index, value);
    }
}

INLINE void fill_floats(const RandomShare *share, int64_t block, void *data, int count) {
    uint32_t words[BLOCK];
    float normals[BLOCK];
    draw_words(share->key, block, words);
    to_normals(words, normals);
    store_normals(share->elem, normals, data, count);
}

#ifdef __x86_64__
/* Nothing is contracted in this file, so wider vectors give the same bits. */
WITH_AVX512 static void fill_floats_avx512(const RandomShare *share, int64_t block, void *data,
                                           int count) {
    fill_floats(share, block, data, count);
}
#endif

static void fill_default(const RandomShare *share, int64_t block, void *data, int count) {
    if (elem_is_float(share->elem)) {
#ifdef __x86_64__
        if (host_has_avx512()) {
            fill_floats_avx512(share, block, data, count);
            return;
        }
#endif
        fill_floats(share, block, data, count);
        return;
    }
    uint32_t words[BLOCK];
    draw_words(share->key, block, words);
    const int64_t lowest = int_max(elem_lowest(share->elem), -8);
    const int shift = elem_is_int(share->elem) ? 28 : 31;
    for (int i = 0; i < count; i++) {
        elem_write_int(share->elem, data, i, lowest + (words[i] >> shift));
    }
}

static void fill_normal(const RandomShare *share, int64_t block, void *data, int count) {
    uint32_t words[BLOCK];
    float normals[BLOCK];
    draw_words(share->key, block, words);
    to_normals(words, normals);
    const double mean = (double)share->distribution.a;
    const double deviation = (double)share->distribution.b;
    for (int i = 0; i < count; i++) {
        write_rounded(share->elem, data, i, mean + deviation * normals[i]);
    }
}

static uint64_t bits_at(const RandomShare *share, int64_t index) {
    return mix(share->key + (uint64_t)index * golden_gamma);
}

static void fill_randint(const RandomShare *share, int64_t block, void *data, int count) {
    const int64_t lowest = (int64_t)share->distribution.a;
    const uint64_t span = (uint64_t)(int64_t)(share->distribution.b - 1) - (uint64_t)lowest;
    const uint64_t mask = span ? UINT64_MAX >> __builtin_clzll(span) : 0;
    for (int i = 0; i < count; i++) {
        uint64_t bits = bits_at(share, block * BLOCK + i);
        while ((bits & mask) > span) {
            bits = mix(bits + golden_gamma);
        }
        store_integer(share->elem, data, i, wrapping_add(lowest, (int64_t)(bits & mask)));
    }
}

/* A value that rounding takes out of the range is drawn again, unless the type has none inside. */
static void fill_uniform(const RandomShare *share, int64_t block, void *data, int count) {
    enum { ATTEMPTS = 32 };
    const double low = (double)share->distribution.a;
    const double high = (double)share->distribution.b;
    for (int i = 0; i < count; i++) {
        uint64_t bits = bits_at(share, block * BLOCK + i);
        bool inside = false;
        for (int attempt = 0; !inside && attempt < ATTEMPTS; attempt++) {
            write_rounded(share->elem, data, i,
                          low + (high - low) * ((double)(bits >> 11) * 0x1p-53));
            const double value = elem_read(share->elem, data, i);
            inside = value >= low && value < high;
            bits = mix(bits + golden_gamma);
        }
    }
}

/* A Feistel network shuffles the numbers of 2 * `half` bits, and needs no memory however many they
 * are. Applying it until the result is below n shuffles those below n. */
static void fill_permutation(const RandomShare *share, int64_t block, void *data, int count) {
    enum { ROUNDS = 8 };
    const uint64_t n = (uint64_t)share->distribution.a;
    const int half = (65 - __builtin_clzll(n | 15)) / 2;
    const uint64_t mask = ((uint64_t)1 << half) - 1;
    for (int i = 0; i < count; i++) {
        uint64_t value = (uint64_t)(block * BLOCK + i);
        do {
            for (int64_t round = 0; round < ROUNDS; round++) {
                const uint64_t right = value & mask;
                const uint64_t noise = bits_at(share, (int64_t)right * ROUNDS + round);
                value = right << half | (((value >> half) + noise) & mask);
            }
        } while (value >= n);
        store_integer(share->elem, data, i, (int64_t)value);
    }
}

static void *fill_share(void *argument) {
    const RandomShare *share = argument;
    for (int64_t block = share->first_block; block < share->end_block; block++) {
        void *data = share->data + block * BLOCK * elem_bytes(share->elem);
        const int count = (int)int_min(BLOCK, share->count - block * BLOCK);
        switch (share->distribution.kind) {
        case DRAW_DEFAULT: fill_default(share, block, data, count); break;
        case DRAW_RANDINT: fill_randint(share, block, data, count); break;
        case DRAW_PERMUTATION: fill_permutation(share, block, data, count); break;
        case DRAW_UNIFORM: fill_uniform(share, block, data, count); break;
        case DRAW_NORMAL: fill_normal(share, block, data, count); break;
        }
    }
    return NULL;
}

void random_draw(Distribution distribution, Elem elem, void *data, int64_t count, uint64_t seed,
                 uint64_t stream) {
    uint64_t key = mix(mix(seed + golden_gamma) + stream);
    int64_t blocks = ceil_div(count, BLOCK);
    int64_t threads = int_max(1, int_min(available_threads(), blocks / BLOCKS_PER_THREAD));
    RandomShare shares[MAX_THREADS];
    for (int64_t i = 0; i < threads; i++) {
        shares[i] = (RandomShare){.distribution = distribution,
                                  .elem = elem,
                                  .data = data,
                                  .count = count,
                                  .first_block = blocks * i / threads,
                                  .end_block = blocks * (i + 1) / threads,
                                  .key = key};
    }
    run_side_by_side(fill_share, shares, sizeof shares[0], (int)threads);
}

void random_fill(Elem elem, void *data, int64_t count, uint64_t seed, uint64_t stream) {
    random_draw((Distribution){.kind = DRAW_DEFAULT}, elem, data, count, seed, stream);
}
