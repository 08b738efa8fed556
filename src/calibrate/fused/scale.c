/* Choosing the unit of a fused op's errors: |y| + w rms(y). A softmax errs in proportion to each
 * output, so its w is 0. A layer norm's small outputs are differences, and need a w near 1. */
#include "calibrate/fused/scale.h"

#include <gsl/gsl_fit.h>

#include "calibrate/fused/trials.h"
#include "core/curve_table.h"
#include "io/diag.h"

/* A pilot ends at whichever comes first. Its seed is fixed, so that all shards choose alike. */
#define PILOT_OUTPUTS (1 << 16)
#define PILOT_CALLS 256
#define PILOT_INPUTS (1 << 24)

static const double weights[] = {0, 1.0 / 32, 1.0 / 16, 1.0 / 8, 1.0 / 4, 1.0 / 2, 1};

/* At the best w, small and large outputs err alike as deep as the pilot looks. But a small output's
 * error is a product of random factors, and has the heavier tail. With w this much larger, the tail
 * that is measured stays the one that counts. */
#define HEAVIER_TAIL 4
#define LARGEST_WEIGHT 2 /* past this, large outputs' errors would have the heavier tail */

/* A w below 1/4 is safe only if small outputs were seen to have small errors. */
#define SMALL_OUTPUT (1.0 / 16) /* of the RMS */
#define WEIGHT_UNLESS_SEEN 0.25

/* Where under an eighth of the outputs show an error, as when a 16-bit result hides it, the pilot
 * says too little. Then rtol is mostly that type's rounding, whatever w is. */
#define FEW_ERRORS (1.0 / 8)
#define WEIGHT_IF_HIDDEN 1

typedef struct {
    double size, error;
} output;

typedef struct {
    output *items; /* the finite ones */
    int64_t count;
    double rms;
} pilot;

static bool run_pilot(const backend *b, const test_case *c, pilot *p)
{
    const fused_op op = {.backend = b, .c = c};
    double squares = 0;
    int64_t inputs = 0;
    bool ok = true;
    for (int number = 0;
         ok && number < PILOT_CALLS && p->count < PILOT_OUTPUTS && inputs < PILOT_INPUTS;
         number++) {
        fused_call call;
        ok = make_call(&op, call_seed(c, 0, number), 1, &call) == CALL_DONE;
        for (int i = 0; i < call.inputs.count; i++)
            inputs += count_of(&call.inputs.items[i]);
        for (int64_t i = 0; i < call.count; i++) {
            const output o = {fabs(call.exact[i]), output_error(&call, c, i)};
            if (!isfinite(o.size + o.error))
                continue;
            *APPEND(p) = o;
            squares += o.size * o.size;
        }
        free_call(&call);
    }
    p->rms = sqrt(squares / (double)p->count);
    return ok && ((p->rms > 0 && p->rms < LARGEST_FACTOR) ||
                  fail("cannot measure %s in %s: its results are all zero, or none is finite",
                       case_op_name(c), dtype_name(c->dtype)));
}

/* The logarithm of a typical output's allowance, if the limit is the pilot's largest error. */
static double cost_of(const pilot *p, double weight)
{
    double limit = 0;
    double log_sum = 0;
    int64_t counted = 0;
    for (const output *o = p->items; o < p->items + p->count; o++) {
        const double unit = o->size + weight * p->rms;
        if (o->error > 0)
            limit = fmax(limit, o->error / unit);
        if (o->size > 0) {
            log_sum += log(unit);
            counted++;
        }
    }
    return limit > 0 ? log(limit) + log_sum / (double)counted : 0;
}

static double best_weight(const pilot pilots[PILOT_SIZES])
{
    int64_t outputs = 0;
    int64_t with_error = 0;
    bool has_small_output = false;
    for (const pilot *p = pilots; p < pilots + PILOT_SIZES; p++)
        for (const output *o = p->items; o < p->items + p->count; o++) {
            outputs++;
            with_error += o->error > 0;
            has_small_output |= o->size > 0 && o->size < SMALL_OUTPUT * p->rms;
        }
    if ((double)with_error < FEW_ERRORS * (double)outputs)
        return WEIGHT_IF_HIDDEN;

    double best = WEIGHT_IF_HIDDEN;
    double least_cost = INFINITY;
    for (int i = 0; i < COUNT_OF(weights); i++) {
        double cost = 0;
        for (int size = 0; size < PILOT_SIZES; size++)
            cost += cost_of(&pilots[size], weights[i]);
        if (cost < least_cost && (has_small_output || weights[i] >= WEIGHT_UNLESS_SEEN)) {
            least_cost = cost;
            best = weights[i];
        }
    }
    return fmin(HEAVIER_TAIL * best, LARGEST_WEIGHT);
}

/* As a table holds it, so that what is measured now is in the very unit that is stored. */
static double as_stored(double x)
{
    char text[32];
    snprintf(text, sizeof text, "%.3g", x);
    return strtod(text, NULL);
}

/* The RMS as a power of n. It need not fit well: the curves take up whatever it misses. */
static void fit_power(const test_case cases[PILOT_SIZES], const pilot pilots[PILOT_SIZES],
                      output_scale *scale)
{
    double log_n[PILOT_SIZES];
    double log_rms[PILOT_SIZES];
    for (int i = 0; i < PILOT_SIZES; i++) {
        log_n[i] = log((double)cases[i].n);
        log_rms[i] = log(pilots[i].rms);
    }
    double intercept = log_rms[0];
    double power = 0;
    double unused[4];
    if (cases[0].n != cases[PILOT_SIZES - 1].n)
        gsl_fit_linear(log_n, 1, log_rms, 1, PILOT_SIZES, &intercept, &power, &unused[0],
                       &unused[1], &unused[2], &unused[3]);
    scale->rms = as_stored(exp(intercept));
    scale->rms_power =
        as_stored(round(100 * fmin(fmax(power, -STEEPEST_POWER), STEEPEST_POWER)) / 100 + 0.0);
}

bool choose_output_scale(const backend *b, const test_case cases[PILOT_SIZES], output_scale *scale)
{
    pilot pilots[PILOT_SIZES] = {{0}};
    bool ok = true;
    for (int i = 0; ok && i < PILOT_SIZES; i++)
        ok = run_pilot(b, &cases[i], &pilots[i]);
    if (ok) {
        fit_power(cases, pilots, scale);
        scale->weight = best_weight(pilots);
    }
    for (int i = 0; i < PILOT_SIZES; i++)
        free(pilots[i].items);
    return ok;
}
