/* The size of one op's own error, from the profile's curves, for whatever reruns a computation. */
#include "lib/noise/noise.h"

#include "core/worst_case.h"
#include "lib/library.h"
#include "lib/noise/function.h"
#include "lib/noise/sum.h"

/* A sum's tail is heavier than a Gaussian's, so its noise is that of the Gaussian which reaches the
 * calibrated bound at this chance. It is the lowest that `tolcal verify` checks up to n = 4,096. */
#define MATCHED_CHANCE 1e-4

static tolcal_spec pointwise_spec(const tolcal_spec *words, tolcal_dtype computed)
{
    return (tolcal_spec){.dtype = computed,
                         .unit = words->unit == TOLCAL_APPROX ? TOLCAL_APPROX : TOLCAL_FMA,
                         .scale = 1e-100}; /* what grows with the argument is given apart */
}

/* Takes the errors that were measured on the op's own arguments, and in their own type. */
static void narrow_to_arguments(error_model *model, const tolcal_spec *words, tolcal_dtype dtype)
{
    tolcal_spec own = model->spec;
    own.low = words->low;
    own.high = words->high;
    if (dtype && is_float(dtype))
        own.dtype = dtype;
    model->function = tolcal_function_error(&own);
}

static tolcal_dtype factor_type(const tolcal_spec *words, tolcal_dtype dtype, tolcal_dtype computed)
{
    if (!dtype || !is_float(dtype) || computed == TOLCAL_F64)
        return computed;
    return dtype == TOLCAL_F32 && words->dtype == TOLCAL_TF32 ? TOLCAL_TF32 : dtype;
}

static tolcal_spec sum_spec(const tolcal_spec *words, tolcal_op op, const tolcal_dtype operands[2],
                            tolcal_dtype computed)
{
    tolcal_spec s = {.dtype = computed,
                     .acc = words->acc,
                     .order = words->order,
                     .partial = words->partial,
                     .split_k = words->split_k};
    if (op != TOLCAL_DOT)
        return s;
    if (computed == TOLCAL_F32 && (!words->acc || words->acc == TOLCAL_F32))
        s.promote_every = words->promote_every;
    s.dtype = factor_type(words, operands[0], computed);
    s.dtype_b = factor_type(words, operands[1], computed);
    /* A GPU's unit names its tensor cores, but its f32 products do not go through them. */
    const bool is_plain = tolcal_deciding_dtype(&s) == computed;
    if (words->unit != TOLCAL_APPROX && !is_plain)
        s.unit = words->unit;
    return s;
}

static void size_function(const error_model *model, tolcal_noise *e)
{
    const tolcal_spec *const s = &model->spec;
    const op_info *const op = &tolcal_op_table[s->op];
    const error_bound b = tolcal_model_at(model, 1);
    const double ulp = 2 * unit_roundoff(format_of(s->acc));
    const bool fast = s->unit == TOLCAL_APPROX;
    e->worst = b.rtol;
    e->notes = b.notes;
    if (b.rtol <= ulp / 2) /* a correctly rounded op has no error but that rounding */
        return;
    e->relative = b.rtol / DEVIATIONS_IN_BOUND;
    e->absolute = b.fixed / DEVIATIONS_IN_BOUND;
    e->per_argument = op->argument_ulps * ulp / DEVIATIONS_IN_BOUND;
    if (fast && op->argument_ulps > 0)
        e->per_argument += op->fast.relative / 2 / DEVIATIONS_IN_BOUND;
    e->per_argument_relative = fast ? op->fast.ulps_per_unit * ulp / DEVIATIONS_IN_BOUND : 0;
    e->systematic = fast;
    /* Fused kernels, fast math or not, mostly take exp(x) as exp2(x log2(e)). The rounding of that
     * product is a relative error of the result, in proportion to x. */
    if (s->op == TOLCAL_EXP && !fast)
        e->per_argument_relative = RMS_ROUNDING * ulp / 2;
}

static void size_sum(error_model *model, int64_t n, tolcal_noise *e)
{
    const tolcal_spec *const s = &model->spec;
    const term_bounds b = tolcal_term_bounds(model, n);
    const double z = normal_bound(MATCHED_CHANCE);
    const double low = fmax(b.drifting.rtol / z, b.drifting.rms_relative);
    const double high = fmax(b.aligned.rtol / z, b.aligned.rms_relative);
    e->per_scale = fmax(b.aligned.per_scale / z, b.aligned.rms_per_scale);
    e->absolute = b.aligned.fixed / z;
    if (has_bias(model) || format_of(s->dtype)->padded) { /* they cut towards zero */
        e->bias = low;
        e->aligned_bias = fmax(high - low, 0);
    } else {
        e->relative = low;
        e->aligned = fmax(high - low, 0);
    }
    e->repeating = b.limits.repeating / DEVIATIONS_IN_BOUND;
    e->stall_agreement = b.limits.stall_agreement;
    e->chain = b.limits.chain;
    /* A fused kernel may keep a running mean, as Welford's does, which rounds at every step. */
    e->most_grains = s->op == TOLCAL_MEAN ? 0 : b.limits.most_grains;
    e->stalled = b.any.rtol / DEVIATIONS_IN_BOUND;
    e->notes = b.aligned.notes;

    model->spec.worst_case = true;
    const error_bound worst = tolcal_model_at(model, n);
    e->worst = worst.per_scale / (b.limits.n * b.limits.factor) + worst.rtol;
}

tolcal_status tolcal_size_noise(const tolcal_spec *words, tolcal_op op, tolcal_dtype a,
                                tolcal_dtype b, int64_t n, tolcal_noise *e)
{
    const tolcal_dtype computed = a == TOLCAL_F64 || b == TOLCAL_F64 ? TOLCAL_F64 : TOLCAL_F32;
    *e = (tolcal_noise){.stall_agreement = INFINITY, .chain = 1};
    if (is_fused(op))
        return invalid(e->message, "%s has no noise of its own; take that of its steps",
                       op_name(op));
    tolcal_spec s = is_pointwise(op) ? pointwise_spec(words, computed)
                                     : sum_spec(words, op, (tolcal_dtype[]){a, b}, computed);
    s.op = op;
    s.n = n;
    s.out = s.acc ? s.acc : computed;
    s.profile = words->profile;
    s.outputs = 1;
    s.false_alarm = MATCHED_CHANCE;
    /* Against f64, an evaluation in double is no more than a peer. */
    s.reference = computed == TOLCAL_F64 ? TOLCAL_PEER : TOLCAL_EXACT;

    error_model model;
    if (tolcal_model_init(&model, &s, tolcal_fallback(), e->message))
        return TOLCAL_INVALID;
    if (is_function(op))
        narrow_to_arguments(&model, words, a);
    if (is_pointwise(op)) {
        size_function(&model, e);
    } else if (n > 0 && !selects(op)) {
        e->profile = model.profile_name;
        size_sum(&model, n, e);
    }
    if (computed == TOLCAL_F64 && e->worst > 0) /* less would be lost in adding it to a double */
        e->relative = fmax(e->relative, 2 * unit_roundoff(format_of(TOLCAL_F64)));
    return TOLCAL_OK;
}

tolcal_status tolcal_noise_of(const tolcal_spec *words, tolcal_op op, tolcal_dtype a,
                              tolcal_dtype b, int64_t n, tolcal_noise *error)
{
    if (!error)
        return TOLCAL_INVALID;
    *error = (tolcal_noise){0};
    tolcal_spec spec;
    const tolcal_spec named = {.op = op, .dtype = a, .dtype_b = b, .n = n};
    if (tolcal_adopt_spec(&spec, words, error->message) ||
        tolcal_check_ranges(&spec, error->message) || tolcal_check_ranges(&named, error->message))
        return TOLCAL_INVALID;
    return tolcal_size_noise(&spec, op ? op : TOLCAL_SUM, a, b, n, error);
}
