/* Choosing how far the nudges reach, and which values they move. */
#include "lib/kernel/reach.h"

#include "lib/kernel/nudge.h"

/* A nudge gives each of its 16 slots a value of its own, in the coarsest type that the kernel may
 * round to. */
#define NUDGE_STEPS_LOG2 4
/* The smallest crosses two steps of bf16, so that a kernel that rounds an f32 input to that is
 * found imprecise, and not wrong. The largest is one step of e4m3. */
#define SMALLEST_NUDGE 0x1p-6
#define LARGEST_USUAL_NUDGE 0x1p-3
/* Nudges are made smaller if they move the result by more than this share of its RMS: a mistake
 * would then change too much to be seen to last. */
#define LARGEST_MOVE 0.125 /* MEASURED */
/* So they are if their inputs are refused, as a matrix that is no longer positive definite is. Two
 * retreats lead from the smallest usual nudge to the least that still spans 2^8 steps of f32. */
#define RETREAT 0x1p-5
#define LEAST_RETREATED_NUDGE (SMALLEST_NUDGE * RETREAT * RETREAT)
/* Of the values that are not 0, chance makes an eighth of e4m3's powers of two. This is twice that.
 */
#define MANY_STILL 0.25

double tolcal_needed_nudge(const inquiry *q)
{
    const tolcal_dtype in = tolcal_narrowest_input(&q->front->runs);
    double bits = in ? format_of(in)->precision : HUGE_VAL;
    for (size_t i = 0; i < q->count; i++) {
        const tolcal_dtype out = q->outputs[i].outcome.shape.array.dtype;
        if (is_float(out) && (q->outputs[i].is_open || !tolcal_any_is_open(q)))
            bits = fmin(bits, fmin(q->outputs[i].evidence.limit.bits, format_of(out)->precision));
    }
    return fmax(exp2(NUDGE_STEPS_LOG2 - floor(bits)), LEAST_RETREATED_NUDGE);
}

/* Beside fp8 inputs, an f32 array holds their scales, which nothing rounds to fp8. Neighbouring
 * scales differ by a few percent, so with fp8's nudges a kernel that takes the wrong one would seem
 * noisy. */
tolcal_nudging tolcal_usual_nudging(const inquiry *q)
{
    const tolcal_runs *const runs = &q->front->runs;
    const tolcal_dtype in = tolcal_narrowest_input(runs);
    const bool is_given = runs->precision.dtype || runs->precision.bits > 0;
    return (tolcal_nudging){
        .size = fmin(fmax(tolcal_needed_nudge(q), SMALLEST_NUDGE), LARGEST_USUAL_NUDGE),
        .wide_size = in && format_of(in)->bytes == 1 && !is_given ? SMALLEST_NUDGE : 0};
}

double tolcal_true_nudge(const inquiry *q)
{
    const tolcal_dtype in = tolcal_narrowest_input(&q->front->runs);
    return fmax(q->nudging.size, in ? 2 * unit_roundoff(format_of(in)) : 0);
}

/* The most that the nudged runs have moved an open output, as a share of its RMS. */
static double largest_move(const inquiry *q)
{
    double largest = 0;
    for (size_t i = 0; i < q->count; i++) {
        const error_record *const r = &q->outputs[i].evidence.record;
        double moves = 0;
        double values = 0;
        for (int64_t k = 0; q->outputs[i].is_open && k < r->shape.count; k++) {
            if (isnan(r->sums[k].given))
                continue;
            moves += r->sums[k].moved_squares * squared(unit_of_element(r, k));
            values += squared(r->sums[k].given);
        }
        if (moves > 0)
            largest = fmax(largest, sqrt(moves / r->runs / values));
    }
    return largest;
}

bool tolcal_change_nudges(inquiry *q, tolcal_status status)
{
    tolcal_nudging *const how = &q->nudging;
    const double smaller_size = how->size * RETREAT;
    if (status == TOLCAL_MISMATCH) {
        q->was_refused = true;
        if (smaller_size < LEAST_RETREATED_NUDGE)
            return false;
        how->size = smaller_size;
        return true;
    }
    if (status != TOLCAL_OK || q->made > 1)
        return false;
    const double move = largest_move(q);
    if (move == 0 && !how->powers_of_two) {
        how->powers_of_two = true;
        return true;
    }
    const double needed = tolcal_needed_nudge(q);
    const bool is_worth_it = 4 * needed <= how->size; /* a retreat costs a run */
    if (move > LARGEST_MOVE && how->size <= LARGEST_USUAL_NUDGE && is_worth_it) {
        how->size = fmax(smaller_size, needed);
        return true;
    }
    return false;
}

static bool has_many_powers_of_two(const view *v)
{
    double values[CHUNK];
    if (!v->count || !can_be_nudged(v->array.dtype))
        return false;
    const int count = tolcal_read_sample(v, values);
    int powers = 0;
    int others = 0;
    for (int i = 0; i < count; i++)
        if (values[i] != 0 && isfinite(values[i])) {
            powers += fabs(values[i]) == binade(values[i]);
            others += fabs(values[i]) != binade(values[i]);
        }
    return powers > MANY_STILL * (powers + others);
}

bool tolcal_leaves_many_still(const inquiry *q)
{
    for (size_t i = 0; !q->nudging.powers_of_two && i < q->front->inputs->count; i++) {
        const view input = input_view(q->front->inputs, i);
        if (has_many_powers_of_two(&input))
            return true;
    }
    return false;
}

/* A second look compares how much of the error lasts, and a mistake keeps most of its share until
 * the result moves twice as far as the first look allows. Small integers are mostly powers of two,
 * so those move now too. That may spoil a mask, but this look can only clear a kernel. */
tolcal_nudging tolcal_wide_nudging(const inquiry *q)
{
    tolcal_nudging wide = q->nudging;
    const double move = largest_move(q);
    const double factor = move > 0 ? 2 * LARGEST_MOVE / move : INFINITY;
    if (!q->was_refused)
        wide.size = fmin(fmax(factor, 1) * wide.size, LARGEST_NUDGE);
    wide.powers_of_two |= tolcal_leaves_many_still(q);
    return wide;
}
