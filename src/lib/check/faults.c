/* Causes that show in the outputs alone. */
#include "lib/check/faults.h"

#include "core/bound.h"

#define FEWEST_PAIRS 16

void tolcal_sample_pairs(const comparison *c, pairs *p)
{
    const int sampled = tolcal_read_sample(&c->actual, p->actual);
    tolcal_read_sample(&c->expected, p->expected);
    p->count = 0;
    for (int i = 0; i < sampled; i++)
        if (isfinite(p->actual[i]) && isfinite(p->expected[i])) {
            p->actual[p->count] = p->actual[i];
            p->expected[p->count++] = p->expected[i];
        }
}

/* Whether no output fails once each is allowed that much of itself more. */
static bool passes_with(const subject *s, double extra_rtol)
{
    comparison c = s->comparison;
    scan again;
    c.extra_rtol = extra_rtol;
    c.stop_at_failure = true;
    tolcal_scan(&c, &again);
    return again.failures == 0;
}

/* How often a guess at the outputs is right, where plain rounding is not. */
typedef struct {
    int right, unlike_nearest, right_unlike_nearest;
} guesses;

static void add_guess(guesses *g, const number_format *out, double guess, double actual,
                      double expected)
{
    const bool unlike_nearest = actual != round_to(out, expected);
    g->right += guess == actual;
    g->unlike_nearest += unlike_nearest;
    g->right_unlike_nearest += unlike_nearest && guess == actual;
}

/* The arithmetic's own error sends a few outputs to the next value. */
static bool is_convincing(const guesses *g, int count)
{
    return 10 * g->right >= 8 * count && g->unlike_nearest >= 3 &&
           10 * g->right_unlike_nearest >= 7 * g->unlike_nearest;
}

/* Against a rounded reference, a cut value is the same or one step nearer 0, about as often. */
static bool truncates(const subject *s, const pairs *p)
{
    const number_format *const out = format_of(s->spec.out);
    guesses g = {0};
    int same = 0;
    int step_inwards = 0;
    for (int i = 0; i < p->count; i++) {
        const double inwards = fabs(p->expected[i]) - fabs(p->actual[i]);
        add_guess(&g, out, truncate_to(out, p->expected[i]), p->actual[i], p->expected[i]);
        same += inwards == 0;
        step_inwards += inwards == step_at(out, p->actual[i]);
    }
    if (!s->comparison.inexact_reference)
        return is_convincing(&g, p->count);
    return 20 * (same + step_inwards) >= 19 * p->count &&
           3 * min_i64(same, step_inwards) >= p->count;
}

static bool rounds_through(const subject *s, const pairs *p, tolcal_dtype narrow, double divisor)
{
    const number_format *const out = format_of(s->spec.out);
    guesses g = {0};
    for (int i = 0; i < p->count; i++) {
        const double rounded = round_to(format_of(narrow), p->expected[i] * divisor);
        add_guess(&g, out, round_to(out, rounded / divisor), p->actual[i], p->expected[i]);
    }
    return is_convincing(&g, p->count) && passes_with(s, unit_roundoff(format_of(narrow)));
}

bool tolcal_blame_cast(const subject *s, const pairs *p, double divisor, full_report *r)
{
    static const tolcal_dtype halves[] = {TOLCAL_F16, TOLCAL_BF16};
    const number_format *const out = format_of(s->spec.out);
    if (p->count < FEWEST_PAIRS)
        return false;
    for (int i = 0; i < COUNT_OF(halves); i++) {
        const char *const name = dtype_name(halves[i]);
        const bool narrower = format_of(halves[i])->precision < out->precision;
        if (rounds_through(s, p, halves[i], 1))
            tolcal_add_hint(r, TOLCAL_CAUSE_EXTRA_ROUNDING,
                            narrower ? &(tolcal_spec){.out = halves[i]} : NULL,
                            "one extra rounding: the results pass through %s", name);
        else if (divisor != 1 && rounds_through(s, p, halves[i], divisor))
            tolcal_add_hint(r, TOLCAL_CAUSE_EXTRA_ROUNDING, NULL,
                            "one extra rounding: the sum is stored in %s before it is divided",
                            name);
    }
    if (!r->hint_count && truncates(s, p) && passes_with(s, 2 * unit_roundoff(out)))
        tolcal_add_hint(r, TOLCAL_CAUSE_TRUNCATION, NULL,
                        "a cast to %s that truncates instead of rounding to nearest",
                        dtype_name(s->spec.out));
    return r->hint_count > 0;
}

bool tolcal_blame_gain(const subject *s, const pairs *p, full_report *r)
{
    const scan *const found = &r->scan;
    if (p->count < 2 || found->sizes == 0)
        return false;
    /* The errors outwards over the magnitudes: an estimate from every output, not just a sample. */
    comparison c = s->comparison;
    scan again;
    c.gain = found->outwards / found->sizes;
    /* It is uncertain by about the errors that are left, over the root of their number. And
     * whatever applied it rounded once more. */
    c.extra_rtol =
        4 * sqrt(found->noise.variance) / found->sizes + 2 * unit_roundoff(format_of(s->spec.acc));
    c.stop_at_failure = true;
    if (fabs(c.gain) <= c.extra_rtol)
        return false;
    tolcal_scan(&c, &again);
    if (!is_clean(&again, &c))
        return false;
    tolcal_add_hint(r, TOLCAL_CAUSE_GAIN, NULL,
                    "a uniform gain: every output is %.*f times what it should be",
                    (int)fmax(2 - floor(log10(fabs(c.gain))), 2), 1 + c.gain);
    return true;
}

bool tolcal_blame_rounding(const subject *s, const pairs *p, full_report *r)
{
    const double u = unit_roundoff(format_of(s->spec.out));
    if (p->count < CHUNK / 4 || format_of(s->spec.out)->bytes > 2 ||
        s->comparison.inexact_reference || !passes_with(s, u))
        return false;
    /* The errors grow with the results, lean neither way, and have the RMS of two roundings. */
    double sum = 0;
    double squares = 0;
    for (int i = 0; i < p->count; i++) {
        const double error = (p->actual[i] - p->expected[i]) /
                             larger(fabs(p->expected[i]), step_at(format_of(s->spec.out), 0) / u);
        sum += p->expected[i] < 0 ? -error : error;
        squares += error * error;
    }
    const double roundings = squares / p->count / pow(RMS_ROUNDING * u, 2);
    if (fabs(sum) > 4 * sqrt(squares) || roundings < 1.6 || roundings > 2.5)
        return false;
    tolcal_add_hint(r, TOLCAL_CAUSE_EXTRA_ROUNDING, NULL,
                    "one extra rounding to %s, late in the computation", dtype_name(s->spec.out));
    return true;
}

/* A sum of a few narrow values lies on a grid about as coarse as its error, so it ends in zeros
 * wherever the output's type has finer steps than that. By chance, a quarter of all values end in
 * two; and a mean's sum is found again to within an eighth of that grid in five of sixteen. */
bool tolcal_end_in_zeros(const subject *s, const pairs *p, double factor)
{
    const number_format *const out = format_of(s->spec.out);
    const double steps = factor == 1 ? 4 : 16;
    double squares = 0;
    double fine = 0;
    double on_grid = 0;
    for (int i = 0; i < p->count; i++)
        squares += pow(p->actual[i] - p->expected[i], 2);
    for (int i = 0; i < p->count; i++) {
        const double sum = p->actual[i] / factor;
        const double error = sqrt(squares / p->count) / fabs(factor);
        /* f32 sums cancel too, and so have a few zeros of their own. */
        const double grid = fmax(steps * step_at(out, sum), binade(error) / 1024);
        const bool repeats = i > 0 && p->actual[i] == p->actual[i - 1];
        if (sum == 0 || grid > error || repeats)
            continue;
        fine++;
        on_grid += fabs(remainder(sum, grid)) <= (factor == 1 ? 0 : 2 * step_at(out, sum));
    }
    const double chance = 5.0 / 16;
    return on_grid > chance * fine + 3.5 * sqrt(chance * (1 - chance) * fine);
}
