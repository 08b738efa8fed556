/* What is kept of a function's errors. */
#include "calibrate/store/binades.h"

#include <inttypes.h>

#include "io/parse.h"

/* Errors keep so many bits. Four decimal digits then name each value, and rounding up commutes with
 * taking the largest: so threads, shards and resumed runs all arrive at the same bytes. */
#define KEPT_BITS 8
#define LARGEST_ERROR 1e100

static double kept_step(double x)
{
    return larger(binade(x), 0x1p-900) * power_of_two(1 - KEPT_BITS);
}

static double rounded_up(double x)
{
    return ceil(x / kept_step(x)) * kept_step(x);
}

void extend(extent *e, uint32_t first, uint32_t last)
{
    if (!e->is_any || first < e->first)
        e->first = first;
    if (!e->is_any || last > e->last)
        e->last = last;
    e->is_any = true;
}

void add_worst(function_tally *t, float ulps, uint32_t at)
{
    if (ulps > t->max_ulps || (ulps == t->max_ulps && at < t->at)) {
        t->max_ulps = ulps;
        t->at = at;
    }
}

void merge_binade(binade_errors *into, const binade_errors *from)
{
    into->ulps = fmax(into->ulps, rounded_up(from->ulps));
    into->absolute = fmax(into->absolute, rounded_up(from->absolute));
    into->flushed = fmax(into->flushed, rounded_up(from->flushed));
    into->ordinary_ulps = fmax(into->ordinary_ulps, rounded_up(from->ordinary_ulps));
    if (from->faults.is_any)
        extend(&into->faults, from->faults.first, from->faults.last);
    if (from->coarse.is_any)
        extend(&into->coarse, from->coarse.first, from->coarse.last);
}

void merge_function_tallies(function_tally *into, const function_tally *from)
{
    for (int i = 0; i < BINADES; i++)
        merge_binade(&into->binades[i], &from->binades[i]);
    add_worst(into, from->max_ulps, from->at);
    into->oddities |= from->oddities;
}

void write_function_tally(FILE *out, const function_tally *t)
{
    fprintf(out, ",worst=%.9g/%" PRIu32 "/%u", (double)t->max_ulps, t->at, t->oddities);
    for (int i = 0; i < BINADES; i++) {
        const binade_errors *const b = &t->binades[i];
        if (b->absolute > 0 || b->flushed > 0)
            fprintf(out, " %d=%.4g/%.4g", i, b->ulps, b->absolute);
        if (b->flushed > 0)
            fprintf(out, "/%.4g", b->flushed);
        if (b->coarse.is_any)
            fprintf(out, " coarse=%" PRIu32 "/%" PRIu32 "/%.4g", b->coarse.first, b->coarse.last,
                    b->ordinary_ulps);
        if (b->faults.is_any)
            fprintf(out, " faults=%" PRIu32 "/%" PRIu32, b->faults.first, b->faults.last);
    }
    fputs(" end", out);
}

#define MOST_NUMBERS 3

/* The numbers after an entry's name. Returns how many there are, or 0 if one is bad. */
static int read_numbers(const char *rest, double numbers[MOST_NUMBERS])
{
    char item[ITEM_SIZE];
    int count = 0;
    for (; next_item(&rest, "/", item); count++)
        if (count == MOST_NUMBERS || !read_real(item, &numbers[count]) ||
            !(numbers[count] >= 0 && numbers[count] <= LARGEST_ERROR))
            return 0;
    return count;
}

static double nearest_kept(double x)
{
    return rint(x / kept_step(x)) * kept_step(x);
}

/* The binade that two arguments' bits lie in, or NULL if they are no extent of one. */
static binade_errors *binade_with(function_tally *t, double first, double last)
{
    if (first > last || last > UINT32_MAX)
        return NULL;
    const int index = binade_of((uint32_t)first);
    return index == binade_of((uint32_t)last) && is_finite_binade(index) ? &t->binades[index]
                                                                         : NULL;
}

static bool read_worst(const double numbers[MOST_NUMBERS], function_tally *t)
{
    if (numbers[0] > 0x1p127 || numbers[1] > UINT32_MAX || numbers[2] > (double)ALL_ODDITIES)
        return false;
    t->max_ulps = (float)numbers[0];
    t->at = (uint32_t)numbers[1];
    t->oddities = (unsigned)numbers[2];
    return true;
}

static bool read_extent(const double numbers[MOST_NUMBERS], bool is_coarse, function_tally *t)
{
    binade_errors *const b = binade_with(t, numbers[0], numbers[1]);
    if (!b)
        return false;
    extend(is_coarse ? &b->coarse : &b->faults, (uint32_t)numbers[0], (uint32_t)numbers[1]);
    if (is_coarse)
        b->ordinary_ulps = nearest_kept(numbers[2]);
    return true;
}

static bool read_errors(const char *name, const double numbers[MOST_NUMBERS], function_tally *t)
{
    double index = 0;
    if (!read_real(name, &index) || !(index >= 0 && index < BINADES) ||
        !is_finite_binade((int)index))
        return false;
    binade_errors *const b = &t->binades[(int)index];
    b->ulps = b->ordinary_ulps = nearest_kept(numbers[0]); /* unless an entry for coarse follows */
    b->absolute = nearest_kept(numbers[1]);
    b->flushed = nearest_kept(numbers[2]);
    return true;
}

static bool read_entry(char *entry, function_tally *t)
{
    double numbers[MOST_NUMBERS] = {0};
    char *const equals = strchr(entry, '=');
    if (!equals)
        return false;
    *equals = '\0';
    const int count = read_numbers(equals + 1, numbers);
    if (!strcmp(entry, "worst"))
        return count == 3 && read_worst(numbers, t);
    if (!strcmp(entry, "coarse"))
        return count == 3 && read_extent(numbers, true, t);
    if (!strcmp(entry, "faults"))
        return count == 2 && read_extent(numbers, false, t);
    return count >= 2 && read_errors(entry, numbers, t);
}

bool read_function_tally(const place *at, const char *cell, function_tally *t)
{
    char entry[ITEM_SIZE];
    *t = (function_tally){0};
    while (next_item(&cell, " ", entry)) {
        if (!strcmp(entry, "end") && !*cell)
            return true;
        if (!read_entry(entry, t))
            return fail_at(at, "the entry for '%s' in binades is not as tolcal wrote it", entry);
    }
    return fail_at(at, "the cell for binades was cut short");
}
