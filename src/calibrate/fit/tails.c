/* From one series of tallies to the points that a curve must cover. */
#include "calibrate/fit/tails.h"

#include <gsl/gsl_cdf.h>

#include "calibrate/fit/quantiles.h"

#define RISK 0.01 /* of each upper bound lying too low; the envelope then takes their largest */

/* A slope taken from k errors beyond a threshold has a standard error of 1 / sqrt(k), and the
 * bounds allow for that. So these counts trade looseness against trials, and leave the promise
 * alone. */
#define EXCEEDANCES 1000.0 /* the k that is aimed for: 3% */
#define TAIL_TRIALS 30000  /* from here on a size shows its own tail: k is at least 300, or 6% */
/* The most trials that count as the tail, with and without TAIL_TRIALS. Nearer the centre it is not
 * yet straight. */
#define TAIL_SHARE 0.01
#define SHORT_TAIL_SHARE 0.05

/* Errors beyond a quantile for it to be taken as it stands. Their count is then within 14%, which
 * moves the quantile by a seventh of one slope. */
#define WELL_SEEN 50.0
/* And for its lower bound to be of use: the count is then under 19, at RISK. */
#define FEWEST_BEYOND 10.0

/* One outlier can make a sample's kurtosis anything. This is twice the scatter of a product of two
 * normals, whose kurtosis of 9 is the highest among the zero-mean terms that are measured. */
#define MOST_SCATTER 8

/* A serial sum's tail steepens towards its limit, sqrt(8) / pi = 0.90 RMS for each factor e in
 * probability, from the 0.8 that is seen at 1e-3. */
#define STEEPENING 1.125

typedef struct {
    double knee, slope;           /* upper bounds */
    double best_knee, best_slope; /* best estimates */
} tail_line;

/* Unlike fmax(), this hands a NaN on, so that estimate_points() sees it. */
static double at_least(double x, double floor)
{
    return isnan(floor) || x < floor ? floor : x;
}

/* The mean of tolcal_tail_distance() beyond p, less its value at p: 1 for an exponential tail. */
static double mean_distance_beyond(curve_kind kind, double p)
{
    const int steps = 1000;
    double sum = 0;
    for (int i = 0; i < steps; i++)
        sum += tolcal_tail_distance(kind, p * (i + 0.5) / steps);
    return sum / steps - tolcal_tail_distance(kind, p);
}

double mean_excess(const tally *t, double p)
{
    const int steps = (int)fmin(p * (double)t->count, 1000);
    double sum = 0;
    for (int i = 0; i < steps; i++)
        sum += tally_quantile(t, p * (i + 0.5) / steps);
    return sum / steps - tally_quantile(t, p);
}

/* The number of errors beyond a true quantile is Poisson; read the tally where it may really be. */
static double quantile_bound(const tally *t, double p, bool upper)
{
    const double beyond = p * (double)t->count;
    const double shifted = upper ? gamma_below(RISK, beyond) : gamma_above(RISK, beyond);
    return isnan(shifted) ? NAN : tally_quantile(t, shifted / (double)t->count);
}

/* The slope is the mean excess over a threshold, which is the maximum-likelihood estimate for a
 * straight tail; its sampling distribution is a gamma. */
static tail_line line_through(const tally *t, curve_kind kind)
{
    const double count = (double)t->count;
    const double p = fmin(fmax(EXCEEDANCES / count, KNEE_PROBABILITY),
                          count < TAIL_TRIALS ? SHORT_TAIL_SHARE : TAIL_SHARE);
    const double beyond = p * count;
    const double before_knee = -tolcal_tail_distance(kind, p);

    tail_line line = {.best_slope = fmax(mean_excess(t, p), 0) / mean_distance_beyond(kind, p)};
    line.slope = line.best_slope * beyond / gamma_below(RISK, beyond);
    line.best_knee = tally_quantile(t, p) + line.best_slope * before_knee;
    line.knee = quantile_bound(t, p, true) + line.slope * before_knee;
    line.slope *= kind == CURVE_RTOL ? 1 : STEEPENING;

    /* Where the tail bends upwards, the line must still clear every quantile that was seen. */
    for (int decade = 1; KNEE_PROBABILITY * pow(0.1, decade) * count >= WELL_SEEN; decade++) {
        const double deeper = KNEE_PROBABILITY * pow(0.1, decade);
        line.slope = at_least(line.slope, (tally_quantile(t, deeper) - line.knee) /
                                              tolcal_tail_distance(kind, deeper));
    }
    return line;
}

static double deviation_of(const tally *t)
{
    return sqrt(fmax(pow(tally_rms(t), 2) - pow(tally_mean(t), 2), 0));
}

/* How much a sample variance scatters, against a Gaussian sample's: (kurtosis - 1) / 2. */
static double variance_scatter(const tally *t)
{
    const double centre = fabs(tally_mean(t));
    double fourth = 0;
    for (int i = 1; i < TALLY_BINS; i++)
        fourth += (double)t->bins[i] *
                  pow(fmax((tally_edge(t, i) + tally_edge(t, i + 1)) / 2 - centre, 0), 4);
    const double kurtosis = fourth / (double)t->count / pow(deviation_of(t), 4);
    return isfinite(kurtosis) ? fmin(fmax((kurtosis - 1) / 2, 1), MOST_SCATTER) : 1;
}

/* A tail's shape changes slowly with n, and grows lighter. So a size with few trials takes the
 * shape of the nearest one with many, and gives it its own centre and spread. */
static tail_line borrowed_line(const tally *t, const tally *lender, tail_line shape)
{
    const double count = (double)t->count;
    const double freedom = fmax((count - 1) / variance_scatter(lender), 1);
    const double spread = deviation_of(t) * sqrt(freedom / (2 * gamma_below(RISK, freedom / 2)));
    const double centre = fabs(tally_mean(t));
    const double lent_centre = fabs(tally_mean(lender));
    const double unit = deviation_of(lender);
    const double scale = unit > 0 ? spread / unit : 0;
    const double best_scale = unit > 0 ? deviation_of(t) / unit : 0;
    return (tail_line){.knee = centre + gsl_cdf_ugaussian_Qinv(RISK) * spread / sqrt(count) +
                               (shape.knee - lent_centre) * scale,
                       .slope = shape.slope * scale,
                       .best_knee = centre + (shape.best_knee - lent_centre) * best_scale,
                       .best_slope = shape.best_slope * best_scale};
}

/* Whatever shape was borrowed, it is no lighter than a Gaussian, nor than what was seen. */
static tail_line at_least_as_seen(tail_line line, const tally *t, curve_kind kind)
{
    const double z_knee = gsl_cdf_ugaussian_Qinv(KNEE_PROBABILITY);
    const double z_deep = gsl_cdf_ugaussian_Qinv(TYPICAL_PROBABILITY);
    const double p = fmax(FEWEST_BEYOND / (double)t->count, KNEE_PROBABILITY);
    line.slope = at_least(line.slope, deviation_of(t) * (z_deep - z_knee) /
                                          tolcal_tail_distance(kind, TYPICAL_PROBABILITY));
    line.knee = at_least(line.knee, fabs(tally_mean(t)) + z_knee * deviation_of(t));
    line.knee = at_least(line.knee, p < 0.5 ? quantile_bound(t, p, false) : 0);
    return line;
}

/* The nearest size below with a tail of its own, else the one with the most trials. Sizes at which
 * sums are mostly exact have no shape to lend. */
static int lender_for(const measurement *const *series, int count, int borrower)
{
    int most = 0;
    for (int i = borrower; i >= 0; i--)
        if (series[i]->tally.count >= TAIL_TRIALS &&
            (i == borrower || 2 * series[i]->tally.bins[0] < series[i]->tally.count))
            return i;
    for (int i = 1; i < count; i++)
        most = series[i]->tally.count >= series[most]->tally.count ? i : most;
    const tally *const t = &series[most]->tally;
    if (t->count < FEWEST_TAIL_TRIALS)
        return -1;
    return 2 * t->bins[0] < t->count ? most : borrower;
}

const char *estimate_points(const measurement *const *series, int count, curve_kind kind,
                            point *points)
{
    for (int i = 0; i < count; i++) {
        const int lender = lender_for(series, count, i);
        if (lender < 0)
            return "no size has the 2000 trials that a tail needs; measure a small n more often";
        const tally *const t = &series[i]->tally;
        const tally *const shape = &series[lender]->tally;
        tail_line line = {0};
        if (shape->count >= FEWEST_TAIL_TRIALS)
            line = line_through(shape, kind);
        if (lender != i || t->count < FEWEST_TAIL_TRIALS)
            line = at_least_as_seen(borrowed_line(t, shape, line), t, kind);
        points[i] = (point){
            .n = (double)series[i]->c.n,
            .rms = tally_rms(t) / (1 + sqrt(variance_scatter(shape) / (2 * (double)t->count))),
            .knee = line.knee,
            .deep = line.knee + line.slope * tolcal_tail_distance(kind, DEEP_PROBABILITY),
            .typical =
                line.best_knee + line.best_slope * tolcal_tail_distance(kind, TYPICAL_PROBABILITY),
            .doubt = line.best_knee > 0 ? fmax(line.knee / line.best_knee, 1) : 1};
        if (!isfinite(points[i].rms + points[i].knee + points[i].deep + points[i].typical))
            return "the bound on a tail is not a finite number";
    }
    return NULL;
}
