/* The calibrated rule. */
#include "core/calibrated.h"

#include "core/fused.h"
#include "core/output.h"
#include "core/pointwise.h"
#include "core/reduction.h"

error_bound tolcal_calibrated_bound(const error_model *model, int64_t n)
{
    const tolcal_spec *const s = &model->spec;
    error_bound b;
    if (is_pointwise(s->op))
        b = tolcal_pointwise_bound(model);
    else if (is_fused(s->op))
        b = tolcal_fused_bound(model, (double)n);
    else
        b = tolcal_reduction_bound(model, (double)n);
    const bool is_plain_zero = is_reduction(s->op) && n == 0 && s->beta.value == 0;
    if (!is_plain_zero)
        tolcal_round_output(&b, s);
    return b;
}

/* The median of the largest of `count` normals' magnitudes. It is the z at which count times the
 * tail, sqrt(2 / pi) exp(-z^2 / 2) / z, is ln 2; solved by one step from z^2 = 2 depth. */
static double largest_normal(double count)
{
    const double median_of_one_squared = 0.45;
    const double depth = log(count / log(2)) + 0.5 / count; /* the second term suits small counts */
    return sqrt(fmax(2 * depth - log(PI * depth), median_of_one_squared));
}

expectation tolcal_expect(const tolcal_spec *s, const error_bound *b, double scale)
{
    const number_format *const out = format_of(s->out);
    const double deviations = largest_normal((double)s->outputs);
    const double rounding = sqrt(b->output_roundings) * RMS_ROUNDING * unit_roundoff(out);
    const double pointwise = is_reduction(s->op) ? 0 : b->rms_relative;
    /* A curve has one estimate of its own slack, which may overshoot at some sizes. */
    const double largest_per_scale = fmax(b->typical_per_scale, b->rms_per_scale * deviations);

    expectation e = {.result = hypot(b->result_per_scale * scale, s->beta.value * s->scale_c)};
    e.largest_result = e.result * deviations;
    e.rms = hypot(b->rms_per_scale * scale, hypot(rounding, pointwise) * e.result);
    e.rms = hypot(e.rms, sqrt(b->output_roundings / 12.0) * step_at(out, 0)); /* among subnormals */
    e.largest = largest_per_scale * scale + pointwise * e.largest_result +
                rounding_allowance(s, b->output_roundings, e.largest_result, 0);
    e.rms_relative = hypot(b->rms_relative, rounding);
    return e;
}
