#include "support/text.h"

#include "support/c_locale.h"

#include <string.h>

static void reserve(Text *text, size_t extra) {
    size_t needed = text->length + extra + 1;
    if (needed <= text->capacity) {
        return;
    }
    text->capacity = needed < 64 ? 128 : needed * 2;
    char *grown = arena_alloc(text->arena, 1, text->capacity);
    if (text->length) {
        memcpy(grown, text->bytes, text->length);
    }
    text->bytes = grown;
}

void text_append(Text *text, const void *bytes, size_t length) {
    reserve(text, length);
    if (length) {
        memcpy(text->bytes + text->length, bytes, length);
    }
    text->length += length;
    text->bytes[text->length] = '\0';
}

void text_put(Text *text, const char *string) {
    text_append(text, string, strlen(string));
}

void text_char(Text *text, char c) {
    text_append(text, &c, 1);
}

void text_printf(Text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int length = c_vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (length <= 0) {
        return;
    }
    reserve(text, (size_t)length);
    va_start(args, format);
    c_vsnprintf(text->bytes + text->length, (size_t)length + 1, format, args);
    va_end(args);
    text->length += (size_t)length;
}

void text_quoted(Text *text, const char *string) {
    text_char(text, '"');
    for (const char *p = string; *p; p++) {
        unsigned char c = (unsigned char)*p;
        if (c == '"' || c == '\\') {
            text_printf(text, "\\%c", c);
        } else if (c == '\n' || c == '\t') {
            text_put(text, c == '\n' ? "\\n" : "\\t");
        } else if (c < 0x20 || c == 0x7f) {
            text_printf(text, "\\x%02x", c);
        } else {
            text_char(text, *p);
        }
    }
    text_char(text, '"');
}

const char *text_string(const Text *text) {
    return text->bytes ? text->bytes : "";
}
