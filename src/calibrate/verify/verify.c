/* What the parts of `tolcal verify` share: its random choices, and its verdicts. */
#include "calibrate/verify/verify.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_errno.h>
#include <inttypes.h>

#include "calibrate/fit/quantiles.h"
#include "core/own_device.h"

#define SIGNIFICANCE 1e-3  /* over all cases together */
#define FEWEST_EXPECTED 10 /* failures; a rate three times too high then shows, as 30 of them */

/* At the bottom of a binade a rounding has an RMS of 2u / sqrt(12), which is 1.36 times the average
 * RMS_ROUNDING u. A curve's RMS is fitted one standard error low, which is up to a tenth more. */
#define RMS_LIMIT 1.5

static double random_fraction(verification *v)
{
    return (double)(philox_64(v->sampler.seed, v->draws++, UINT64_MAX) >> 11) * 0x1p-53;
}

int64_t random_below(verification *v, int64_t limit)
{
    return (int64_t)(random_fraction(v) * (double)limit);
}

double random_log_uniform(verification *v, double lowest, double highest)
{
    return lowest * pow(highest / lowest, random_fraction(v));
}

int64_t random_size(verification *v, int64_t lowest, int64_t highest)
{
    int64_t n;
    do
        n = (int64_t)random_log_uniform(v, (double)lowest + 1, (double)highest);
    while ((n & (n - 1)) == 0);
    return n;
}

bool profile_covers(const verification *v, const tolcal_spec *spec, curve_kind kind)
{
    char unused[TOLCAL_MESSAGE_SIZE];
    error_model model;
    tolcal_spec own = *spec;
    own.profile = v->profile;
    if (tolcal_model_init(&model, &own, NULL, unused))
        return false;
    if (!is_float(model.spec.acc))
        return true;
    if (is_pointwise(spec->op))
        return (model.own[0].count > 0 || model.function.is_measured) &&
               !(model.notes & TOLCAL_FELL_BACK);
    return !model.own[kind].incomplete;
}

/* A framework computes the same whatever a case declares, so the profile's default must hold of it.
 * Where the profile knows no device, that is the loosest order. */
static bool is_true_of_framework(const verification *v, const test_case *c)
{
    char unused[TOLCAL_MESSAGE_SIZE];
    tolcal_spec own = {.op = c->op, .dtype = c->dtype, .profile = v->profile};
    if (tolcal_resolve_spec(&own, unused))
        return false;
    if (is_pointwise(c->op))
        return true;
    if (!tolcal_has_own_device(v->profile))
        own.order = TOLCAL_SERIAL;
    else if (!tolcal_device_has_unit(&own, c->dtype))
        return false;
    return c->unit == own.unit && c->order == own.order;
}

static bool has_order(const curve_choice *choice, tolcal_order order)
{
    for (int i = 0; i < choice->count; i++)
        if (order_of(choice->curves[i]) == order)
            return true;
    return false;
}

void add_covered_kernels(const verification *v, const test_case *c, curve_kind kind,
                         case_list *cases)
{
    const backend *const b = v->sampler.backend;
    const tolcal_spec spec = {.op = c->op,
                              .dtype = c->dtype,
                              .acc = c->acc,
                              .order = c->order,
                              .unit = c->unit,
                              .n = c->n,
                              .reference = TOLCAL_EXACT,
                              .profile = v->profile};
    char unused[TOLCAL_MESSAGE_SIZE];
    error_model model;
    if (!profile_covers(v, &spec, kind) || (is_framework(b) && !is_true_of_framework(v, c)) ||
        tolcal_model_init(&model, &spec, NULL, unused))
        return;
    /* An unusual device's curve also answers for tighter orders, but once is enough to verify it.
     */
    if (!is_pointwise(c->op) && tolcal_is_unusual(&model.cores.found, c->acc) &&
        !has_order(&model.own[kind], c->order))
        return;
    test_case held = *c;
    held.found = model.cores.found;
    /* A plug-in's kernel may have been filed under a looser order than the one that it answers to.
     */
    const bool may_be_refiled = !b->calls->generator && !is_framework(b) && is_reduction(c->op) &&
                                held.found.order == (int)c->order;
    for (int order = (int)c->order - 1;
         may_be_refiled && order >= TOLCAL_TREE && case_obstacle(b, &held); order--)
        held.asked_order = (tolcal_order)order;
    if (!case_obstacle(b, &held))
        add_kernels(b, &held, cases);
}

void add_ratios(finding *f, double *ratios, int64_t count)
{
    int64_t failures = 0;
    tally own = {0};
    for (int64_t i = 0; i < count; i++) {
        failures += !(fabs(ratios[i]) <= 1);
        ratios[i] = fabs(ratios[i]) <= MAX_ERROR ? ratios[i] : MAX_ERROR;
    }
    tally_add(&own, ratios, count);
#pragma omp critical(finding)
    {
        f->failures += failures;
        tally_merge(&f->ratios, &own);
    }
}

/* Whether so many failures are too unlikely at the promised rate. So is a NaN: doubt is no pass. */
static bool fails_too_often(const finding *f, double significance)
{
    const double trials = (double)f->ratios.count;
    const double failures = (double)f->failures;
    if (failures <= f->rate * trials)
        return false;
    /* The binomial tail is a beta function, which GSL evaluates well near or past the mean, and
     * for moderate counts. With more trials the rate is so low that the failures are Poisson. */
    if (trials <= 1e8)
        return !(gsl_cdf_beta_P(f->rate, failures, trials - failures + 1) >= significance);
    return !(gsl_cdf_gamma_P(f->rate * trials, failures, 1) >= significance);
}

static bool is_broken(const finding *f, double significance)
{
    if (fails_too_often(f, significance))
        return true;
    if (!f->judge_rms)
        return false;
    /* A serial sum's errors have kurtosis 7, so their variance has a third of the usual freedom.
     * Chi-squared is twice a gamma variable of half that shape. */
    const double shape = (double)f->ratios.count / 3 / 2;
    return !(tally_rms(&f->in_rms) <= RMS_LIMIT * sqrt(gamma_above(significance, shape) / shape));
}

/* Garwood's 95% interval, which at these rates is the binomial one. */
static void print_interval(FILE *out, const finding *f)
{
    const double trials = (double)f->ratios.count;
    const double failures = (double)f->failures;
    const double low = f->failures ? gamma_below(0.025, failures) : 0;
    const double high = gamma_above(0.025, failures + 1);
    fprintf(out, "%7.0e %8.2g [%7.2g, %7.2g]", f->rate, failures / trials, low / trials,
            fmin(high / trials, 1));
}

int64_t print_findings(FILE *out, const verification *v)
{
    int64_t broken = 0;
    int64_t unchecked = 0;
    gsl_set_error_handler_off();
    fputs("verdict  promised observed   95% interval    tightness  case\n", out);
    for (int64_t i = 0; i < v->findings.count; i++) {
        const finding *const f = &v->findings.items[i];
        const bool checked = f->rate * (double)f->ratios.count >= FEWEST_EXPECTED;
        const bool bad = is_broken(f, SIGNIFICANCE / (double)v->findings.count);
        const double quantile = tally_quantile(&f->ratios, f->rate);
        broken += bad;
        unchecked += !bad && !checked && !f->judge_rms;
        fprintf(out, "%-9s ", bad ? "BROKEN" : (checked || f->judge_rms ? "ok" : "unchecked"));
        print_interval(out, f);
        if (f->judge_rms)
            fprintf(out, "  rms %4.2f", tally_rms(&f->in_rms));
        else if (checked && f->ratios.max > 0)
            fprintf(out, " %9.3g", 1 / quantile);
        else
            fprintf(out, " %9s", f->ratios.max > 0 ? "-" : "exact");
        fprintf(out, "  %s\n", f->what);
    }
    fprintf(out,
            "\n%" PRId64 " cases: %" PRId64 " kept their promise, %" PRId64 " broke it, %" PRId64
            " unchecked.\n",
            v->findings.count, v->findings.count - broken - unchecked, broken, unchecked);
    return broken;
}
