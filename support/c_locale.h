/* Numbers to and from text with a decimal point, whatever locale the embedding program has set. */
#ifndef NPUCC_SUPPORT_C_LOCALE_H
#define NPUCC_SUPPORT_C_LOCALE_H

#include "support/arena.h"

#include <stdarg.h>
#include <stdbool.h>

int c_vsnprintf(char *text, size_t size, const char *format, va_list args) PRINTF_LIKE(3, 0);
int c_snprintf(char *text, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);
/* As strtof if `single`, or else as strtod. `end` may be NULL. */
double read_real(const char *text, const char **end, bool single);

#endif
