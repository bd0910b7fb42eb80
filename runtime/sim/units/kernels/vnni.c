/* Products of i8 with AVX-512 VNNI, which multiplies unsigned bytes by signed ones. So A comes with
 * 128 added to each element, and each sum starts from -128 times its column's total. */
#include "runtime/sim/units/kernels/product.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#define KERNEL __attribute__((target("avx512f,avx512vnni")))
#define INLINE KERNEL static inline __attribute__((always_inline))

enum { TILE_ROWS = 8, QUADS_IN_BLOCK = BLOCK_BYTES / 4 };

/* Sixteen columns of a panel. */
typedef struct QuadColumns {
    __m512i start;
    const float *b;
    int first;
} QuadColumns;

INLINE QuadColumns open_columns(const Panel *p, int first) {
    const float *b = panel_column_of_b(p, first);
    __m512i surplus = _mm512_setzero_si512();
    for (int k = 0; k < p->k; k++) {
        surplus = _mm512_dpbusd_epi32(surplus, _mm512_set1_epi8(INT8_MIN),
                                      _mm512_loadu_si512(b + k * FRACTAL_ROWS));
    }
    return (QuadColumns){_mm512_sub_epi32(_mm512_setzero_si512(), surplus), b, first};
}

INLINE void multiply_tile(const Panel *p, int row, const QuadColumns columns[2], const int height) {
    const float *rows = panel_row_of_a(p, row);
    __m512i sums[TILE_ROWS][2];
#pragma GCC unroll 8
    for (int r = 0; r < height; r++) {
        sums[r][0] = columns[0].start;
        sums[r][1] = columns[1].start;
    }
    for (int k = 0; k < p->k; k++) {
        const float *a = rows + panel_step_of_a(k, QUADS_IN_BLOCK);
        const __m512i left = _mm512_loadu_si512(columns[0].b + k * FRACTAL_ROWS);
        const __m512i right = _mm512_loadu_si512(columns[1].b + k * FRACTAL_ROWS);
#pragma GCC unroll 8
        for (int r = 0; r < height; r++) {
            int32_t quad = 0;
            memcpy(&quad, a + r * QUADS_IN_BLOCK, sizeof quad);
            sums[r][0] = _mm512_dpbusd_epi32(sums[r][0], _mm512_set1_epi32(quad), left);
            sums[r][1] = _mm512_dpbusd_epi32(sums[r][1], _mm512_set1_epi32(quad), right);
        }
    }
    float *const c[2] = {panel_sums(p, row, columns[0].first),
                         panel_sums(p, row, columns[1].first)};
#pragma GCC unroll 8
    for (int r = 0; r < height; r++) {
        _mm512_storeu_si512(c[0] + r * FRACTAL_ROWS, sums[r][0]);
        _mm512_storeu_si512(c[1] + r * FRACTAL_ROWS, sums[r][1]);
    }
}

KERNEL static void multiply_quads(const Panel *panel) {
    for (int column = 0; column < panel->columns; column += 2 * FRACTAL_ROWS) {
        /* A last, single vector is computed twice over. */
        const int second = column + (column + FRACTAL_ROWS < panel->columns ? FRACTAL_ROWS : 0);
        const QuadColumns columns[2] = {open_columns(panel, column), open_columns(panel, second)};
        int row = 0;
        for (; row + TILE_ROWS <= panel->rows; row += TILE_ROWS) {
            multiply_tile(panel, row, columns, TILE_ROWS);
        }
        for (; row < panel->rows; row++) {
            multiply_tile(panel, row, columns, 1);
        }
    }
}

PanelKernel *quad_kernel(void) {
    return __builtin_cpu_supports("avx512vnni") ? multiply_quads : NULL;
}
#else
PanelKernel *quad_kernel(void) {
    return NULL;
}
#endif
