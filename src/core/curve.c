/* Evaluating an error curve, within its measured range and beyond. */
#include "core/curve.h"

#include "core/bound.h"

/* Bias per addition, in u, of a same-sign sum that one early term dominates, so that later terms
 * drop off its end. For exp(3 randn) this peaks at 2 * 0.347 / (3 sqrt(2 pi)) = 0.092; see
 * docs/method.md. It is too rare to measure at large n, and in f64 needs n past 2^30. */
#define DOMINATED_BIAS 0.125

_Static_assert(sizeof(((curve *)0)->rms) == TERM_COUNT * sizeof(double),
               "the terms are part of the format");

static const spelling kinds[] = {{"atol", NULL},   {"rtol", NULL},     {"ulps", NULL},
                                 {"range", NULL},  {"unusable", NULL}, {"fused", NULL},
                                 {"refused", NULL}};

static const spelling terms_by_name[TERM_COUNT] = {
    {"one", NULL},        {"start", NULL},  {"run", NULL},        {"run_drift", NULL},
    {"peak", NULL},       {"levels", NULL}, {"slow_walk", NULL},  {"walk", NULL},
    {"slow_drift", NULL}, {"drift", NULL},  {"fast_drift", NULL}, {"short_walk", NULL},
    {"step9", NULL},      {"step11", NULL}, {"step13", NULL},     {"step15", NULL},
    {"step17", NULL},     {"step19", NULL},
};

const word_set tolcal_curve_kinds = WORD_SET("kind", kinds);
const word_set tolcal_curve_terms = WORD_SET("term", terms_by_name);

void tolcal_terms_at(double n, double terms[TERM_COUNT])
{
    const double run = fmin(n, RUN_LENGTH);
    const double root = sqrt(n);
    terms[TERM_ONE] = 1;
    terms[TERM_START] = fmin(n, 4);
    terms[TERM_RUN] = sqrt(run);
    terms[TERM_RUN_DRIFT] = run;
    terms[TERM_PEAK] = run / root; /* one run's heavy tail, which more runs average away */
    terms[TERM_LEVELS] = sqrt(log2(n));
    terms[TERM_SLOW_WALK] = sqrt(root);
    terms[TERM_WALK] = root;
    terms[TERM_SLOW_DRIFT] = root * sqrt(root);
    terms[TERM_DRIFT] = n;
    terms[TERM_FAST_DRIFT] = n * sqrt(root);
    terms[TERM_SHORT_WALK] = sqrt(fmin(n, 512));
    /* The bias of a sum of squares climbs whenever its last bit has moved up by two. */
    for (int i = 0; i < TERM_COUNT - TERM_STEPS; i++) {
        const double part = fmin(n * power_of_two(-9 - 2 * i), 1);
        terms[TERM_STEPS + i] = part * sqrt(part);
    }
}

double tolcal_weigh(const double weights[TERM_COUNT], const double terms[TERM_COUNT])
{
    double sum = 0;
    for (int i = 0; i < TERM_COUNT; i++)
        sum += weights[i] * terms[i] * weights[i] * terms[i];
    return sqrt(sum);
}

/* On zero-mean data each rounding scales with a partial sum that is itself random, and the product
 * has an exponential tail. Relative to a same-sign sum each rounding is at most u, so the tail is
 * no heavier than a Gaussian's. A fused op has roundings of both sorts. */
double tolcal_tail_distance(curve_kind kind, double p)
{
    const double depth = -log(p);
    const double knee = -log(KNEE_PROBABILITY);
    return kind == CURVE_RTOL ? sqrt(depth) - sqrt(knee) : depth - knee;
}

double tolcal_chain_length(tolcal_order order, double n)
{
    const double run = fmin(n, RUN_LENGTH);
    if (order == TOLCAL_TREE)
        return run;
    return order == TOLCAL_PARALLEL ? fmax(run, n / ACCUMULATORS) : n;
}

/* The n at which an accumulator has taken so many additions. */
static double size_with(double additions, tolcal_order order)
{
    if (order == TOLCAL_SERIAL || additions < RUN_LENGTH)
        return additions;
    return order == TOLCAL_PARALLEL ? additions * ACCUMULATORS : INFINITY;
}

/* By then an average same-sign term is down to eight steps of the accumulator, and the smaller ones
 * round away. */
static double additions_before_stall(double u)
{
    return 1 / (16 * u);
}

double tolcal_stall_size(tolcal_order order, tolcal_dtype acc, int block)
{
    return size_with(additions_before_stall(unit_roundoff(format_of(acc))), order) * block;
}

double tolcal_device_stall_size(const arithmetic *found, tolcal_order declared)
{
    const double u = loss_of(found->accumulator_bits);
    const tolcal_order order = order_held_to(found, declared);
    /* An accumulator that truncates loses a part of every term from the start, so its curves hold
     * until it loses whole ones: when an average term is half a step. */
    if (has_biased_sums(found))
        return size_with(1 / u, order);
    return size_with(additions_before_stall(u), order);
}

/* The variance of a zero-mean sum's error is proportional to n times this. */
static double count_roundings(tolcal_order order, double n)
{
    const double chain = tolcal_chain_length(order, n);
    return chain / 2 + log2(n / chain);
}

/* Measured tails climb towards that bias between p = 1e-2 and 1e-6. */
static double dominated_sum(tolcal_order order, double n, double p)
{
    const double start = tolcal_tail_distance(CURVE_RTOL, 1e-2);
    const double climbed = (tolcal_tail_distance(CURVE_RTOL, p) - start) /
                           (tolcal_tail_distance(CURVE_RTOL, 1e-6) - start);
    return DOMINATED_BIAS * tolcal_chain_length(order, n) * fmin(climbed, 1);
}

/* What truncation adds past the measured sizes, in a curve's unit. Measurements can miss it, since
 * fp8 products add exactly until their sum outgrows them. A cut loses half its step on average. On
 * same-sign data the accumulator averages half the result. On zero-mean data only the results' cuts
 * lean one way, with the accumulator, whose average is normal with a third of the result's
 * variance. */
static double further_truncation(const curve *c, curve_kind kind, double terms, double deviations)
{
    const tolcal_dtype acc = acc_of(c);
    const core_list cores = cores_of(c);
    double most = 0;
    for (int i = 0; i < cores.count; i++) {
        const tensor_core *const core = cores.cores[i];
        const double blocks = terms / core->block;
        const double results = blocks * result_loss(core, acc);
        if (kind == CURVE_RTOL)
            most = fmax(most, (alignment_loss(core, terms + blocks) + results) / 4);
        else
            most = fmax(most, results / 2 * deviations / sqrt(3));
    }
    return most / unit_roundoff(format_of(acc));
}

static curve_value extend_tensor(const curve *c, curve_kind kind, curve_value last, double n,
                                 double p)
{
    const double growth = n / c->n_max;
    const double at_p = further_truncation(c, kind, n - c->n_max, normal_bound(p));
    return (curve_value){
        .bound = fmax(last.bound * growth, last.bound + at_p),
        .typical = fmax(last.typical * growth, last.typical + at_p),
        .rms = fmax(last.rms * growth, last.rms + further_truncation(c, kind, n - c->n_max, 1))};
}

/* Past the measured sizes, theory is safer than whichever terms the fit happened to choose. */
static curve_value extend_ieee(const curve *c, curve_kind kind, curve_value last, double n)
{
    const tolcal_order order = order_of(c);
    const double growth = sqrt(count_roundings(order, n) / count_roundings(order, c->n_max));
    const double more_additions =
        tolcal_chain_length(order, n) - tolcal_chain_length(order, c->n_max);
    const double bias = kind == CURVE_RTOL ? DOMINATED_BIAS * more_additions : 0;
    return (curve_value){.bound = last.bound * growth + bias,
                         .typical = last.typical * growth + bias,
                         .rms = last.rms * growth + bias};
}

/* The additions on the longest path from a term to the result. */
static double path_length(tolcal_order order, double n)
{
    const double chain = tolcal_chain_length(order, n);
    return chain + log2(n / chain);
}

/* In the curve's unit, the largest relative error of one of the device's additions. */
static double coarseness(const device_curve *d)
{
    return addition_loss(&d->found) / unit_roundoff(format_of(acc_of(&d->curve)));
}

/* What the device's additions alone can give at n, in the curve's unit, whatever was measured.
 *
 * Unbiased errors are each within `coarseness` of a partial sum, and add up as a walk. Biased ones
 * add up in full, and average half that. A same-sign sum is on average half way to its result. On
 * zero-mean data a partial sum's size averages 2/3 of the result's, and varies as a normal does. */
static curve_value addition_errors(const device_curve *d, curve_kind kind, double n, double p)
{
    const tolcal_order order = order_held_to(&d->found, order_of(&d->curve));
    if (has_biased_sums(&d->found)) {
        const double mean_loss = coarseness(d) / 2 * path_length(order, n);
        const double rms = kind == CURVE_RTOL ? mean_loss / 2 : mean_loss * 2 / 3;
        const double bound = kind == CURVE_RTOL ? mean_loss : rms * normal_bound(p);
        return (curve_value){.bound = bound, .typical = bound, .rms = rms};
    }
    const double rms = RMS_ROUNDING * coarseness(d) * sqrt(count_roundings(order, n));
    const double bound = rms * (kind == CURVE_RTOL ? normal_bound(p) : log(2 / p));
    return (curve_value){.bound = bound, .typical = bound, .rms = rms};
}

/* Only the additions' errors grow past the measured sizes; those of cut factors do not. Where the
 * factors are cut, their share of `last` is whatever the additions cannot account for. */
static double grown(double last, double by_additions, double growth, bool is_all_additions)
{
    const double growing = is_all_additions ? last : fmin(last, by_additions);
    return last + growing * (growth - 1);
}

static curve_value extend_device(const device_curve *d, curve_kind kind, curve_value last, double n,
                                 double p)
{
    const double n_max = d->curve.n_max;
    const tolcal_order order = order_held_to(&d->found, order_of(&d->curve));
    const curve_value from = addition_errors(d, kind, n_max, p);
    const curve_value to = addition_errors(d, kind, n, p);
    const double growth = to.rms / from.rms;
    const bool whole = !d->found.term_bits;
    curve_value v = {.bound = grown(last.bound, from.bound, growth, whole),
                     .typical = grown(last.typical, from.typical, growth, whole),
                     .rms = grown(last.rms, from.rms, growth, whole)};

    /* Narrow terms add exactly until their sum outgrows them, so measurements can miss a bias. */
    const bool is_narrow = d->found.input_bits < d->found.accumulator_bits;
    if (has_biased_sums(&d->found) && is_narrow) {
        v.bound = fmax(v.bound, last.bound + to.bound - from.bound);
        v.typical = fmax(v.typical, last.typical + to.typical - from.typical);
        v.rms = fmax(v.rms, last.rms + to.rms - from.rms);
    } else if (d->found.rounding == ROUNDS_NEAREST && kind == CURVE_RTOL) {
        const double more = tolcal_chain_length(order, n) - tolcal_chain_length(order, n_max);
        const double bias = DOMINATED_BIAS * coarseness(d) * more;
        v = (curve_value){v.bound + bias, v.typical + bias, v.rms + bias};
    }
    return v;
}

static curve_value as_fitted(const curve *c, curve_kind kind, double n, double p)
{
    assert(n >= c->n_min && n <= c->n_max);
    double terms[TERM_COUNT];
    tolcal_terms_at(n, terms);
    const double beyond_knee = fmax(tolcal_tail_distance(kind, p), 0);
    const double bound = tolcal_weigh(c->knee, terms) + tolcal_weigh(c->slope, terms) * beyond_knee;
    /* Before the knee the bound stays put, and the estimate falls as a Gaussian's would. */
    const double before_knee = fmin(sqrt(log(p) / log(KNEE_PROBABILITY)), 1);
    return (curve_value){.bound = bound,
                         .typical = bound * c->typical * before_knee,
                         .rms = tolcal_weigh(c->rms, terms)};
}

/* At n, or at the largest measured size if n is past it. */
static curve_value up_to_range(const curve *c, curve_kind kind, double n, double p)
{
    assert(n > 0 && p > 0 && p < 1);
    const curve_value v = as_fitted(c, kind, fmin(fmax(n, c->n_min), c->n_max), p);
    if (n >= c->n_min || kind != CURVE_ATOL)
        return v;
    /* A shorter sum is no worse in absolute terms, and the unit has sqrt(n) in it. */
    const double growth = sqrt(c->n_min / n);
    return (curve_value){v.bound * growth, v.typical * growth, v.rms * growth};
}

/* Narrow terms mostly add exactly, and a run of trials may never see the rare sum that rounds. That
 * rounding is of a partial sum, whose tail is Bernstein's: Gaussian, unless one term dominates. */
static double rare_rounding(const device_curve *d, double n, double p)
{
    return coarseness(d) * fmax(normal_bound(p), log(2 / p) / sqrt(n));
}

curve_value tolcal_device_curve_at(const device_curve *d, double n, double p)
{
    const curve *const c = &d->curve;
    if (!is_probed(&d->found))
        return tolcal_curve_at(c, n, p);
    const curve_kind kind = kind_of_curve(c);
    curve_value v = up_to_range(c, kind, n, p);
    if (n > c->n_max)
        v = extend_device(d, kind, v, n, p);
    if (kind == CURVE_ATOL && d->found.input_bits < d->found.accumulator_bits)
        v.bound = fmax(v.bound, rare_rounding(d, n, p));
    if (kind == CURVE_RTOL && d->found.rounding == ROUNDS_NEAREST && acc_of(c) != TOLCAL_F64) {
        const tolcal_order order = order_held_to(&d->found, order_of(c));
        v.bound = fmax(v.bound, coarseness(d) * dominated_sum(order, n, p));
    }
    return v;
}

curve_value tolcal_curve_at(const curve *c, double n, double p)
{
    const curve_kind kind = kind_of_curve(c);
    const bool ieee = !strcmp(c->unit, unit_name(TOLCAL_FMA));
    curve_value v = up_to_range(c, kind, n, p);
    if (n > c->n_max)
        v = ieee ? extend_ieee(c, kind, v, n) : extend_tensor(c, kind, v, n, p);
    if (kind == CURVE_RTOL && ieee && acc_of(c) != TOLCAL_F64)
        v.bound = fmax(v.bound, dominated_sum(order_of(c), n, p));
    return v;
}
