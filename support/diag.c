#include "support/diag.h"

void diag_report(Diagnostics *diags, Severity severity, SourceLoc loc, const char *format, ...) {
    if (severity == SEVERITY_REMARK && !diags->keep_remarks) {
        return;
    }
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(diags->arena, format, args);
    va_end(args);
    VEC_PUSH(diags->arena, &diags->list, (Diagnostic){severity, diags->source, loc, message});
    diags->error_count += severity == SEVERITY_ERROR;
}
