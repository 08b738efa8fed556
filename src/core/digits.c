/* Noticing that numbers have lost digits. */
#include "core/digits.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/common.h"

/* Last digits that are all 0 by chance once in a million; or in a part, once in a million tables of
 * a hundred parts. */
#define TOO_MANY_ZEROS 6
#define TOO_MANY_IN_A_PART 8

typedef struct {
    int count;   /* significant */
    int leading; /* the first one's power of ten */
} decimal_digits;

static decimal_digits digits_of(double x, int most)
{
    char text[40];
    snprintf(text, sizeof text, "%.*e", most - 1, fabs(x)); /* d.ddde+xx */
    decimal_digits d = {most, (int)strtol(strchr(text, 'e') + 1, NULL, 10)};
    while (d.count > 1 && text[d.count] == '0')
        d.count--;
    return d;
}

int tolcal_significant_digits(double x, int most)
{
    return digits_of(x, most).count;
}

/* Rounding cuts every number at one decimal place, or at one number of digits. So find the furthest
 * that any number goes, and count the digits beyond that which should be there. */
static long count_lost_digits(const double *numbers, long count)
{
    int most_digits = 0;
    int last_place = INT_MAX;
    for (long i = 0; i < count; i++) {
        const decimal_digits d = digits_of(numbers[i], WEIGHT_DIGITS);
        if (numbers[i] != 0 && d.count > most_digits)
            most_digits = d.count;
        if (numbers[i] != 0 && d.leading - d.count < last_place)
            last_place = d.leading - d.count;
    }
    long lost_to_length = 0;
    long lost_to_place = 0;
    for (long i = 0; i < count; i++) {
        if (numbers[i] == 0)
            continue;
        const int own_last_place = digits_of(numbers[i], WEIGHT_DIGITS).leading - WEIGHT_DIGITS;
        lost_to_length += WEIGHT_DIGITS - most_digits;
        if (own_last_place < last_place)
            lost_to_place += last_place - own_last_place;
    }
    return max_i64(lost_to_length, lost_to_place);
}

/* A number counts once, since two curves may be alike. */
static long lost_in_columns(const number_table *t, int first, int width, double *numbers)
{
    long distinct = 0;
    for (long row = 0; row < t->rows; row++)
        memcpy(numbers + row * width, t->numbers + row * t->columns + first,
               (size_t)width * sizeof *numbers);
    qsort(numbers, (size_t)(t->rows * width), sizeof *numbers, compare_doubles);
    for (long i = 0; i < t->rows * width; i++)
        if (i == 0 || numbers[i] != numbers[distinct - 1])
            numbers[distinct++] = numbers[i];
    return count_lost_digits(numbers, distinct);
}

bool tolcal_looks_rounded(const number_table *t, double *scratch)
{
    for (int first = 0; first < t->columns; first++)
        if (lost_in_columns(t, first, 1, scratch) >= TOO_MANY_IN_A_PART ||
            (first % t->group == 0 &&
             lost_in_columns(t, first, t->group, scratch) >= TOO_MANY_IN_A_PART))
            return true;
    return lost_in_columns(t, 0, t->columns, scratch) >= TOO_MANY_ZEROS;
}
