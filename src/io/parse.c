/* Words and numbers as people type them. */
#include "io/parse.h"

#include <errno.h>
#include <inttypes.h>

#define LONGEST_NUMBER 400

bool parse_word(const place *at, const word_set *set, const char *text, int *value)
{
    char valid[512];
    const int found = tolcal_word_find(set, text);
    if (found < 0)
        return fail_at(at, "unknown %s '%.40s'; choose from %s", set->what, text,
                       tolcal_word_list(set, ", ", valid, sizeof valid));
    *value = found;
    return true;
}

bool parse_op(const place *at, const char *text, tolcal_op *op, const char **own_op)
{
    int value = TOLCAL_OWN_OP;
    *own_op = tolcal_is_own_name(text) ? interned(text) : NULL;
    if (!*own_op && !parse_word(at, &tolcal_ops, text, &value))
        return false;
    *op = (tolcal_op)value;
    return true;
}

bool read_real(const char *text, double *value)
{
    char plain[LONGEST_NUMBER];
    const char *const unicode_minus = "\xe2\x88\x92";
    const bool minus = !strncmp(text, unicode_minus, 3);
    const size_t length = strlen(text) - (minus ? 2 : 0);
    if (length == 0 || length >= sizeof plain)
        return false;
    memcpy(plain, text + (minus ? 2 : 0), length + 1);
    if (minus)
        plain[0] = '-';
    char *const comma = strchr(plain, ',');
    if (comma)
        *comma = '.';
    char *end = NULL;
    errno = 0;
    *value = strtod(plain, &end); /* the tools never call setlocale() */
    return end != plain && !*end && !(errno == ERANGE && isinf(*value));
}

/* The groups of three digits after the first, or 0 if the text is not of that form. */
static int thousands_groups(const char *text, char mark)
{
    text += *text == '-' || *text == '+';
    const size_t leading = strspn(text, DIGITS);
    int groups = 0;
    if (leading < 1 || leading > 3 || *text == '0')
        return 0;
    for (text += leading; *text == mark && strspn(text + 1, DIGITS) == 3; text += 4)
        groups++;
    return *text ? 0 : groups;
}

bool looks_grouped(const char *text, char mark)
{
    return thousands_groups(text, mark) == 1;
}

bool parse_real(const place *at, const char *what, const char *text, double *value)
{
    if (!read_real(text, value) || !isfinite(*value))
        return fail_at(at, "%s is '%.40s', which is not a finite number", what, text);
    return true;
}

/* Digits, perhaps in several groups of three. Too large a number gives -1. */
static bool read_digits(const char *text, int64_t *value)
{
    const bool grouped = thousands_groups(text, ',') > 1 || thousands_groups(text, '.') > 1;
    if (!*text || *text == '-' || (!grouped && text[strspn(text, DIGITS)]))
        return false;
    for (*value = 0; *text && *value >= 0; text++)
        if (strchr(DIGITS, *text))
            *value = *value > (INT64_MAX - (*text - '0')) / 10 ? -1 : *value * 10 + (*text - '0');
    return true;
}

static bool read_count(const char *text, int64_t *value)
{
    double real = 0;
    if (read_digits(text, value))
        return true;
    if (!strncmp(text, "2^", 2) && read_digits(text + 2, value)) {
        *value = *value >= 0 && *value < 63 ? INT64_C(1) << *value : -1;
        return true;
    }
    if (!read_real(text, &real) || real != floor(real))
        return false;
    *value = fabs(real) < 0x1p63 ? (int64_t)real : -1;
    return true;
}

bool parse_count(const place *at, const char *what, const char *text, int64_t lowest,
                 int64_t highest, int64_t *value)
{
    if (looks_grouped(text, ',') || looks_grouped(text, '.'))
        return fail_at(at, "%s is '%s', which may be thousands or a fraction; write digits only",
                       what, text);
    if (!read_count(text, value))
        return fail_at(at, "%s is '%.40s', which is not a whole number", what, text);
    if (*value < lowest || *value > highest)
        return fail_at(at, "%s is %.40s; it must be from %" PRId64 " to %" PRId64, what, text,
                       lowest, highest);
    return true;
}

bool next_item(const char **list, const char *separators, char item[ITEM_SIZE])
{
    *list += strspn(*list, separators);
    const size_t length = strcspn(*list, separators);
    if (length < ITEM_SIZE)
        snprintf(item, ITEM_SIZE, "%.*s", (int)length, *list);
    else
        snprintf(item, ITEM_SIZE, "%.20s...", *list);
    *list += length;
    return length > 0;
}
