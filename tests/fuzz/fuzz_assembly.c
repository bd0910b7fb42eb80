/* Assembles any text; what is accepted must round-trip and be safe to run. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/program_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    Diagnostics diags = {.arena = &arena};
    Source source = {"fuzz.npuasm", size ? arena_substring(&arena, (const char *)data, size) : ""};
    const Program *program = program_assemble(&arena, source, &diags);
    insist(!program == (diags.error_count > 0), "the assembler and its diagnostics disagree");
    if (program) {
        check_program(&arena, program);
    }
    arena_release(&arena);
    return 0;
}
