/* What goes to standard error: diagnostics and progress. */
#include "driver/cli/cli.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BAR_WIDTH = 24, RED = 31, MAGENTA = 35 };

static const double quiet_seconds = 0.5;
static const double redraw_seconds = 0.1;

/* Guarded by the lock on stderr. */
static struct {
    double next_draw;
    bool visible;
} progress;

static bool is_terminal(void) {
    const char *term = getenv("TERM");
    return isatty(STDERR_FILENO) && !(term && strcmp(term, "dumb") == 0);
}

npucc_style default_style(void) {
    const char *no_colour = getenv("NO_COLOR");
    return is_terminal() && !(no_colour && *no_colour) ? NPUCC_COLOUR : NPUCC_PLAIN;
}

void progress_show(const char *label, double fraction) {
    double now = seconds_now();
    flockfile(stderr);
    if (progress.next_draw == 0) {
        progress.next_draw = now + quiet_seconds;
    } else if (now >= progress.next_draw) {
        progress.next_draw = now + redraw_seconds;
        progress.visible = is_terminal();
        fraction = fraction > 0 ? fraction < 1 ? fraction : 1 : 0;
        if (progress.visible) {
            fprintf(stderr, "\r\033[K[%-*.*s] %3.0f%% %s", BAR_WIDTH, (int)(fraction * BAR_WIDTH),
                    "########################", 100 * fraction, label);
        }
    }
    funlockfile(stderr);
}

void progress_clear(void) {
    flockfile(stderr);
    if (progress.visible) {
        fputs("\r\033[K", stderr);
        progress.visible = false;
    }
    funlockfile(stderr);
}

static void print_json(const char *severity, const char *message) {
    json_t *text = json_string(message);
    json_t *object =
        json_pack("{ss sn si si si so}", "severity", severity, "file", "line", 0, "column", 0,
                  "length", 0, "message", text ? text : json_string("bad usage"));
    json_dumpf(object, stderr, 0);
    fputc('\n', stderr);
    json_decref(object);
}

npucc_status complain(const Command *command, npucc_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(command->arena, format, args);
    va_end(args);
    const char *severity = status ? "error" : "warning";
    progress_clear();
    if (command->style == NPUCC_JSON_LINES) {
        print_json(severity, message);
    } else if (command->style == NPUCC_COLOUR) {
        fprintf(stderr, "\033[1mnpucc: \033[%dm%s:\033[0m\033[1m %s\033[0m\n",
                status ? RED : MAGENTA, severity, message);
    } else {
        fprintf(stderr, "npucc: %s: %s\n", severity, message);
    }
    return status;
}

npucc_status shown(const Command *command, npucc_context *context, npucc_status status) {
    progress_clear();
    fflush(stdout);
    fputs(npucc_diagnostics_text(context, command->style), stderr);
    return status;
}
