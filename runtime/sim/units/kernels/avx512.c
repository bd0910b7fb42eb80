#include "runtime/sim/units/kernels/kernels.h"
#include "support/host_cpu.h"

#ifdef __x86_64__
#include <immintrin.h>

#define LANES 16
#define TILE_ROWS 8
#define KERNEL WITH_AVX512
#define VARIANT_NAME "avx512"
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#include "runtime/sim/units/kernels/vectors.h"

INLINE Floats fused(Floats a, Floats b, Floats c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE Floats square_root(Floats x) {
    return _mm512_sqrt_ps(x);
}

INLINE Floats from_f16(Halves x) {
    return _mm512_cvtph_ps((__m256i)x);
}

INLINE Halves to_f16(Floats x) {
    return (Halves)_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
}

INLINE unsigned sign_bits(Ints x) {
    return _mm512_movepi32_mask((__m512i)x);
}

INLINE void stream_vector(float *aligned, Floats x) {
    _mm512_stream_ps(aligned, x);
}

#define HAS_SCALED
INLINE Floats scaled(Floats x, Floats power) {
    return _mm512_scalef_ps(x, power);
}

#include "runtime/sim/units/kernels/body.h"

const Kernels *kernels_avx512(void) {
    return host_has_avx512() ? &kernels : NULL;
}
#else
const Kernels *kernels_avx512(void) {
    return NULL;
}
#endif
