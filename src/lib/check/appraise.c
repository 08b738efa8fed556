/* tolcal_appraise(): what a fixed atol and rtol prove, and which ones a comparison needs. */
#include <stdlib.h>

#include "lib/library.h"
#include "lib/view.h"

/* What an allowance carries from earlier roundings is 8 to 14 standard deviations of a model that
 * errs on the wide side. The standard deviation of two sides' difference is measured as a share of
 * that, starting from a guess that counts as a few outputs. For a chance the guess is the usual
 * share, sqrt(2) / 14. For a tolerance it is one that leaves both sides their whole allowance. */
#define USUAL_SHARE 0.1
#define WEIGHT_OF_USUAL 2
#define WEIGHT_OF_SAFE 8

/* A normal variable passes this many standard deviations once in 10^11 draws. */
#define SAFE_DEVIATIONS 7

/* However exact these two sides are, another order of addition is left half of its allowance. */
#define LEAST_COVER 0.5

/* A kernel may avoid a cancellation that its reference's formula has, and a reference in double
 * does not feel it. An allowance this many times the errors seen is taken for such a case. */
#define MOST_OVER_SEEN 1000

/* With fewer outputs that differ, the largest difference is mostly luck. */
#define FEWEST_FOR_TAIL 32

/* A kernel's own noise is measured in a handful of runs, and may be half of the true one. */
#define OWN_DEVIATIONS 8

/* An output is taken to have cancelled if it is this many times smaller than its noise suggests. */
#define CANCELLED 4
#define OCTAVES 24

/* Tolerances that would pass half of the right output are not worth giving. One step of e5m2, the
 * coarsest type that has a fraction to speak of, is a quarter. */
#define COARSEST_USEFUL 0.5

/* Sizes are binned by their exponent and this many bits of their significand. */
#define BIN_BITS 4
#define BINS (2048 << BIN_BITS)

typedef struct {
    view actual, expected, exact, allowances, noise;
    const number_format *out;  /* the kernel's */
    const number_format *grid; /* the coarser of the two sides' */
    double cover;              /* how much of `carried` a tolerance must allow */
    bool shares_grid;          /* both sides are rounded to it */
    tolcal_comparison given;
} appraisal_inputs;

typedef struct {
    double actual, expected, exact;
    double size;    /* |exact| */
    double step;    /* of the grid */
    double carried; /* the allowance, less the output's last rounding */
    double own;     /* the RMS of the kernel's own noise, less that rounding too */
    double need;    /* the most by which two correct sides can differ */
} appraised_output;

typedef void output_visitor(const appraised_output *y, void *context);

/* The two sides' last roundings go opposite ways whenever a tie lies between them. */
static appraised_output describe_output(const appraisal_inputs *in, double actual, double expected,
                                        double exact, double allowance, double noise)
{
    appraised_output y = {.actual = actual, .expected = expected, .exact = exact};
    y.size = fabs(exact);
    y.step = step_at(in->grid, y.size);
    const double own_step = step_at(in->out, y.size + allowance);
    y.carried = larger(allowance - own_step / 2, 0);
    if (!in->given.is_faulty) {
        const double seen = fabs(actual - exact) + fabs(expected - exact) + y.step;
        y.carried = smaller(y.carried, MOST_OVER_SEEN * seen);
    }
    y.own = sqrt(larger(noise * noise - own_step * own_step / 12, 0));
    y.need = hypot(in->cover * y.carried, OWN_DEVIATIONS * y.own);
    y.need = larger(y.need, 2 * (fabs(actual - expected) - y.step));
    if (y.need > 0 || allowance > 0)
        y.need += step_at(in->grid, y.size + y.need);
    return y;
}

/* A NaN or an infinity matches or fails whatever the tolerance, so it is left out. */
static void visit_outputs(const appraisal_inputs *in, output_visitor *visit, void *context)
{
    for (int64_t first = 0; first < in->exact.count; first += CHUNK) {
        const int count = (int)min_i64(in->exact.count - first, CHUNK);
        double actual[CHUNK];
        double expected[CHUNK];
        double exact[CHUNK];
        double allowances[CHUNK];
        double noise[CHUNK];
        tolcal_read(&in->actual, first, count, actual);
        tolcal_read(&in->expected, first, count, expected);
        tolcal_read(&in->exact, first, count, exact);
        tolcal_read(&in->allowances, first, count, allowances);
        tolcal_read_or_fill(&in->noise, 0, first, count, noise);
        for (int i = 0; i < count; i++) {
            if (!isfinite(expected[i] + exact[i] + allowances[i] + noise[i]))
                continue;
            const bool is_usable = !in->given.is_faulty && isfinite(actual[i]);
            const appraised_output y =
                describe_output(in, is_usable ? actual[i] : exact[i], expected[i], exact[i],
                                allowances[i], noise[i]);
            visit(&y, context);
        }
    }
}

/* ---- How far apart the sides are ---- */

typedef struct {
    const appraisal_inputs *in;
    int64_t inexact;     /* the outputs that carry an error, and are not 0 */
    double log_relative; /* the sum of their log(carried / size) */
    /* Sums, with each output weighted by how much it can show. */
    double carried;
    double apart;  /* the sides from each other */
    double astray; /* the expected values from the exact ones */
    /* The outputs that differ, and the greatest share of its tolerance that one takes. */
    int64_t differing;
    double fullest;
    bool has_sign[2]; /* positive, and negative */
} difference_survey;

static double tolerance_at(const appraisal_inputs *in, double size)
{
    return in->given.atol + in->given.rtol * size;
}

/* Rounding two values leaves their mean distance as it was: they part by a whole step, with a
 * chance of distance / step. */
static double distance_on_grid(const appraisal_inputs *in, double x, double y)
{
    const double distance = fabs(round_to(in->grid, x) - round_to(in->grid, y));
    return isfinite(distance) ? distance : 0;
}

static void survey_difference(const appraised_output *y, void *context)
{
    difference_survey *const s = context;
    if (y->carried == 0)
        return;
    const double apart = distance_on_grid(s->in, y->actual, y->expected);
    const double weight = 1 / (y->carried + y->step);
    if (y->size > 0) {
        s->inexact++;
        s->has_sign[y->exact < 0] = true;
        s->log_relative += log(y->carried) - log(y->size);
    }
    s->carried += weight * y->carried;
    s->astray += weight * distance_on_grid(s->in, y->expected, y->exact);
    if (s->in->noise.array.data || apart == 0) /* a noisy kernel's errors are counted as `own` */
        return;
    s->apart += weight * apart;
    s->differing++;
    s->fullest = larger(s->fullest, fabs(y->actual - y->expected) / tolerance_at(s->in, y->size));
}

/* A kernel may happen to round just as its reference does. The next version of either need not, so
 * the reference's own errors count too. A normal variable's deviation is sqrt(pi / 2) times its
 * mean magnitude. */
static double measured_share(const difference_survey *s, double guess, double weight)
{
    const double seen = sqrt(M_PI / 2) * larger(s->apart, s->astray);
    return (seen + weight * guess) / (s->carried + weight);
}

/* Independent errors add in quadrature, so two whole allowances come to sqrt(2). A faulty kernel
 * does not show how much of its own it will take once it is mended. */
static double needed_cover(const difference_survey *s)
{
    if (s->in->given.is_faulty)
        return M_SQRT2;
    const double share = measured_share(s, M_SQRT2 / SAFE_DEVIATIONS, WEIGHT_OF_SAFE);
    return smaller(larger(SAFE_DEVIATIONS * share, LEAST_COVER), M_SQRT2);
}

/* ---- The chance of a failure ---- */

/* The integral of P(d > t) over t from x up, for a normal d of mean 0. */
static double tail_area(double x, double deviation)
{
    const double z = x / deviation;
    return deviation * (exp(-z * z / 2) / sqrt(2 * M_PI) - z * erfc(z / M_SQRT2) / 2);
}

/* Before they are rounded, the sides differ by a normal d. Where they lie within a step is uniform,
 * which averages P(|d| > t) over a window one step wide. With one side rounded it is centred on
 * the tolerance. With both, they part by whole steps, and it starts at the last one that passes. */
static double chance_beyond(double tolerance, double deviation, double step, bool shares_grid)
{
    if (step < 1e-3 * deviation)
        return erfc(tolerance / deviation / M_SQRT2);
    const double start = shares_grid ? floor(tolerance / step) * step : tolerance - step / 2;
    if (deviation == 0)
        return larger(-2 * start / step, 0);
    const double area = tail_area(start, deviation) - tail_area(start + step, deviation);
    return smaller(larger(2 * area / step, 0), 1);
}

typedef struct {
    const difference_survey *survey;
    double share;
    bool all_cancel;   /* the outputs are few and of both signs, so none need be near 0 this time */
    double relative;   /* the typical carried / size */
    double tightening; /* multiplies the tolerances */
    double log_passing; /* of the chance that every output passes */
} flake_sum;

static double chance_at(const flake_sum *sum, double size, double deviation)
{
    const appraisal_inputs *const in = sum->survey->in;
    const double tolerance = sum->tightening * tolerance_at(in, size);
    const double step = step_at(in->grid, size);
    if (tolerance > SAFE_DEVIATIONS * deviation + step)
        return 0;
    return chance_beyond(tolerance, deviation, step, in->shares_grid);
}

/* An output whose terms cancelled would, on another seed, land anywhere near zero with the same
 * noise. How near it came this time is luck, so its size is averaged over, an octave at a time. */
static void add_chance(const appraised_output *y, void *context)
{
    flake_sum *const sum = context;
    const double deviation = hypot(sum->share * y->carried, y->own);
    const double near_zero = sum->all_cancel ? 2 * y->size : y->carried / sum->relative / CANCELLED;
    const double atol = sum->tightening * sum->survey->in->given.atol;
    if (y->need == 0 || atol > SAFE_DEVIATIONS * deviation + 2 * y->step)
        return;
    double chance = 0;
    if (y->size < near_zero) {
        for (int octave = 1; octave <= OCTAVES; octave++) {
            const double width = power_of_two(-octave);
            chance += width * chance_at(sum, 1.5 * width * near_zero, deviation);
        }
    } else {
        chance = chance_at(sum, y->size, deviation);
    }
    if (chance > 0)
        sum->log_passing += log1p(-chance);
}

static double chance_of_failing(const difference_survey *s, double share, double tightening)
{
    flake_sum sum = {.survey = s, .share = share, .tightening = tightening};
    sum.all_cancel = s->inexact < FEWEST_FOR_TAIL && s->has_sign[0] && s->has_sign[1];
    sum.relative = s->inexact ? exp(s->log_relative / (double)s->inexact) : INFINITY;
    visit_outputs(s->in, add_chance, &sum);
    return 0 - expm1(sum.log_passing);
}

/* The errors of one or two roundings are bounded, and have shorter tails than normal ones. So the
 * share is moved, within reason, until the worst output seen is as bad as half of all seeds give.
 */
static double flake_chance(const difference_survey *s)
{
    const double share = measured_share(s, USUAL_SHARE, WEIGHT_OF_USUAL);
    double low = share / 3;
    double high = share * 1.5;
    if (s->differing < FEWEST_FOR_TAIL || !(s->fullest < 1))
        return chance_of_failing(s, share, 1);
    if (chance_of_failing(s, high, 1) == 0)
        return 0;
    while (high > 1.05 * low) {
        const double middle = sqrt(low * high);
        if (chance_of_failing(s, middle, s->fullest) > 0.5)
            high = middle;
        else
            low = middle;
    }
    return chance_of_failing(s, high, 1);
}

/* Sides that agree in every bit are equal by construction, unless independent ones would agree on
 * one seed in a hundred. A test that allows no difference says itself that they are. */
static bool may_agree_by_luck(const difference_survey *s)
{
    const double share = measured_share(s, USUAL_SHARE, WEIGHT_OF_USUAL);
    return s->in->given.atol + s->in->given.rtol > 0 &&
           (s->inexact < FEWEST_FOR_TAIL || chance_of_failing(s, share, 0) < 0.99);
}

/* ---- The tolerances to suggest ---- */

typedef struct {
    const number_format *grid;
    int64_t count;    /* of the outputs that are not exact, nor 0 */
    double log_sizes; /* and the sum of theirs */
    double smallest, need_at_smallest;
    double *needs;                /* the greatest in each bin of sizes */
    uint64_t first_bin, last_bin; /* of those in use */
} need_survey;

static void survey_need(const appraised_output *y, void *context)
{
    need_survey *const s = context;
    if (y->need == 0)
        return;
    if (y->size > 0) {
        s->count++;
        s->log_sizes += log(y->size);
    }
    if (y->size < s->smallest) {
        s->smallest = y->size;
        s->need_at_smallest = y->need;
    }
    const uint64_t bin = double_bits(y->size) >> (52 - BIN_BITS);
    s->needs[bin] = larger(s->needs[bin], y->need);
    s->first_bin = bin < s->first_bin ? bin : s->first_bin;
    s->last_bin = bin > s->last_bin ? bin : s->last_bin;
}

/* The least number of one significant digit that is not below x. */
static double up_to_one_digit(double x)
{
    if (!(x > 1e-300))
        return x > 0 ? 1e-300 : 0;
    const double exponent = floor(log10(x));
    if (exponent >= 0)
        return ceil(x / pow(10, exponent)) * pow(10, exponent);
    return ceil(x * pow(10, -exponent)) / pow(10, -exponent);
}

/* Whatever rtol is, the smallest output seen may be smaller still on another seed. */
static double atol_beside(const need_survey *s, double rtol)
{
    double atol = larger(s->need_at_smallest, step_at(s->grid, 0));
    for (uint64_t bin = s->first_bin; bin <= s->last_bin; bin++)
        if (s->needs[bin] > atol)
            atol = larger(atol, s->needs[bin] - rtol * double_from_bits(bin << (52 - BIN_BITS)));
    return up_to_one_digit(atol);
}

/* Of the pairs that cover every output's need, the one that is tightest for a typical output. rtol
 * is at least a step of the grid, which two sides of any size may part by. */
static void suggest_tolerances(const need_survey *s, tolcal_appraisal *a)
{
    if (isinf(s->smallest)) /* every output is exact */
        return;
    const double typical = exp(s->log_sizes / (double)max_i64(s->count, 1));
    double least = INFINITY;
    double rtol = up_to_one_digit(2 * unit_roundoff(s->grid));
    while (rtol < 1 && rtol * typical < least) {
        const double atol = atol_beside(s, rtol);
        if (atol + rtol * typical < least) {
            least = atol + rtol * typical;
            a->atol = atol;
            a->rtol = rtol;
        }
        rtol = up_to_one_digit(1.05 * rtol);
    }
}

/* ---- The values as they are ---- */

typedef struct {
    double largest;             /* of the expected values */
    double differences, values; /* sums of squares */
    int64_t numbers, unequal, failures;
} value_survey;

/* `failures` counts those that are outside that atol and rtol. */
static value_survey survey_values(const appraisal_inputs *in, double atol, double rtol)
{
    value_survey s = {0};
    for (int64_t first = 0; first < in->actual.count; first += CHUNK) {
        const int count = (int)min_i64(in->actual.count - first, CHUNK);
        double actual[CHUNK];
        double expected[CHUNK];
        tolcal_read(&in->actual, first, count, actual);
        tolcal_read(&in->expected, first, count, expected);
        for (int i = 0; i < count; i++) {
            if (!isfinite(expected[i]))
                continue;
            const double difference = fabs(actual[i] - expected[i]);
            const double size = fabs(in->given.is_relative_to_actual ? actual[i] : expected[i]);
            s.largest = larger(s.largest, fabs(expected[i]));
            s.differences += difference * difference;
            s.values += expected[i] * expected[i];
            s.numbers++;
            s.unequal += difference != 0;
            s.failures += !(difference <= atol + rtol * size);
        }
    }
    return s;
}

/* An error of f times every output first shows in the largest, once f * largest is over
 * atol + rtol * largest. */
static double resolution_of(double atol, double rtol, double largest)
{
    return largest > 0 ? rtol + atol / largest : INFINITY;
}

static const char *obstacle_to(const appraisal_inputs *in, const tolcal_appraisal *a, bool is_exact)
{
    const value_survey s = survey_values(in, a->atol, a->rtol);
    const bool has_none = !is_exact && a->rtol == 0;
    if (has_none ||
        (s.largest > 0 && resolution_of(a->atol, a->rtol, s.largest) >= COARSEST_USEFUL))
        return "rounding may move these outputs by half of their size, so no fixed tolerance tells "
               "right from wrong. Use inputs on which less cancels, or assert_kernel";
    if (s.failures)
        return "the kernel is further off than rounding explains. Mend it, or state its precision "
               "or its approximation";
    return NULL;
}

static tolcal_status suggest_and_check(appraisal_inputs *in, const value_survey *values,
                                       tolcal_appraisal *a)
{
    difference_survey survey = {.in = in};
    visit_outputs(in, survey_difference, &survey);
    in->cover = needed_cover(&survey);

    need_survey needs = {.grid = in->grid, .smallest = INFINITY, .first_bin = BINS};
    needs.needs = calloc(BINS, sizeof *needs.needs);
    if (!needs.needs)
        return TOLCAL_NO_MEMORY;
    visit_outputs(in, survey_need, &needs);
    suggest_tolerances(&needs, a);
    free(needs.needs);
    a->obstacle = obstacle_to(in, a, isinf(needs.smallest));
    a->flake_chance = values->unequal || may_agree_by_luck(&survey) ? flake_chance(&survey) : 0;
    return TOLCAL_OK;
}

static tolcal_status appraise_outputs(appraisal_inputs *in, tolcal_appraisal *a)
{
    const tolcal_comparison *const c = &in->given;
    const value_survey s = survey_values(in, c->atol, c->rtol);
    const double at_zero = c->atol + (c->is_relative_to_actual ? 0 : c->rtol * s.largest);
    a->largest = s.largest;
    a->resolution = resolution_of(c->atol, c->rtol, s.largest);
    a->zeros_pass = s.largest > 0 && s.largest <= at_zero;
    a->difference = s.unequal ? sqrt(s.differences / s.values) : 0;
    a->has_no_numbers = in->actual.count && !s.numbers;
    if (c->exact)
        return suggest_and_check(in, &s, a);
    a->flake_chance = a->atol = a->rtol = NAN;
    a->obstacle = "the exact values are not known";
    return TOLCAL_OK;
}

static tolcal_status view_comparison(appraisal_inputs *in, char *message)
{
    const tolcal_comparison *const c = &in->given;
    const struct {
        const tolcal_array *array;
        const char *name;
        view *view;
    } arrays[] = {{c->actual, "actual", &in->actual},
                  {c->expected, "expected", &in->expected},
                  {c->exact, "exact", &in->exact},
                  {c->allowances, "allowances", &in->allowances},
                  {c->noise, "noise", &in->noise}};
    const int count = c->noise ? 5 : 4;
    for (int i = 0; i < (c->exact || c->allowances ? count : 2); i++) {
        if (!arrays[i].array)
            return invalid(message, "the comparison lacks %s", arrays[i].name);
        if (tolcal_view(arrays[i].array, arrays[i].name, arrays[i].view, message))
            return TOLCAL_INVALID;
        if (!is_float(arrays[i].view->array.dtype))
            return invalid(message, "%s must be of a floating-point type", arrays[i].name);
        if (!tolcal_same_shape(arrays[i].view, &in->actual))
            return invalid(message, "%s differs in shape from actual", arrays[i].name);
    }
    if (!(c->atol >= 0 && c->rtol >= 0))
        return invalid(message, "atol and rtol must be 0 or more, not %g and %g", c->atol, c->rtol);
    const number_format *const other = format_of(in->expected.array.dtype);
    in->out = format_of(in->actual.array.dtype);
    in->grid = other->precision < in->out->precision ? other : in->out;
    in->shares_grid = other->precision == in->out->precision;
    return TOLCAL_OK;
}

tolcal_status tolcal_appraise(const tolcal_comparison *comparison, tolcal_appraisal *appraisal)
{
    appraisal_inputs in = {.given = COPY_OR_DEFAULT(tolcal_comparison, comparison)};
    tolcal_appraisal own = {0};
    tolcal_status status = view_comparison(&in, own.message);
    if (status == TOLCAL_OK)
        status = appraise_outputs(&in, &own);
    if (appraisal)
        *appraisal = own;
    return status;
}
