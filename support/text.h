/* A growable string or byte buffer in an arena. */
#ifndef NPUCC_SUPPORT_TEXT_H
#define NPUCC_SUPPORT_TEXT_H

#include "support/arena.h"

/* Start with `Text text = {.arena = arena}`. */
typedef struct Text {
    Arena *arena;
    char *bytes;
    size_t length, capacity;
} Text;

void text_append(Text *text, const void *bytes, size_t length);
void text_put(Text *text, const char *string);
void text_char(Text *text, char c);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
/* In double quotes; `"`, `\` and control bytes become \" \\ \n \t and \xNN. */
void text_quoted(Text *text, const char *string);
/* NUL-terminated and never NULL; valid until the next append. */
const char *text_string(const Text *text);

#endif
