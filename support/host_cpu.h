/* Functions that use more instructions than every x86-64 has. */
#ifndef NPUCC_SUPPORT_HOST_CPU_H
#define NPUCC_SUPPORT_HOST_CPU_H

#include <stdbool.h>

#ifdef __x86_64__
#define WITH_AVX512 __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl")))

static inline bool host_has_avx512(void) {
    return __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl");
}
#endif

#endif
