/* What each fuzz_NAME.c defines. */
#ifndef NPUCC_TESTS_FUZZ_FUZZ_H
#define NPUCC_TESTS_FUZZ_FUZZ_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
