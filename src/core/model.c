/* From the chosen curves to a tolerance: the rule, the user's overrides, and warnings. */
#include "core/model.h"

#include "core/calibrated.h"
#include "core/nvfuser.h"
#include "core/output.h"
#include "core/ranges.h"

error_bound tolcal_model_at(const error_model *model, int64_t n)
{
    assert(n >= 0 && n <= MAX_TERMS);
    error_bound b = tolcal_calibrated_bound(model, n);
    if (model->spec.rule == TOLCAL_NVFUSER)
        tolcal_nvfuser_rule(model, n, &b);
    tolcal_overrule(&b, &model->spec);
    b.notes |= model->notes;
    return b;
}

static uint64_t warnings(const tolcal_spec *s, int64_t n, const tolcal_tolerance *t,
                         const expectation *e)
{
    if (!is_reduction(s->op) || !is_float(s->out) || e->result == 0)
        return 0;
    const double room = fmin(format_of(s->out)->max, format_of(s->acc)->max);
    const double same_sign_result = e->result * sqrt((double)n);
    uint64_t notes = 0;
    if (t->atol + t->rtol * e->result >= e->result)
        notes |= TOLCAL_TOO_WIDE;
    if (e->largest_result > room)
        notes |= TOLCAL_OVERFLOWS;
    else if (same_sign_result > room && is_float(s->acc) && s->signs != TOLCAL_MIXED_SIGNS)
        notes |= TOLCAL_MAY_OVERFLOW;
    return notes;
}

void tolcal_model_tolerance(const error_model *model, int64_t n, double scale, tolcal_tolerance *t)
{
    const tolcal_spec *const s = &model->spec;
    const error_bound b = tolcal_model_at(model, n);
    const expectation e = tolcal_expect(s, &b, scale);
    *t = (tolcal_tolerance){.atol = atol_of(&b, scale, s->scale_c),
                            .rtol = b.rtol,
                            .rms = e.rms,
                            .typical_max = e.largest,
                            .rms_relative = e.rms_relative,
                            .profile = model->profile_name};
    t->notes = b.notes | warnings(s, n, t, &e);
}

tolcal_status tolcal_answer(const tolcal_spec *spec, const tolcal_profile *fallback,
                            tolcal_tolerance *tolerance)
{
    error_model model;
    *tolerance = (tolcal_tolerance){.atol = NAN, .rtol = NAN, .profile = ""};
    if (tolcal_model_init(&model, spec, fallback, tolerance->message) ||
        tolcal_check_range(&model.spec, tolerance->message))
        return TOLCAL_INVALID;
    tolcal_model_tolerance(&model, spec->n, term_scale(&model.spec), tolerance);
    return TOLCAL_OK;
}
