/* A correct kernel has a bias wherever it rounds a value that the nudges leave as it was. These
 * looks allow for that in turn, the cheapest first:
 *
 *   1. The kernel has the very bias of a traced reference, which states how it is meant to round.
 *   2. The caller has stated an approximation.
 *   3. The kernel rounds weights that cannot be nudged, such as folded ones.
 *   4. It rounds the reference's constants.
 *   5. Wider nudges draw the rounding afresh. A mistake keeps its share of the error under them.
 *   6. The reference has such a bias too, once its steps are rounded: it is the control. */
#include "lib/kernel/appeal.h"

#include <stdlib.h>

#include "lib/kernel/control.h"
#include "lib/kernel/nudged.h"
#include "lib/kernel/reach.h"
#include "lib/kernel/shares.h"

/* Under wide nudges, a bias that is a rounding keeps at most this much of its share; see
 * kept_share(). */
#define KEPT_SHARE 0.5 /* MEASURED */
/* No control excuses the variance of more roundings than this. One that has more itself is far from
 * the truth, and excuses nothing. */
#define MOST_STUCK_ROUNDINGS 16.0 /* MEASURED */
/* A bias is the mean product of two runs. Three runs give three such products. */
#define CONTROL_RUNS 3

typedef struct {
    inquiry *q;
    outcome *before;          /* each output's, from its narrow nudges */
    control_errors *controls; /* room for each output's */
    double *roundings;        /* likewise */
    double kept;              /* the most of its share that a rounding keeps in the second look */
} appeal;

static double most_stuck(const examined_output *o)
{
    const double amplified = larger((1 + o->outcome.sensitivity) / 2, 1);
    return MOST_STUCK_ROUNDINGS * ROUNDING_VARIANCE * exp2(-2 * o->evidence.limit.bits) * amplified;
}

static bool has_measured_failure(const examined_output *o)
{
    const verdict_reason reason = o->outcome.reason;
    return o->outcome.is_measured &&
           (reason == REASON_TOO_NOISY || reason == REASON_BIAS || reason == REASON_GIVEN_RUN ||
            reason == REASON_STRAY ||
            (reason == REASON_POOR_REFERENCE && !o->outcome.mismatch_count));
}

/* Noise that is just over its limit may be so only with a bias that is too small to prove. */
static bool is_biased(const examined_output *o)
{
    const outcome *const found = &o->outcome;
    const bool needs_its_bias =
        found->reason == REASON_TOO_NOISY && found->finding.allowed > 0 &&
        found->bias_share > 1 - squared(found->finding.allowed / found->finding.size);
    return has_measured_failure(o) && (found->reason == REASON_BIAS || needs_its_bias);
}

/* A large error in one place may be small in the RMS of the whole array. */
static bool may_be_a_rounding(const examined_output *o)
{
    const outcome *const found = &o->outcome;
    const double whole = hypot(found->bias, found->noise);
    const double allowed = whole * exp2(found->bits - found->least_bits);
    const double most = hypot(allowed, sqrt(most_stuck(o)));
    const bool is_small_there =
        found->finding.size <= LINE_FACTOR * most * larger(found->finding.values, found->values);
    return is_biased(o) && whole <= most && (is_small_there || found->headroom * LINE_FACTOR >= 1);
}

/* Opens the outputs that pass the test, and returns whether there are any. */
static bool open_where(inquiry *q, bool (*test)(const examined_output *o))
{
    for (size_t i = 0; i < q->count; i++)
        q->outputs[i].is_open = test(&q->outputs[i]);
    return tolcal_any_is_open(q);
}

/* `shift` counts in the record's units. */
static tolcal_status look_beside(inquiry *q, examined_output *o, const float *shift, outcome *found)
{
    tolcal_shift_errors(&o->evidence.record, shift, 1);
    const tolcal_status status = tolcal_look_again(q, o, found);
    tolcal_shift_errors(&o->evidence.record, shift, -1);
    return status;
}

tolcal_status tolcal_look_beside_plain(inquiry *q, examined_output *o, outcome *found)
{
    const error_record *const r = &o->evidence.record;
    float *const shift = calloc((size_t)r->shape.count, sizeof *shift);
    if (!shift)
        return TOLCAL_NO_MEMORY;
    for (int64_t i = 0; i < r->shape.count; i++)
        shift[i] = r->sums[i].plain / (float)r->runs;
    o->evidence.allowances.is_shifted = true;
    const tolcal_status status = look_beside(q, o, shift, found);
    o->evidence.allowances.is_shifted = false;
    free(shift);
    if (is_passing(found->verdict) && o->given.excess > USELESS_ERROR) {
        *found = o->outcome;
        tolcal_fail_for(found, REASON_POOR_REFERENCE);
    }
    return status;
}

static tolcal_status allow_what_is_stated(inquiry *q, examined_output *o)
{
    tolcal_status status = TOLCAL_OK;
    if (is_biased(o) && o->evidence.first != FIRST_CHECK_NONE && o->outcome.is_reference_poor) {
        outcome found = {0};
        status = tolcal_look_beside_plain(q, o, &found);
        if (status == TOLCAL_OK &&
            (is_passing(found.verdict) || found.reason == REASON_POOR_REFERENCE))
            o->outcome = found;
    }
    if (status || !has_measured_failure(o) || !(q->front->runs.approximation > 0))
        return status;
    o->evidence.allowances.approximation = q->front->runs.approximation;
    return tolcal_look_again(q, o, &o->outcome);
}

/* One rounding is never a larger gain than the unit roundoff. */
static void excuse_stuck(examined_output *o, double variance)
{
    bias_allowances *const allowances = &o->evidence.allowances;
    allowances->stuck += variance;
    allowances->stuck_trend = smaller(allowances->stuck, exp2(-2 * o->evidence.limit.bits));
}

static bool may_be_rounded_weights(const examined_output *o)
{
    return is_biased(o) && o->outcome.bias < USELESS_ERROR;
}

/* The type that the open outputs' kernel may round to, or 0 if that is no float. */
static tolcal_dtype narrow_type(const inquiry *q)
{
    const noise_limit *narrowest = NULL;
    for (size_t i = 0; i < q->count; i++)
        if (q->outputs[i].is_open &&
            (!narrowest || q->outputs[i].evidence.limit.bits < narrowest->bits))
            narrowest = &q->outputs[i].evidence.limit;
    return narrowest && narrowest->dtype && is_float(narrowest->dtype) ? narrowest->dtype : 0;
}

static tolcal_status allow_rounded_weights(appeal *a, bool unshared)
{
    inquiry *const q = a->q;
    if (!open_where(q, may_be_rounded_weights) || !narrow_type(q))
        return TOLCAL_OK;
    const tolcal_weight_nudging how = {.unshared = unshared, .through = narrow_type(q)};
    tolcal_status status = tolcal_round_weights(q, how, a->roundings);
    for (size_t i = 0; status == TOLCAL_OK && i < q->count; i++)
        if (a->roundings[i] > 0) {
            excuse_stuck(&q->outputs[i], squared(REFERENCE_FACTOR) * a->roundings[i]);
            status = tolcal_look_again(q, &q->outputs[i], &q->outputs[i].outcome);
        }
    return status;
}

static tolcal_status look_beside_constants(inquiry *q, size_t i)
{
    examined_output *const o = &q->outputs[i];
    const error_record *const r = &o->evidence.record;
    run_views run;
    if (tolcal_view_answer(q->front, i, &r->shape, &run) || !run.plain.array.data)
        return TOLCAL_OK;
    const double moves = tolcal_mean_move(r, &run.plain);
    if (!(moves > squared(o->outcome.bias * o->outcome.values / REFERENCE_FACTOR)))
        return TOLCAL_OK;
    float *const shift = calloc((size_t)r->shape.count, sizeof *shift);
    if (!shift)
        return TOLCAL_NO_MEMORY;
    for (int64_t k = 0; k < r->shape.count; k++) {
        const double units = (element_at(&run.plain, k) - r->sums[k].given) / unit_of_element(r, k);
        shift[k] = fabs(units) < 1 / ZERO_TRUTH ? (float)units : 0;
    }
    outcome found = {0};
    const tolcal_status status = look_beside(q, o, shift, &found);
    if (status == TOLCAL_OK && is_passing(found.verdict))
        o->outcome = found;
    free(shift);
    return status;
}

static tolcal_status allow_rounded_constants(inquiry *q)
{
    if (!open_where(q, may_be_a_rounding) || !narrow_type(q))
        return TOLCAL_OK;
    const request r = {.wants = TOLCAL_WANTS_EXACT | TOLCAL_WANTS_PLAIN,
                       .rounded_to = narrow_type(q),
                       .control = TOLCAL_ROUNDED_CONSTANTS};
    tolcal_status status = tolcal_ask(q->front, &r);
    for (size_t i = 0; status == TOLCAL_OK && i < q->count; i++)
        if (q->outputs[i].is_open)
            status = look_beside_constants(q, i);
    return status == TOLCAL_MISMATCH ? TOLCAL_OK : status;
}

/* ---- The second look, and the control ---- */

static bool is_narrow(const examined_output *o)
{
    return o->evidence.limit.bits <= format_of(TOLCAL_TF32)->precision;
}

static bool deserves_a_second_look(const examined_output *o)
{
    return may_be_a_rounding(o) && (is_narrow(o) || !o->evidence.record.has_moved);
}

/* The share of a rounding's error that lasts falls about as the nudges grow, and a mistake's hardly
 * falls. If they can only be doubled, the threshold is the geometric mean of the two. */
static double kept_share(double narrow, double wide)
{
    return wide >= 2 * narrow ? larger(KEPT_SHARE, sqrt(narrow / wide)) : KEPT_SHARE;
}

/* A wide type gets a second look only to move what the first left still. Its constants keep their
 * share of the error however far the nudges reach, so there a pass is enough. */
static bool is_cleared(const appeal *a, size_t i)
{
    const examined_output *const o = &a->q->outputs[i];
    return is_passing(o->outcome.verdict) &&
           (!is_narrow(o) || o->outcome.watched_share < a->kept * a->before[i].bias_share);
}

static tolcal_status make_wide_runs(appeal *a)
{
    inquiry *const q = a->q;
    const tolcal_dtype through = narrow_type(q);
    const double narrow = q->nudging.size;
    q->nudging = tolcal_wide_nudging(q);
    a->kept = kept_share(narrow, q->nudging.size);
    q->weights = (tolcal_weight_nudging){.through = through, .size = through ? 0 : q->nudging.size};
    noise_limit *const limits = calloc(q->count, sizeof *limits);
    if (!limits)
        return TOLCAL_NO_MEMORY;
    for (size_t i = 0; i < q->count; i++)
        limits[i] = q->outputs[i].evidence.limit;
    const tolcal_status status = tolcal_weigh_weights(q);
    for (size_t i = 0; i < q->count; i++) {
        evidence *const e = &q->outputs[i].evidence;
        const double spared = a->kept * a->before[i].whole_bias_share;
        e->allowances.noise_share = spared / (1 - spared);
        e->watched = a->before[i].tested;
        e->limit.weight_rounding = limits[i].weight_rounding; /* this look widens no limit */
    }
    free(limits);
    return status ? status : tolcal_make_nudged_runs(q);
}

/* A constant that is rounded puts one factor on everything. That is excused only if the control has
 * the same, since many mistakes are such a factor too. */
static double shared_gain(const outcome *found, const control_errors *control)
{
    const bool is_same = REFERENCE_FACTOR * fabs(found->gain - control->gain) < fabs(control->gain);
    return is_same ? squared(found->gain) * REFERENCE_FACTOR : 0;
}

static tolcal_status allow_bias_of(appeal *a, tolcal_control control)
{
    inquiry *const q = a->q;
    tolcal_status status =
        tolcal_measure_control(q, control, narrow_type(q), CONTROL_RUNS, a->controls);
    for (size_t i = 0; status == TOLCAL_OK && i < q->count; i++) {
        examined_output *const o = &q->outputs[i];
        const control_errors *const found = &a->controls[i];
        const bias_allowances before = o->evidence.allowances;
        if (!o->is_open ||
            !(found->bias + squared(found->gain) <= most_stuck(o) && isfinite(found->errors)))
            continue;
        const double stuck =
            squared(REFERENCE_FACTOR) * found->bias + shared_gain(&o->outcome, found);
        if (!(stuck > 0))
            continue;
        excuse_stuck(o, smaller(stuck, most_stuck(o)));
        o->evidence.allowances.stuck_rows = found->rows;
        status = tolcal_look_again(q, o, &o->outcome);
        o->evidence.allowances = before;
        o->is_open = !is_cleared(a, i);
    }
    return status;
}

/* The first control has no noise, so it shows a smaller bias than the second can. */
static tolcal_status allow_the_controls_bias(appeal *a, bool *has_control)
{
    static const tolcal_control controls[] = {TOLCAL_ROUNDED_TABLES, TOLCAL_ROUNDED_STEPS};
    for (int i = 0; i < COUNT_OF(controls) && narrow_type(a->q); i++) {
        const tolcal_status status = allow_bias_of(a, controls[i]);
        if (status && status != TOLCAL_MISMATCH)
            return status;
        *has_control |= status == TOLCAL_OK;
    }
    return TOLCAL_OK;
}

/* With no control, this much may be one rounding of a constant; or more, if nothing moves. An
 * integer type or a number of bits names nothing to round the steps to, so there no control is
 * missed. */
static bool might_a_control_clear(const examined_output *o, const outcome *found)
{
    const double most =
        exp2(-o->evidence.limit.bits) * larger(found->finding.values, found->values);
    return o->evidence.limit.dtype && is_float(o->evidence.limit.dtype) &&
           format_of(o->evidence.limit.dtype)->bytes > 1 &&
           (found->finding.size <= most || !o->evidence.record.has_moved);
}

static tolcal_status take_a_second_look(appeal *a, bool *appealed)
{
    inquiry *const q = a->q;
    if (!open_where(q, tolcal_leaves_many_still(q) ? may_be_a_rounding : deserves_a_second_look))
        return TOLCAL_OK;
    for (size_t i = 0; i < q->count; i++) {
        appealed[i] = q->outputs[i].is_open;
        a->before[i] = q->outputs[i].outcome;
    }
    const inquiry narrow = *q;
    tolcal_status status = make_wide_runs(a);
    bool has_control = false;
    for (size_t i = 0; i < q->count; i++)
        q->outputs[i].is_open =
            appealed[i] && !is_cleared(a, i) && !q->outputs[i].outcome.mismatch_count;
    if (status == TOLCAL_OK && tolcal_any_is_open(q))
        status = allow_the_controls_bias(a, &has_control);

    for (size_t i = 0; i < q->count; i++) {
        examined_output *const o = &q->outputs[i];
        if (!appealed[i] || (status == TOLCAL_OK && is_cleared(a, i)))
            continue;
        o->outcome = a->before[i];
        if (narrow.was_refused)
            tolcal_fail_for(&o->outcome, REASON_REFUSED);
        else if (!has_control && might_a_control_clear(o, &a->before[i]))
            tolcal_fail_for(&o->outcome, REASON_NO_CONTROL);
    }
    *q = narrow;
    return status == TOLCAL_MISMATCH ? TOLCAL_OK : status;
}

/* ---- Noise that the nudges cannot size ---- */

static bool is_too_noisy(const examined_output *o)
{
    return has_measured_failure(o) && !o->evidence.limit.is_references &&
           (o->outcome.reason == REASON_TOO_NOISY || o->outcome.reason == REASON_STRAY ||
            o->outcome.reason == REASON_GIVEN_RUN);
}

static bool is_too_noisy_around_zero(const examined_output *o)
{
    return is_too_noisy(o) && o->outcome.noise > 1 / ZERO_TRUTH;
}

/* The limit is sized by how the true result moves. That shows nothing if it is zero, and too little
 * where a backward pass reads a rounded result, or meets a step in a derivative. */
static tolcal_status compare_noise_with_control(appeal *a)
{
    inquiry *const q = a->q;
    if (!open_where(q, q->front->runs.is_backward ? is_too_noisy : is_too_noisy_around_zero) ||
        !narrow_type(q) || format_of(narrow_type(q))->precision > format_of(TOLCAL_TF32)->precision)
        return TOLCAL_OK;
    const tolcal_status status = tolcal_measure_control(q, TOLCAL_ROUNDED_STEPS, narrow_type(q),
                                                        TOLCAL_FEWEST_RUNS, a->controls);
    for (size_t i = 0; status == TOLCAL_OK && i < q->count; i++) {
        outcome *const found = &q->outputs[i].outcome;
        const double errors = hypot(found->bias, found->noise);
        const bool is_over_limit = found->bits < found->least_bits;
        const double limit = errors * exp2(found->bits - found->least_bits);
        const double control = sqrt(a->controls[i].errors);
        /* A step is crossed so seldom that the two sides' sizes say little. */
        const bool has_steps = found->reason != REASON_TOO_NOISY &&
                               control > ELEMENT_FACTOR * tolcal_usual_error(found->limit.bits);
        if (q->outputs[i].is_open && (has_steps || (REFERENCE_FACTOR * control >= errors &&
                                                    (is_over_limit || control > limit))))
            tolcal_fail_for(found, REASON_NOISY_CONTROL);
    }
    return status == TOLCAL_MISMATCH ? TOLCAL_OK : status;
}

static tolcal_status hear_appeals(appeal *a, bool *appealed)
{
    inquiry *const q = a->q;
    tolcal_status status = TOLCAL_OK;
    for (size_t i = 0; status == TOLCAL_OK && i < q->count; i++)
        status = allow_what_is_stated(q, &q->outputs[i]);
    if (status == TOLCAL_OK)
        status = allow_rounded_weights(a, true);
    if (status == TOLCAL_OK && q->has_hidden_weights)
        status = allow_rounded_weights(a, false);
    if (status == TOLCAL_OK)
        status = allow_rounded_constants(q);
    if (status == TOLCAL_OK)
        status = compare_noise_with_control(a);
    return status ? status : take_a_second_look(a, appealed);
}

tolcal_status tolcal_appeal(inquiry *q)
{
    appeal a = {.q = q,
                .before = calloc(q->count, sizeof *a.before),
                .controls = calloc(q->count, sizeof *a.controls),
                .roundings = calloc(q->count, sizeof *a.roundings)};
    bool *const appealed = calloc(q->count, sizeof *appealed);
    tolcal_status status = TOLCAL_NO_MEMORY;
    if (a.before && a.controls && a.roundings && appealed)
        status = hear_appeals(&a, appealed);
    for (size_t i = 0; i < q->count; i++) {
        q->outputs[i].is_open = false;
        free(a.controls ? a.controls[i].rows : NULL);
    }
    free(a.before);
    free(a.controls);
    free(a.roundings);
    free(appealed);
    return status;
}
