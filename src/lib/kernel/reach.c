/* Choosing how far the nudges reach, and which values they move. */
#include "lib/kernel/reach.h"

#include "lib/kernel/nudge.h"

/* A nudge must cross several steps of the coarsest type that the kernel may round to, here 8 either
 * way, but leave a mistake much as it was. The smallest crosses two steps of bf16, so that a kernel
 * that rounds an f32 input to that is found imprecise, and not wrong. */
#define NUDGE_STEPS_LOG2 4
#define SMALLEST_NUDGE 0x1p-6
#define LARGEST_USUAL_NUDGE 0x1p-3
/* Nudges are made smaller if their inputs are refused, as a matrix that is no longer positive
 * definite is. So they are if they move the result by more than this share of its RMS: a mistake
 * would then change too much to be seen to last. */
#define LARGEST_MOVE 0.125
#define RETREAT 0x1p-5
#define LEAST_RETREATED_NUDGE 0x1p-16
#define MANY_STILL 0.25 /* of the values that are not 0; chance gives e4m3 an eighth */

/* The least that draws the roundings afresh. */
static double needed_nudge(const inquiry *q)
{
    const tolcal_dtype in = tolcal_narrowest_input(&q->runs);
    double bits = in ? format_of(in)->precision : HUGE_VAL;
    for (size_t i = 0; i < q->runs.output_count; i++) {
        const examined_output *const o = &q->outputs[i];
        if (o->is_open)
            bits = fmin(bits, fmin(o->standard.bits, o->record.format->precision));
    }
    return fmax(exp2(NUDGE_STEPS_LOG2 - floor(bits)), LEAST_RETREATED_NUDGE);
}

double tolcal_usual_nudge(const inquiry *q)
{
    return fmin(fmax(needed_nudge(q), SMALLEST_NUDGE), LARGEST_USUAL_NUDGE);
}

/* Beside fp8 inputs, an f32 array holds their scales, which nothing rounds to fp8. Neighbouring
 * scales differ by a few percent, so with fp8's nudges a kernel that takes the wrong one would seem
 * noisy. */
double tolcal_wide_nudge(const inquiry *q)
{
    const tolcal_dtype in = tolcal_narrowest_input(&q->runs);
    const bool is_given = q->runs.precision.dtype || q->runs.precision.bits > 0;
    return in && format_of(in)->bytes == 1 && !is_given ? SMALLEST_NUDGE : 0;
}

/* The most that the first nudged run has moved an output, as a share of its RMS. */
static double largest_move(const inquiry *q)
{
    double largest = 0;
    for (size_t i = 0; i < q->runs.output_count; i++) {
        const error_record *const r = &q->outputs[i].record;
        double moves = 0;
        double values = 0;
        for (int64_t k = 0; q->outputs[i].is_open && k < r->shape.count; k++) {
            moves += r->sums[k].moved_squares;
            values += isnan(r->sums[k].given) ? 0 : pow(r->sums[k].given, 2);
        }
        if (moves > 0)
            largest = fmax(largest, sqrt(moves / values));
    }
    return largest;
}

bool tolcal_change_nudges(inquiry *q, tolcal_status status)
{
    tolcal_nudging *const how = &q->nudging;
    const double smaller_size = how->size * RETREAT;
    if (q->runs.nudge > 0)
        return false;
    if (status == TOLCAL_MISMATCH && smaller_size >= LEAST_RETREATED_NUDGE) {
        how->size = smaller_size;
        q->was_refused = true;
        return true;
    }
    if (status != TOLCAL_OK || q->made > 1)
        return false;
    const double move = largest_move(q);
    if (move == 0 && !how->powers_of_two) {
        how->powers_of_two = true;
        return true;
    }
    if (move > LARGEST_MOVE && 4 * needed_nudge(q) <= how->size) {
        how->size = fmax(smaller_size, needed_nudge(q));
        return true;
    }
    return false;
}

static bool has_many_powers_of_two(const tolcal_array *input)
{
    char message[TOLCAL_MESSAGE_SIZE];
    double values[CHUNK];
    view v;
    if (tolcal_view(input, "an input", &v, message) || !v.count || !can_be_nudged(v.array.dtype))
        return false;
    const int count = tolcal_read_sample(&v, values);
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
    if (q->runs.nudge > 0 || q->nudging.powers_of_two)
        return false;
    for (size_t i = 0; i < q->runs.input_count; i++)
        if (has_many_powers_of_two(&q->runs.inputs[i]))
            return true;
    return false;
}
