/* The error of a fused op. */
#include "core/fused.h"

#include <inttypes.h>

#include "core/spec.h"

static const scoped_curve *chosen_fused(const error_model *model, int i)
{
    return (const scoped_curve *)model->own[0].curves[i];
}

static tolcal_status explain_absence(const tolcal_spec *s, char *message)
{
    bool has_other_type = false;
    for (size_t i = 0; i < s->profile->curve_count; i++)
        has_other_type |= !strcmp(curve_in(s->profile, i)->op, spec_op_name(s));
    if (s->op == TOLCAL_OWN_OP && !has_other_type)
        return invalid(message, "tolcal knows no op '%.40s', and profile %.64s has no table for it",
                       s->own_op, s->profile->name);
    return invalid(message,
                   "profile %.64s has no table for %.40s in %s; calibrate a back end that has it, "
                   "such as torch:cpu",
                   s->profile->name, spec_op_name(s), dtype_name(s->dtype));
}

/* Rounding a result to 16 bits hides most of the f32 error beneath it, so f32's curve counts too.
 */
tolcal_status tolcal_choose_fused(error_model *model, char *message)
{
    const tolcal_spec *const s = &model->spec;
    curve_choice *const choice = &model->own[0];
    const curve *own = NULL;
    for (size_t i = 0; i < s->profile->curve_count && choice->count < MAX_CHOSEN_CURVES; i++) {
        const curve *const c = curve_in(s->profile, i);
        if (strcmp(c->op, spec_op_name(s)) != 0 || kind_of_curve(c) != CURVE_FUSED)
            continue;
        if (dtype_of_curve(c) == s->dtype)
            own = c;
        if (own == c || (dtype_of_curve(c) == FUSED_ACC && is_float(s->dtype)))
            choice->curves[choice->count++] = c;
    }
    if (!own)
        return explain_absence(s, message);
    if ((double)s->n < own->n_min)
        return invalid(message, "n is %" PRId64 ", and the table for %.40s starts at n = %.0f",
                       s->n, spec_op_name(s), own->n_min);
    if (s->scale != 1 || s->acc != FUSED_ACC || s->unit != TOLCAL_FMA || s->worst_case)
        return invalid(
            message,
            "the table for %.40s takes no scale, acc, unit or worst-case: it is for %.120s",
            spec_op_name(s), fused_inputs(model));
    return TOLCAL_OK;
}

static curve_value within_range(const curve *c, double n, double p)
{
    double terms[TERM_COUNT];
    tolcal_terms_at(n, terms);
    const double beyond_knee = fmax(tolcal_tail_distance(CURVE_FUSED, p), 0);
    const double bound = tolcal_weigh(c->knee, terms) + tolcal_weigh(c->slope, terms) * beyond_knee;
    return (curve_value){.bound = bound / sqrt(n),
                         .typical = bound / sqrt(n) * c->typical,
                         .rms = tolcal_weigh(c->rms, terms) / sqrt(n)};
}

/* Past the measured sizes, the error goes on growing as it did over the last two octaves, and at
 * least as a sum in one accumulator does: with the root of n. */
curve_value tolcal_fused_curve_at(const curve *c, double n, double p)
{
    const curve_value last = within_range(c, fmin(fmax(n, c->n_min), c->n_max), p);
    if (n <= c->n_max)
        return last;
    const double earlier = within_range(c, fmax(c->n_max / 4, c->n_min), p).bound;
    const double power = fmax(log2(last.bound / earlier) / 2, 0.5);
    const double growth = pow(n / c->n_max, power);
    return (curve_value){last.bound * growth, last.typical * growth, last.rms * growth};
}

error_bound tolcal_fused_bound(const error_model *model, double n)
{
    const tolcal_spec *const s = &model->spec;
    const number_format *const acc = format_of(FUSED_ACC);
    const double u = unit_roundoff(acc);
    error_bound b = {.rtol = u, .result_per_scale = 1};
    for (int i = 0; i < model->own[0].count; i++) {
        const curve *const c = &chosen_fused(model, i)->device.curve;
        const curve_scope *const scope = &chosen_fused(model, i)->scope;
        const double row_length = scope->row_length > 0 ? scope->row_length : n;
        const double rows = fmax((double)s->outputs / row_length, 1);
        const curve_value v = tolcal_fused_curve_at(c, n, s->false_alarm / rows);
        b.rtol = fmax(b.rtol, v.bound * u);
        b.fixed = fmax(b.fixed, v.bound * u * absolute_part(scope, n));
        b.rms_relative = fmax(b.rms_relative, v.rms * u);
        if (n > c->n_max)
            b.notes |= TOLCAL_EXTRAPOLATED;
    }
    b.fixed += power_of_two(acc->min_exponent); /* a result below this may be flushed */
    if (s->reference == TOLCAL_PEER)
        allow_for_peer(&b);
    return b;
}
