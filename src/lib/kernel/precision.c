/* From the caller's precision, or from the types, to the limit on an output's noise. */
#include "lib/kernel/precision.h"

#include "lib/kernel/nudge.h"
#include "lib/kernel/thresholds.h"

/* A 16-bit kernel keeps its sums in f32, and rounds to its own type a few times. One in f32 or f64
 * rounds to its type at every step, and a running sum of 4^7 terms loses this many bits. */
#define ACCUMULATION_BITS 7

/* A reference that stays in 16 bits has shown which operands it rounds, and its noise includes
 * them. A few outputs may all be small by luck, and then only the inputs tell the size of their
 * terms. */
#define NARROW_INPUT_ROUNDINGS 0.3 /* MEASURED */
#define FEW_OUTPUTS 16.0           /* MEASURED */
/* A narrow input lets the kernel round its result to that type, if it moves the result by half as
 * much as itself, or more. As a ratio of variances, that is this. */
#define MATTERS_IN_FULL 0.25 /* MEASURED */

double tolcal_bits_explained_by(tolcal_dtype dtype)
{
    const number_format *const f = format_of(dtype);
    /* An integer's step is set by its block's largest value, which is 3 or 4 times the RMS one. */
    if (!is_float(dtype))
        return f->precision - 1;
    const bool is_accumulator = dtype == TOLCAL_F32 || dtype == TOLCAL_F64;
    return is_accumulator ? f->precision - ACCUMULATION_BITS : f->precision;
}

tolcal_status tolcal_check_precision(const tolcal_precision *p, char *message)
{
    if (p->dtype && (!dtype_name(p->dtype) || format_of(p->dtype)->precision < 2))
        return invalid(message, "the precision's type must have at least 2 bits");
    if (p->bits != 0 && !(p->bits >= 1 && p->bits <= 53))
        return invalid(message, "the precision is %g bits; it must be from 1 to 53", p->bits);
    if ((p->dtype != 0) + (p->bits != 0) + p->reference > 1)
        return invalid(message, "the precision is a type, a number of bits or the reference's");
    return TOLCAL_OK;
}

tolcal_dtype tolcal_narrowest_input(const tolcal_runs *runs)
{
    tolcal_dtype narrowest = 0;
    for (size_t i = 0; i < runs->input_count; i++) {
        const tolcal_dtype dtype = runs->inputs[i].dtype ? runs->inputs[i].dtype : TOLCAL_F32;
        if (can_be_nudged(dtype) &&
            (!narrowest || format_of(dtype)->precision < format_of(narrowest)->precision))
            narrowest = dtype;
    }
    return narrowest;
}

static bool is_all_in_double(const tolcal_precision *precision, tolcal_dtype in, tolcal_dtype out)
{
    const bool is_given_as_less =
        (precision->dtype && precision->dtype != TOLCAL_F64) ||
        (precision->bits > 0 && precision->bits <= format_of(TOLCAL_F32)->precision);
    return out == TOLCAL_F64 && (!in || in == TOLCAL_F64) && !is_given_as_less;
}

noise_limit tolcal_noise_limit(const tolcal_runs *runs, tolcal_dtype out)
{
    const tolcal_precision *const precision = &runs->precision;
    const tolcal_dtype in = tolcal_narrowest_input(runs);
    noise_limit limit = {.dtype = precision->dtype,
                         .constants =
                             is_all_in_double(precision, in, out) ? TOLCAL_F64 : TOLCAL_F32,
                         .is_given = precision->dtype || precision->bits > 0,
                         .is_references = precision->reference};
    if (limit.is_given) {
        limit.bits = limit.dtype ? tolcal_bits_explained_by(limit.dtype) : precision->bits;
        limit.own_bits = limit.bits;
        limit.admits_noisy = true;
    } else {
        limit.dtype = in && format_of(in)->precision < format_of(out)->precision ? in : out;
        limit.bits = tolcal_bits_explained_by(limit.dtype);
        limit.own_bits = tolcal_bits_explained_by(out);
        limit.is_narrow = runs->never_upcasts && limit.dtype == out && format_of(out)->bytes == 2;
        /* One step of a quantised output is so coarse that it would cover most mistakes. */
        limit.admits_noisy = format_of(out)->bytes > 1 && !limit.is_references;
    }
    limit.input_rounding = exp2(-2 * limit.bits);
    return limit;
}

noise_rates tolcal_rates_at(double bits)
{
    const double rounding = ROUNDING_VARIANCE * exp2(-2 * bits);
    return (noise_rates){RESULT_ROUNDINGS * rounding, INPUT_ROUNDINGS * rounding};
}

noise_rates tolcal_rates_of(const noise_limit *limit, int64_t count, double sensitivity,
                            double nudge)
{
    const double by_weights = limit->weight_moves / squared(NUDGE_RMS * nudge);
    const double by_inputs = larger(sensitivity - by_weights, 0);
    const double own = exp2(-2 * limit->own_bits);
    const double carried = limit->input_rounding * by_inputs / MATTERS_IN_FULL;
    const double of_result = larger(smaller(carried, exp2(-2 * limit->bits)), own);

    double roundings = INPUT_ROUNDINGS;
    if (limit->is_narrow)
        roundings = larger(NARROW_INPUT_ROUNDINGS,
                           INPUT_ROUNDINGS * FEW_OUTPUTS / (FEW_OUTPUTS + (double)count));
    const double inputs_share = by_weights > 0 ? by_inputs / larger(sensitivity, by_weights) : 1;
    /* A weight's rounding is carried to an element as an input's is. */
    const double of_weights = INPUT_ROUNDINGS * limit->weight_rounding / (1 + sensitivity);
    return (noise_rates){.per_value = RESULT_ROUNDINGS * ROUNDING_VARIANCE * of_result + of_weights,
                         .per_sensitivity = roundings * ROUNDING_VARIANCE *
                                                larger(limit->input_rounding, own) * inputs_share +
                                            of_weights};
}

double tolcal_usual_error(double bits)
{
    const noise_rates rates = tolcal_rates_at(bits);
    return sqrt(variance_at(&rates, 1, 1));
}
