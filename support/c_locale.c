#include "support/c_locale.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

static locale_t enter_c_locale(void) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : (locale_t)0;
}

static void leave_c_locale(locale_t previous) {
    if (previous) {
        freelocale(uselocale(previous));
    }
}

int c_vsnprintf(char *text, size_t size, const char *format, va_list args) {
    locale_t previous = enter_c_locale();
    int length = vsnprintf(text, size, format, args);
    leave_c_locale(previous);
    return length;
}

int c_snprintf(char *text, size_t size, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int length = c_vsnprintf(text, size, format, args);
    va_end(args);
    return length;
}

double read_real(const char *text, const char **end, bool single) {
    locale_t previous = enter_c_locale();
    char *stop = NULL;
    double value = single ? strtof(text, &stop) : strtod(text, &stop);
    leave_c_locale(previous);
    if (end) {
        *end = stop;
    }
    return value;
}
