/* What the nudged runs show of each element: the mean of its errors, and their variance. */
#ifndef TOLCAL_MOMENTS_H
#define TOLCAL_MOMENTS_H

#include "lib/kernel/precision.h"
#include "lib/kernel/record.h"
#include "lib/kernel/thresholds.h"

/* All but `mean`, `value` and `plain` are squares. */
typedef struct {
    double mean;        /* of the errors: their bias, and 1 / runs of their variance */
    double noise;       /* their variance */
    double value;       /* the mean of the exact values */
    double sensitivity; /* the variance of the exact value, over the relative one of the inputs */
    /* The mean error of the reference in its own types, and its mean square, as far as they are
     * trusted to excuse a bias. */
    double plain, reference;
    double bias_allowance;
    /* The variance to expect here, from the element's row, its column and its value, and not from
     * its own few errors. 0 if the element takes no part. */
    double pooled_variance;
} element_moments;

/* What may last beside the usual. Variances are relative to the mean square of the values. */
typedef struct {
    double stuck;            /* the variance of roundings that no nudge draws afresh */
    const float *stuck_rows; /* a control's bias in each row, or NULL */
    double stuck_trend;      /* and how much of it may be one gain or one offset */
    double noise_share;      /* more of the noise's variance, in any place but a trend */
    double approximation;    /* the caller's, which is a deviation */
    bool is_shifted;         /* the reference's own bias has been taken off the errors */
} bias_allowances;

typedef struct {
    const error_record *record;
    const noise_limit *limit;
    bias_allowances allowances;
    element_moments *elements;
    int64_t count;              /* of those that take part */
    double values, sensitivity; /* the mean of their squared values, and of their sensitivities */
    double usual_value, usual_sensitivity; /* the same, unless a few huge ones decide those */
    double usual_reference;                /* likewise, of tolcal_reference_noise() */
    noise_rates rates;                     /* of the limit */
    double constant_rate, typical_scale;   /* see constants_of() */
    double reference_bias;                 /* the mean square of the plain reference's */
    bool is_reference_poor;                /* in some row, its bias is not trusted */
    bool is_reference_noisy;               /* in some element, its noise is over `reference` */
} moments;

/* `nudge` is the size of the nudges. Release `elements` with free(). */
tolcal_status tolcal_take_moments(const error_record *r, const noise_limit *limit,
                                  const bias_allowances *allowances, double nudge, moments *m);

/* Tensor cores drop the low bits of a TF32 factor, which makes every output a little too small.
 * This takes such a gain out of the means. Unless TF32 `is_stated`, it must come with its noise. */
void tolcal_remove_truncation(moments *m, bool is_stated);

/* The variance of the reference in its own types, with as much of its bias as is trusted. */
double tolcal_reference_noise(const moments *m, int64_t i);

static inline bool takes_part(const element_moments *e)
{
    return e->pooled_variance > 0;
}

/* The mean square of an element's errors. */
static inline double total_square(const element_moments *e, int runs)
{
    return squared(e->mean) + e->noise * (runs - 1) / runs;
}

/* An estimate of the square of its bias. It may be negative. */
static inline double bias_square(const element_moments *e, int runs)
{
    return squared(e->mean) - e->noise / runs;
}

/* What may last of rounded constants. */
static inline double constants_of(const moments *m, const element_moments *e)
{
    return m->constant_rate * larger(squared(e->value) + e->sensitivity, m->typical_scale);
}

/* Roundings that are stuck are carried to an element as the inputs' are. */
static inline double stuck_variance(const moments *m, double value_square, double sensitivity)
{
    const double scale = m->values + m->sensitivity;
    return m->allowances.stuck > 0 && scale > 0
               ? m->allowances.stuck * m->values * ((value_square + sensitivity) / scale)
               : 0;
}

/* The variance that the caller's approximation allows one element of a line. */
static inline double approximation_of(const moments *m, const element_moments *e)
{
    return squared(m->allowances.approximation) * larger(squared(e->value), m->values);
}

#endif
