/* tolcal_nudge(): moving each value by a few steps, so that every rounding is drawn afresh.
 *
 * The reach of a nudge is cut into 16 slots, and a value visits another in each run. Drawing them
 * at random would often give a 16-bit value twice, and with it the same rounding errors.
 *
 * Three values in four visit the slots in an order of their own. The others share one, which scales
 * the array as a whole. Without that, a norm or a softmax's denominator would average the nudges
 * out, and be rounded alike in every run. Weights need none of that, since the inputs have it. */
#include "lib/kernel/nudge.h"

#include <stdlib.h>

#define SLOTS 16

/* Opposite slots come in pairs, so that the first few runs are balanced too. */
static const unsigned shared_order[SLOTS] = {12, 3, 9, 6, 14, 1, 11, 4, 15, 0, 8, 7, 13, 2, 10, 5};

/* From 0 to 1. */
static double fraction_of_bits(uint64_t x)
{
    return (double)(int64_t)(scramble_bits(x) >> 11) * 0x1p-53;
}

/* As floor() for x from 0 to 2^63, but one instruction on any CPU. */
static double whole_part(double x)
{
    return (double)(int64_t)x;
}

/* In steps, from -reach to reach. */
static double offset_in_run(double magnitude, int run, double reach, bool may_share)
{
    const uint64_t hash = scramble_bits(double_bits(magnitude));
    uint64_t slot = shared_order[run - 1];
    if (hash >> 62 || !may_share) /* an odd multiplier permutes the slots */
        slot = ((hash | 1) * slot + (hash >> 8)) % SLOTS;
    const double fraction = ((double)slot + fraction_of_bits(hash + (uint64_t)run)) / SLOTS;
    if (2 * reach < SLOTS) /* values must repeat, and the given one may as well be among them */
        return whole_part(fraction * (2 * reach + 1)) - reach;
    const double offset = whole_part(fraction * 2 * reach) - reach;
    return offset < 0 ? offset : offset + 1;
}

typedef struct {
    const number_format *format;
    const number_format *grid; /* on which values move: the same, or a weight's narrower cast */
    tolcal_nudging how;
    bool is_weight;
} mover;

/* A value stays within its binade, so a probability stays under 1, and nothing overflows. */
static double nudged_value(const mover *m, double x)
{
    const double magnitude = fabs(x);
    double bottom = binade(magnitude);
    if (!(bottom > 0 && magnitude < m->grid->max))
        return x;
    if (magnitude == bottom) {
        if (!m->how.powers_of_two)
            return x;
        bottom /= 2;
    }
    const double step = step_at(m->grid, bottom);
    const double top = smaller(2 * bottom, m->grid->max);
    const double least = m->is_weight ? WEIGHT_STEPS : 1;
    const double reach = larger(whole_part(m->how.size * bottom / step), least);
    const double offset = offset_in_run(magnitude, m->how.run, reach, !m->is_weight);
    double moved = magnitude + offset * step;
    if (moved <= bottom || moved >= top) /* wrap around, to beyond the other end of the reach */
        moved -= copysign(2 * reach + 1, offset) * step;
    return moved > bottom && moved < top ? copysign(moved, x) : x;
}

/* The cast moves as it would by itself. What the cast drops is drawn afresh. */
static double nudged_through_cast(const mover *m, double x)
{
    const double cast = round_to(m->grid, x);
    if (!isfinite(cast) || fabs(cast) == binade(cast))
        return x;
    const double moved = nudged_value(m, cast);
    if (cast == x)
        return moved;
    const double draw = fraction_of_bits(double_bits(fabs(x)) + (uint64_t)m->how.run) - 0.5;
    const double dropped = truncate_to(m->format, fabs(moved) + draw * step_at(m->grid, moved));
    return round_to(m->grid, dropped) == fabs(moved) ? copysign(dropped, x) : moved;
}

static uint64_t nudged_bits(const mover *m, uint64_t bits)
{
    uint64_t room = 0;
    store_bits(m->format, &room, 0, bits);
    const double x = load_number(m->format, &room, 0);
    if (!isfinite(x))
        return bits;
    const double moved = m->grid == m->format ? nudged_value(m, x) : nudged_through_cast(m, x);
    store_number(m->format, &room, 0, moved);
    return load_bits(m->format, &room, 0);
}

static void move_values(const mover *m, const view *v, void *copy)
{
    const number_format *const f = m->format;
    const bool moves = m->how.run && can_be_nudged(v->array.dtype);
    /* A narrow type has few values, so each is nudged once. Without this memory it only takes
     * longer. */
    uint16_t *const known = moves && f->bytes <= 2 ? calloc(UINT16_MAX + 1, sizeof *known) : NULL;
    for (int64_t first = 0; first < v->count; first += CHUNK) {
        const int count = (int)min_i64(v->count - first, CHUNK);
        int64_t offsets[CHUNK];
        tolcal_read_offsets(v, first, count, offsets);
        for (int i = 0; i < count; i++) {
            uint64_t bits = load_bits(f, v->array.data, offsets[i]);
            if (known && !known[bits])
                known[bits] = (uint16_t)nudged_bits(m, bits);
            if (moves)
                bits = known ? known[bits] : nudged_bits(m, bits);
            store_bits(f, copy, offsets[i], bits);
        }
    }
    free(known);
}

static bool start_moving(const tolcal_array *array, const void *copy, view *v, mover *m)
{
    char message[TOLCAL_MESSAGE_SIZE];
    if (m->how.run < 0 || m->how.run > SLOTS ||
        !(m->how.size >= 0 && m->how.size <= LARGEST_NUDGE) ||
        tolcal_view(array, "the array", v, message) || (v->count && !copy))
        return false;
    m->format = m->grid = format_of(v->array.dtype);
    return true;
}

tolcal_status tolcal_nudge(const tolcal_array *array, void *copy, const tolcal_nudging *how)
{
    view v;
    mover m = {.how = how ? *how : (tolcal_nudging){0}};
    if (!how || !start_moving(array, copy, &v, &m))
        return TOLCAL_INVALID;
    m.how.size = nudge_size_for(how, v.array.dtype);
    move_values(&m, &v, copy);
    return TOLCAL_OK;
}

tolcal_status tolcal_nudge_weight(const tolcal_array *array, void *copy,
                                  const tolcal_weight_nudging *how)
{
    if (!how || (how->through && !dtype_name(how->through)))
        return TOLCAL_INVALID;
    view v;
    mover m = {.how = {.run = how->run, .size = how->size}, .is_weight = true};
    if (!start_moving(array, copy, &v, &m))
        return TOLCAL_INVALID;
    if (how->through && is_float(how->through) &&
        format_of(how->through)->precision < m.format->precision)
        m.grid = format_of(how->through);
    move_values(&m, &v, copy);
    return TOLCAL_OK;
}
