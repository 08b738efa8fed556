/* tolcal_nudge(): moving each value by a few steps, so that every rounding is drawn afresh.
 *
 * The reach of a nudge is cut into 16 slots, and a value visits another in each run. Drawing them
 * at random would often give a 16-bit value twice, and with it the same rounding errors.
 *
 * Three values in four visit the slots in an order of their own. The others share one, which scales
 * the array as a whole. Without that, a norm or a softmax's denominator would average the nudges
 * out, and be rounded alike in every run. */
#include "lib/kernel/nudge.h"

#include <stdlib.h>

#define SLOTS 16

/* Opposite slots come in pairs, so that the first few runs are balanced too. */
static const unsigned shared_order[SLOTS] = {12, 3, 9, 6, 14, 1, 11, 4, 15, 0, 8, 7, 13, 2, 10, 5};

/* The finaliser of SplitMix64. */
static uint64_t scramble_bits(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* In steps, from -reach to reach. */
static double offset_in_run(double magnitude, int run, double reach)
{
    const uint64_t hash = scramble_bits(double_bits(magnitude));
    uint64_t slot = shared_order[run - 1];
    if (hash >> 62) /* an odd multiplier permutes the slots */
        slot = ((hash | 1) * slot + (hash >> 8)) % SLOTS;
    const double within = (double)(scramble_bits(hash + (uint64_t)run) >> 11) * 0x1p-53;
    const double fraction = ((double)slot + within) / SLOTS;
    if (2 * reach < SLOTS) /* values must repeat, and the given one may as well be among them */
        return floor(fraction * (2 * reach + 1)) - reach;
    const double offset = floor(fraction * 2 * reach) - reach;
    return offset < 0 ? offset : offset + 1;
}

/* A value stays within its binade, so a probability stays under 1, and nothing overflows. */
static double nudged_value(const number_format *f, double x, const tolcal_nudging *how)
{
    const double magnitude = fabs(x);
    double bottom = binade(magnitude);
    if (!(bottom > 0 && magnitude < f->max))
        return x;
    if (magnitude == bottom) {
        if (!how->powers_of_two)
            return x;
        bottom /= 2;
    }
    const double step = step_at(f, bottom);
    const double top = fmin(2 * bottom, f->max);
    const double reach = fmax(floor(how->size * bottom / step), 1);
    const double offset = offset_in_run(magnitude, how->run, reach);
    double moved = magnitude + offset * step;
    if (moved <= bottom || moved >= top) /* wrap around, to beyond the other end of the reach */
        moved -= copysign(2 * reach + 1, offset) * step;
    return moved > bottom && moved < top ? copysign(moved, x) : x;
}

static uint64_t nudged_bits(const number_format *f, uint64_t bits, const tolcal_nudging *how)
{
    uint64_t room = 0;
    store_bits(f, &room, 0, bits);
    const double x = load_number(f, &room, 0);
    if (how->run && isfinite(x))
        store_number(f, &room, 0, nudged_value(f, x, how));
    return load_bits(f, &room, 0);
}

tolcal_status tolcal_nudge(const tolcal_array *array, void *copy, const tolcal_nudging *how)
{
    char message[TOLCAL_MESSAGE_SIZE];
    view v;
    if (!how || how->run < 0 || how->run > SLOTS ||
        !(how->size >= 0 && how->size <= LARGEST_NUDGE) ||
        tolcal_view(array, "the array", &v, message) || (v.count && !copy))
        return TOLCAL_INVALID;
    const number_format *const f = format_of(v.array.dtype);
    tolcal_nudging own = can_be_nudged(v.array.dtype) ? *how : (tolcal_nudging){0};
    if (f->bytes >= 4 && own.wide_size > 0)
        own.size = fmin(own.size, own.wide_size);
    /* A narrow type has few values, so each is nudged once. Without this memory it only takes
     * longer. */
    uint16_t *const known = own.run && f->bytes <= 2 ? calloc(UINT16_MAX + 1, sizeof *known) : NULL;
    for (int64_t first = 0; first < v.count; first += CHUNK) {
        const int count = (int)min_i64(v.count - first, CHUNK);
        int64_t offsets[CHUNK];
        tolcal_read_offsets(&v, first, count, offsets);
        for (int i = 0; i < count; i++) {
            const uint64_t bits = load_bits(f, v.array.data, offsets[i]);
            if (known && !known[bits])
                known[bits] = (uint16_t)nudged_bits(f, bits, &own);
            store_bits(f, copy, offsets[i], known ? known[bits] : nudged_bits(f, bits, &own));
        }
    }
    free(known);
    return TOLCAL_OK;
}
