#include "support/diag.h"

/* An unrolled or inlined line draws the same remark many times, close together. */
static bool said_lately(const Diagnostics *diags, SourceLoc loc, const char *message) {
    enum { LOOK_BACK = 32 };
    size_t count = diags->list.count;
    for (size_t i = count > LOOK_BACK ? count - LOOK_BACK : 0; i < count; i++) {
        const Diagnostic *earlier = &diags->list.items[i];
        if (earlier->loc.line == loc.line && earlier->loc.column == loc.column &&
            strcmp(earlier->message, message) == 0) {
            return true;
        }
    }
    return false;
}

void diag_report(Diagnostics *diags, Severity severity, SourceLoc loc, const char *format, ...) {
    if (severity == SEVERITY_REMARK && !diags->keep_remarks) {
        return;
    }
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(diags->arena, format, args);
    va_end(args);
    if (severity == SEVERITY_REMARK && said_lately(diags, loc, message)) {
        return;
    }
    VEC_PUSH(diags->arena, &diags->list, (Diagnostic){severity, diags->source, loc, message});
    diags->error_count += severity == SEVERITY_ERROR;
}
