/* The error of a fused op, up to but not including the rounding of its output.
 *
 * An output y at size n has its error counted in units of
 *
 *     u * (|y| + absolute * n^absolute_power)
 *
 * where u is f32's unit roundoff. The outputs of one row share their roundings, such as that of a
 * softmax's denominator. So a trial is a row of `row_length` outputs, or of n if that is 0, and its
 * error is the row's largest. A curve holds that error times sqrt(n), which lets it fall with n as
 * well as rise. */
#ifndef TOLCAL_FUSED_H
#define TOLCAL_FUSED_H

#include "core/bound.h"
#include "core/choose.h"

/* Takes the spec's curves into model->own[0], or says why the profile cannot answer. */
tolcal_status tolcal_choose_fused(error_model *model, char *message);

error_bound tolcal_fused_bound(const error_model *model, double n);

/* The error, in that unit, which a row exceeds with probability p. */
curve_value tolcal_fused_curve_at(const curve *c, double n, double p);

/* The inputs that the model's table is for, in words. */
static inline const char *fused_inputs(const error_model *model)
{
    int i = 0;
    while (dtype_of_curve(model->own[0].curves[i]) != model->spec.dtype)
        i++;
    return ((const scoped_curve *)model->own[0].curves[i])->scope.remark;
}

static inline double absolute_part(const curve_scope *scope, double n)
{
    return scope->absolute * pow(n, scope->absolute_power);
}

#endif
