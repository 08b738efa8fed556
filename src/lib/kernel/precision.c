/* From the caller's precision, or from the types, to the standard for an output. */
#include "lib/kernel/precision.h"

#include "lib/kernel/nudge.h"

/* A 16-bit kernel keeps its sums in f32, and rounds to its own type a few times. One in f32 or f64
 * rounds to its type at every step, and a running sum of 4^7 terms loses this many bits. */
#define ACCUMULATION_BITS 7

static double bits_explained_by(tolcal_dtype dtype)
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

standard tolcal_standard(const tolcal_runs *runs, tolcal_dtype out)
{
    const tolcal_precision *const precision = &runs->precision;
    standard s = {.bits = INFINITY, .is_given = true, .has_failed = runs->passed != NULL};
    const tolcal_dtype in = tolcal_narrowest_input(runs);
    const bool is_double =
        out == TOLCAL_F64 && (!in || in == TOLCAL_F64) &&
        (!precision->dtype || precision->dtype == TOLCAL_F64) &&
        !(precision->bits > 0 && precision->bits <= format_of(TOLCAL_F32)->precision);
    s.constants = is_double ? TOLCAL_F64 : TOLCAL_F32;
    if (precision->reference)
        return s;
    s.admits_noisy = true;
    if (precision->bits > 0) {
        s.bits = precision->bits;
        return s;
    }
    s.dtype = precision->dtype;
    if (!s.dtype) {
        s.is_given = false;
        s.dtype = in && format_of(in)->precision < format_of(out)->precision ? in : out;
        s.is_narrow = runs->never_upcasts && s.dtype == out && format_of(out)->bytes == 2;
        /* One step of a quantised output is so coarse that it would cover most mistakes. */
        s.admits_noisy = format_of(out)->bytes > 1;
    }
    s.bits = bits_explained_by(s.dtype);
    return s;
}
