/* Finding how far each kind of input moves each open output. */
#include "lib/kernel/shares.h"

#include <stdlib.h>

#include "lib/kernel/nudge.h"

/* One run of a larger output gives a variance to within a tenth. A smaller one takes all runs. */
#define MANY_ELEMENTS 200

static int probes_for(const inquiry *q)
{
    for (size_t i = 0; i < q->count; i++)
        if (q->outputs[i].is_open && q->outputs[i].given.count < MANY_ELEMENTS)
            return TOLCAL_FEWEST_RUNS;
    return 1;
}

/* Sets moves[i] to the variance by which the request moves open output i, relative to its values.
 */
static tolcal_status measure_moves(inquiry *q, request r, double *moves)
{
    const int probes = probes_for(q);
    memset(moves, 0, q->count * sizeof *moves);
    for (int probe = 1; probe <= probes; probe++) {
        *(r.only ? &r.nudging.run : &r.weights.run) = probe;
        const tolcal_status status = tolcal_ask(q->front, &r);
        if (status)
            return status;
        for (size_t i = 0; i < q->count; i++) {
            const examined_output *const o = &q->outputs[i];
            run_views run;
            if (!o->is_open || !(o->given.values > 0))
                continue;
            if (tolcal_view_answer(q->front, i, &o->outcome.shape, &run))
                return TOLCAL_MISMATCH;
            moves[i] += tolcal_mean_move(&o->evidence.record, &run.exact) /
                        squared(o->given.values) / probes;
        }
    }
    return TOLCAL_OK;
}

static bool is_first_of_its_type(const front_end *f, size_t i)
{
    const tolcal_array *const inputs = f->inputs->arrays;
    for (size_t k = 0; k < i; k++)
        if (inputs[k].dtype == inputs[i].dtype)
            return false;
    return can_be_nudged(inputs[i].dtype);
}

static bool do_types_matter(const inquiry *q)
{
    int types = 0;
    for (size_t i = 0; i < q->front->inputs->count; i++)
        types += is_first_of_its_type(q->front, i);
    for (size_t i = 0; types > 1 && i < q->count; i++)
        if (q->outputs[i].is_open &&
            q->outputs[i].evidence.limit.bits < q->outputs[i].evidence.limit.own_bits)
            return true;
    return false;
}

/* If the narrow inputs matter so little that the output's own type is nearer, that sets the limit.
 */
static void set_input_rounding(examined_output *o, double rounding)
{
    noise_limit *const limit = &o->evidence.limit;
    const double bits = -log2(rounding) / 2;
    if (!(limit->bits < limit->own_bits))
        return;
    limit->input_rounding = rounding;
    if (bits > (limit->bits + limit->own_bits) / 2) {
        limit->dtype = o->outcome.shape.array.dtype;
        limit->bits = smaller(bits, limit->own_bits);
    }
}

/* The runs show the sum of all moves, over the square of one nudge. So each type's rounding counts
 * by its part of that sum, scaled back to what its own nudge was. */
tolcal_status tolcal_weigh_input_types(inquiry *q)
{
    if (!do_types_matter(q))
        return TOLCAL_OK;
    double *const moves = calloc(q->count, 3 * sizeof *moves);
    if (!moves)
        return TOLCAL_NO_MEMORY;
    double *const all_moves = moves + q->count;
    double *const roundings = all_moves + q->count;
    const tolcal_dtype narrowest = tolcal_narrowest_input(&q->front->runs);
    const double usual = larger(q->nudging.size, 2 * unit_roundoff(format_of(narrowest)));
    tolcal_status status = TOLCAL_OK;
    for (size_t k = 0; status == TOLCAL_OK && k < q->front->inputs->count; k++) {
        const tolcal_dtype dtype = q->front->inputs->arrays[k].dtype;
        if (!is_first_of_its_type(q->front, k))
            continue;
        const double own =
            larger(nudge_size_for(&q->nudging, dtype), 2 * unit_roundoff(format_of(dtype)));
        status = measure_moves(
            q, (request){.wants = TOLCAL_WANTS_EXACT, .nudging = q->nudging, .only = dtype}, moves);
        for (size_t i = 0; i < q->count; i++) {
            all_moves[i] += moves[i];
            roundings[i] +=
                moves[i] * squared(usual / own) * exp2(-2 * tolcal_bits_explained_by(dtype));
        }
    }
    for (size_t i = 0; status == TOLCAL_OK && i < q->count; i++) {
        if (all_moves[i] > 0)
            set_input_rounding(&q->outputs[i], roundings[i] / all_moves[i]);
    }
    free(moves);
    return status == TOLCAL_MISMATCH ? TOLCAL_OK : status;
}

/* A rounding of a layer's weights moves its result about as much as one of the result would. Far
 * more comes from a weight that no sound kernel rounds, such as a table of frequencies. */
static double trusted_rounding(const inquiry *q, size_t i, double moves)
{
    const double rounding = moves / ROUNDINGS_IN_A_WEIGHT_NUDGE;
    const double most = q->front->weight_count * RESULT_ROUNDINGS * ROUNDING_VARIANCE *
                        exp2(-2 * q->outputs[i].evidence.limit.bits);
    return rounding <= most ? rounding : 0;
}

tolcal_status tolcal_round_weights(inquiry *q, tolcal_weight_nudging how, double *roundings)
{
    const tolcal_status status =
        measure_moves(q, (request){.wants = TOLCAL_WANTS_EXACT, .weights = how}, roundings);
    for (size_t i = 0; i < q->count; i++)
        roundings[i] = status ? 0 : trusted_rounding(q, i, roundings[i]);
    return status == TOLCAL_MISMATCH ? TOLCAL_OK : status;
}

/* A kernel that works from a hidden copy of the weights gains all of their move as error. One that
 * follows them gains none, and a quarter is half way in size. */
static bool follows_weights(inquiry *q, size_t i, double moves)
{
    const survey *const given = &q->outputs[i].given;
    survey moved;
    if (tolcal_survey_answer(q, i, &moved) || moved.mismatch.count)
        return false;
    const double before = squared(REFERENCE_FACTOR * larger(given->errors, given->rounding));
    const double gained = squared(moved.errors) - squared(given->errors);
    return squared(moved.errors) <= before || gained < moves * squared(given->values) / 4;
}

tolcal_status tolcal_weigh_weights(inquiry *q)
{
    double *const moves = calloc(q->count, sizeof *moves);
    if (!moves)
        return TOLCAL_NO_MEMORY;
    const request r = {.wants = TOLCAL_WANTS_KERNEL | TOLCAL_WANTS_EXACT, .weights = q->weights};
    const tolcal_status status = measure_moves(q, r, moves);
    bool has_moved = false;
    bool follows = status == TOLCAL_OK;
    for (size_t i = 0; follows && i < q->count; i++) {
        has_moved |= moves[i] > 0;
        follows = !(moves[i] > 0) || follows_weights(q, i, moves[i]);
    }
    q->moves_weights = has_moved && follows;
    q->has_hidden_weights = has_moved && !follows;
    for (size_t i = 0; i < q->count; i++) {
        noise_limit *const limit = &q->outputs[i].evidence.limit;
        limit->weight_moves = q->moves_weights ? moves[i] : 0;
        limit->weight_rounding = trusted_rounding(q, i, limit->weight_moves);
    }
    free(moves);
    return status == TOLCAL_MISMATCH ? TOLCAL_OK : status;
}
