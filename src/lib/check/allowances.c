/* Giving each output of one op its allowance. */
#include "lib/check/allowances.h"

#include "core/output.h"

/* A sum within this many RMS results of 0 shows no drift: chance goes past it once in 16,000. */
#define WALK_DEVIATIONS 4
/* The most terms to form in one scan without widening any allowance: some tens of milliseconds'
 * work. However long the sums are, that many outputs are tried. */
#define IDLE_TERMS (1 << 22)
#define FEWEST_LOOKS 16
/* The very terms replace the estimate if they need this much more. On normal data the RMS of n
 * products is off by sqrt(2 / n), so from n = 512 on that is four deviations. */
#define CLEARLY_MORE 1.25

static bool is_rounded_sum(const tolcal_spec *s)
{
    return is_reduction(s->op) && !selects(s->op) && is_float(s->acc);
}

/* Only `any` and `drifting` are set, unless the op is a rounded sum. */
static const term_bounds *bounds_for(allowances *a, int64_t n)
{
    const int slot = (int)(n % CACHED_BOUNDS);
    term_bounds *const b = &a->cache[slot].bounds;
    if (a->cache[slot].n_plus_one == n + 1)
        return b;
    a->cache[slot].n_plus_one = n + 1;
    if (is_rounded_sum(&a->model.spec) && !a->terms->n.array.data)
        *b = tolcal_term_bounds(&a->model, n);
    else
        b->any = b->drifting = tolcal_model_at(&a->model, n);
    return b;
}

/* One output, as far as the spec and the caller's arrays describe it. */
typedef struct {
    int64_t n;
    double scale, scale_b, c;
} output;

static void note_width(allowances *a, const output *o, double atol, double rtol, uint64_t notes)
{
    a->notes |= notes;
    if (atol < a->widest.atol || (atol == a->widest.atol && rtol < a->widest.rtol))
        return;
    a->widest.atol = atol;
    a->widest.rtol = rtol;
    a->widest.n = o->n;
    a->widest.scale = o->scale;
    a->widest.scale_b = o->scale_b;
    a->widest.c = o->c;
}

/* The RMS error that comes with neither the terms' size nor the result's. */
static double other_rms(const allowances *a, const error_bound *b, double c)
{
    const tolcal_spec *const s = &a->model.spec;
    return b->rms_relative * fabs(s->beta.value) * c + (s->atol.is_set ? 0 : b->fixed / 2);
}

/* The relative RMS of the output's roundings, were each value at the bottom of its binade. */
static double rounding_rms(const allowances *a, const error_bound *b)
{
    return sqrt(b->output_roundings / 3.0) * unit_roundoff(format_of(a->model.spec.out));
}

/* For outputs that are alike but for their expected values, and whose terms were not seen. */
VECTORISED static noise allow_alike(allowances *a, const output *o, int count,
                                    const double *expected, double *allowed)
{
    const term_bounds *const bounds = bounds_for(a, o->n);
    const error_bound *const b = &bounds->any;
    const double terms = o->scale * o->scale_b;
    const double atol = atol_of(b, terms, o->c);
    const double rtol = b->rtol;
    const double rms = b->rms_per_scale * terms + other_rms(a, b, o->c);
    const double rms_relative = b->rms_relative;
    const double rounding = rounding_rms(a, b);
    const bool drifts = a->same_sign || !is_reduction(a->model.spec.op);
    const double walk = drifts ? 0 : WALK_DEVIATIONS * b->result_per_scale * terms;
    note_width(a, o, atol, rtol, b->notes);

    double drift = 0;
    double drift_squares = 0;
    double squares = 0;
#pragma omp simd reduction(+ : drift, drift_squares, squares)
    for (int i = 0; i < count; i++) {
        const double size = fabs(expected[i]);
        const double beyond = larger(size - walk, 0);
        allowed[i] = atol + rtol * size;
        drift += beyond;
        drift_squares += beyond * beyond;
        squares += size * size;
    }
    /* Each is the sum of (rms + relative * beyond)^2, written out. */
    const double least = smaller(bounds->drifting.rms_relative, rms_relative);
    const double fixed = count * rms * rms;
    return (noise){.variance = fixed +
                               rms_relative * (2 * rms * drift + rms_relative * drift_squares) +
                               rounding * rounding * squares,
                   .least_variance = fixed + least * (2 * rms * drift + least * drift_squares),
                   .bias = count * rms + rms_relative * drift};
}

/* `o` holds the scales that were given, and gets those that were measured. */
static term_summary measured_terms(const output_terms *t, output *o, int64_t in_a, int64_t in_b)
{
    const line *const row = &t->a.lines[in_a];
    const line *const column = t->b.lines && !t->row_wise ? &t->b.lines[in_b] : NULL;
    term_summary summary = terms_of(row, column, (double)o->n);
    if (!t->scale_b_given)
        o->scale_b = column ? column->plain_rms : 1;
    if (t->scale_given || (column && t->scale_b_given)) {
        if (!t->scale_given)
            o->scale = row->plain_rms;
        summary.scale = o->scale * o->scale_b;
    } else {
        o->scale = o->scale_b > 0 ? summary.scale / o->scale_b : 0;
    }
    return summary;
}

static noise allow_measured(allowances *a, const output *o, const term_summary *terms, double added,
                            double expected, double *allowed)
{
    const term_bounds *const bounds = bounds_for(a, o->n);
    const output_error e = tolcal_output_error(bounds, terms, fabs(expected - added), o->c);
    const double rms = e.rms + other_rms(a, &bounds->aligned, o->c);
    const double rounded = rounding_rms(a, &bounds->aligned) * expected;
    note_width(a, o, e.atol, e.rtol, e.notes);
    *allowed = with_half_steps(e.atol + e.rtol * fabs(expected), a->cut_rtol, expected);
    return (noise){.variance = rms * rms + rounded * rounded,
                   .least_variance = e.least_rms * e.least_rms,
                   .bias = e.bias + rms - e.rms};
}

/* Whether the arithmetic has used over half of its own part of the allowance. */
static bool is_near_limit(allowances *a, double actual, double expected, double allowed)
{
    const error_bound *const exact = &bounds_for(a, a->model.spec.n)->exact;
    const double rounding =
        exact->output_roundings * step_at(format_of(a->model.spec.out), expected);
    return 2 * fabs(actual - expected) - rounding > allowed - exact->rtol * fabs(expected);
}

/* A matrix product's terms are estimated from its rows and its columns. That cannot see an element
 * near 0 in a dominant channel, nor a running sum that climbs and comes back, as those of two
 * cosines do. So for an output near its limit, the terms themselves are formed. */
static bool widens_on_forming(allowances *a, term_summary *terms, int64_t in_a, int64_t in_b,
                              double sum)
{
    const output_terms *const t = a->terms;
    const int64_t n = t->a.set.n;
    if (a->idle_looks > FEWEST_LOOKS + IDLE_TERMS / (n + 1))
        return false;
    const line_source source = products_at(&t->a.set, in_a, &t->b.set, in_b);
    const line products = tolcal_summarise_line(&source, EVERY_PATTERN);
    term_summary own = terms_of(&products, NULL, (double)n);
    own.grains = terms->grains;
    const term_bounds *const bounds = bounds_for(a, n);
    const output_error before = tolcal_output_error(bounds, terms, sum, 0);
    const output_error after = tolcal_output_error(bounds, &own, sum, 0);
    if (after.atol + after.rtol * sum > CLEARLY_MORE * (before.atol + before.rtol * sum)) {
        *terms = own;
        return true;
    }
    a->idle_looks++;
    return false;
}

static noise allow(void *context, int64_t first, int count, const double *expected, double *allowed)
{
    allowances *const a = context;
    const tolcal_spec *const s = &a->model.spec;
    const output_terms *const t = a->terms;
    /* An array of scales from the caller is that of the terms, and so stands for both factors. */
    const bool scale_is_whole = t->scale.array.data && t->scale_given;
    const double own_scale_b = s->op == TOLCAL_DOT && !scale_is_whole ? s->scale_b : 1;
    if (!varies(t))
        return allow_alike(a, &(output){s->n, s->scale, own_scale_b, s->scale_c}, count, expected,
                           allowed);

    double n[CHUNK];
    double scale[CHUNK];
    double scale_b[CHUNK];
    double c[CHUNK];
    double actual[CHUNK];
    int64_t in_a[CHUNK];
    int64_t in_b[CHUNK];
    tolcal_read_or_fill(&t->n, (double)s->n, first, count, n);
    tolcal_read_or_fill(&t->scale, s->scale, first, count, scale);
    tolcal_read_or_fill(&t->scale_b, own_scale_b, first, count, scale_b);
    tolcal_read_or_fill(&t->c, s->scale_c, first, count, c);
    tolcal_read_offsets(&t->a.places, first, count, in_a);
    tolcal_read_offsets(&t->b.places, first, count, in_b);

    const bool fits_terms =
        is_rounded_sum(s) && !t->n.array.data && !s->worst_case && !is_set_by_hand(s);
    const bool is_estimated = t->b.lines && !t->row_wise && !t->scale_given && !t->scale_b_given;
    if (is_estimated)
        tolcal_read(&a->actual, first, count, actual);
    if (first == 0)
        a->idle_looks = 0;
    noise total = {0};
    for (int i = 0; i < count; i++) {
        const double added = isfinite(c[i]) ? c[i] : 0;
        output o = {(int64_t)n[i], scale[i], scale_b[i], fabs(added)};
        if (t->a.lines) {
            term_summary terms = measured_terms(t, &o, in_a[i], in_b[i]);
            if (fits_terms) {
                const double known = t->c.array.data ? s->beta.value * added : 0;
                noise own = allow_measured(a, &o, &terms, known, expected[i], &allowed[i]);
                if (is_estimated && is_near_limit(a, actual[i], expected[i], allowed[i]) &&
                    widens_on_forming(a, &terms, in_a[i], in_b[i], fabs(expected[i] - known)))
                    own = allow_measured(a, &o, &terms, known, expected[i], &allowed[i]);
                add_noise(&total, own);
                continue;
            }
        }
        add_noise(&total, allow_alike(a, &o, 1, &expected[i], &allowed[i]));
    }
    return total;
}

void tolcal_compare_with(allowances *a, comparison *c)
{
    const tolcal_spec *const s = &a->model.spec;
    const bool calibrated = !overruling_notes(s) && s->rule == TOLCAL_CALIBRATED;
    c->allow = allow;
    c->context = a;
    a->actual = c->actual;
    c->inexact_reference = s->reference != TOLCAL_EXACT;
    c->rounding_rtol =
        calibrated ? output_roundings(s, s->acc) * unit_roundoff(format_of(s->out)) : 0;
    c->rounding_is_checked = c->rounding_rtol > 0 && s->reference == TOLCAL_EXACT && s->slack == 1;
    /* On random data a value next to the nearest draws only a warning, since some kernels round
     * twice. Ones and ramps are chosen because they have one right answer, so there it fails. */
    if (c->rounding_is_checked && a->terms->is_patterned) {
        a->cut_rtol = c->rounding_rtol;
        c->rounding_rtol = 0;
    }
}
