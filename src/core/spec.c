/* Validating a query, and filling in its defaults. */
#include "core/spec.h"

#include <inttypes.h>

#include "core/own_device.h"

#define SMALLEST_FALSE_ALARM 1e-100

static tolcal_status check_words(const tolcal_spec *s, char *message)
{
    const struct {
        const char *field;
        const word_set *set;
        int value;
    } words[] = {
        {"op", &tolcal_ops, (int)s->op},
        {"dtype", &tolcal_dtypes, (int)s->dtype},
        {"dtype-b", &tolcal_dtypes, (int)s->dtype_b},
        {"acc", &tolcal_dtypes, (int)s->acc},
        {"out", &tolcal_dtypes, (int)s->out},
        {"partial", &tolcal_dtypes, (int)s->partial},
        {"order", &tolcal_orders, (int)s->order},
        {"reference-order", &tolcal_orders, (int)s->reference_order},
        {"unit", &tolcal_units, (int)s->unit},
        {"reference", &tolcal_references, (int)s->reference},
        {"rule", &tolcal_rules, (int)s->rule},
        {"signs", &tolcal_sign_words, (int)s->signs},
    };
    for (int i = 0; i < COUNT_OF(words); i++)
        if (words[i].value && !tolcal_word_name(words[i].set, words[i].value))
            return invalid(message, "%s is %d, which names no %s in tolcal %s", words[i].field,
                           words[i].value, words[i].set->what, TOLCAL_VERSION);
    return TOLCAL_OK;
}

static tolcal_status check_numbers(const tolcal_spec *s, char *message)
{
    const struct {
        const char *field;
        double value, lowest;
    } numbers[] = {
        {"scale", s->scale, 0},
        {"scale-b", s->scale_b, 0},
        {"scale-c", s->scale_c, 0},
        {"slack", s->slack, 0},
        {"atol", s->atol.value, 0},
        {"rtol", s->rtol.value, 0},
        {"alpha", s->alpha.value, -LARGEST_FACTOR},
        {"beta", s->beta.value, -LARGEST_FACTOR},
    };
    for (int i = 0; i < COUNT_OF(numbers); i++)
        if (!(numbers[i].value >= numbers[i].lowest && numbers[i].value <= LARGEST_FACTOR))
            return invalid(message, "%s is %g; it must be from %g to %g", numbers[i].field,
                           numbers[i].value, numbers[i].lowest, LARGEST_FACTOR);
    if (s->n < 0 || s->n > MAX_TERMS)
        return invalid(message, "n is %" PRId64 "; it must be from 0 to 2^40", s->n);
    if (s->outputs < 0)
        return invalid(message, "outputs is %" PRId64 "; it cannot be negative", s->outputs);
    if (s->split_k < 0 || s->split_k > MAX_TERMS)
        return invalid(message, "split-k is %" PRId64 "; it must be from 1 to 2^40", s->split_k);
    if (s->promote_every < 0 || s->promote_every > MAX_TERMS)
        return invalid(message, "promote-every is %" PRId64 "; it must be from 1 to 2^40",
                       s->promote_every);
    if (!(s->low <= s->high))
        return invalid(message, "the range is %g..%g; its lower end must come first", s->low,
                       s->high);
    if (s->false_alarm != 0 && !(s->false_alarm >= SMALLEST_FALSE_ALARM && s->false_alarm < 1))
        return invalid(message, "false-alarm is %g; it must be at least %g and below 1",
                       s->false_alarm, SMALLEST_FALSE_ALARM);
    return TOLCAL_OK;
}

tolcal_dtype tolcal_deciding_dtype(const tolcal_spec *s)
{
    if (is_float(s->dtype) != is_float(s->dtype_b))
        return is_float(s->dtype) ? s->dtype : s->dtype_b;
    return format_of(s->dtype_b)->precision < format_of(s->dtype)->precision ? s->dtype_b
                                                                             : s->dtype;
}

/* A fused op on integers or fp8 gives floats that are wider. */
static tolcal_dtype fused_out(tolcal_dtype input)
{
    return is_float(input) && format_of(input)->bytes > 1 ? input : FUSED_ACC;
}

/* Each default may depend on those above it. */
static void fill_words(tolcal_spec *s)
{
    if (!s->op)
        s->op = s->own_op ? TOLCAL_OWN_OP : TOLCAL_SUM;
    if (!s->dtype)
        s->dtype = TOLCAL_F32;
    if (!s->dtype_b)
        s->dtype_b = s->dtype;
    const tolcal_dtype input = tolcal_deciding_dtype(s);
    tolcal_default_to_device(s, input);
    if (!s->acc)
        s->acc = is_fused(s->op) ? FUSED_ACC : default_acc(input);
    if (!s->out)
        s->out = is_fused(s->op) ? fused_out(input) : input;
    s->out = storage_of(s->out);
    if (!s->partial)
        s->partial = s->acc;
    if (!s->order)
        s->order = default_order(s->op);
    if (!s->unit && s->op == TOLCAL_DOT && tolcal_cores_of(TOLCAL_TENSOR, input, s->acc).count > 0)
        s->unit = TOLCAL_TENSOR;
    if (!s->unit)
        s->unit = TOLCAL_FMA;
    if (!s->reference && (input == TOLCAL_F64 || s->reference_order))
        s->reference = TOLCAL_PEER;
    if (!s->reference)
        s->reference = TOLCAL_EXACT;
    if (!s->reference_order)
        s->reference_order = s->order;
    if (!s->rule)
        s->rule = TOLCAL_CALIBRATED;
    if (!s->signs)
        s->signs = TOLCAL_ANY_SIGNS;
}

static void fill_numbers(tolcal_spec *s)
{
    double *const factors[] = {&s->scale, &s->scale_b, &s->scale_c, &s->slack};
    for (int i = 0; i < COUNT_OF(factors); i++)
        if (*factors[i] == 0)
            *factors[i] = 1;
    if (!s->outputs)
        s->outputs = 1000000;
    if (!s->split_k)
        s->split_k = 1;
    if (s->false_alarm == 0)
        s->false_alarm = DEFAULT_FALSE_ALARM;
    if (!s->alpha.is_set)
        s->alpha = (tolcal_number)TOLCAL_SET(1);
    if (!s->beta.is_set)
        s->beta = (tolcal_number)TOLCAL_SET(0);
}

static tolcal_status check_sense(const tolcal_spec *s, char *message)
{
    const tolcal_dtype input = tolcal_deciding_dtype(s);
    const op_info *const op = &tolcal_op_table[s->op];
    if (!is_defined_on(s->op, input))
        return invalid(message, "%s is not defined on %s", op->word.name, dtype_name(input));
    if ((s->op == TOLCAL_OWN_OP) != (s->own_op != NULL))
        return invalid(message, "an op of your own is named in own_op, and then op is left out");
    if (has_range(s) && !is_function(s->op))
        return invalid(message, "a range is for the argument of a function, and %.40s is not one",
                       spec_op_name(s));
    if (is_float(input) && !(is_float(s->acc) && is_float(s->out) && is_float(s->partial)))
        return invalid(message, "%s inputs need a floating-point acc, partial and out",
                       dtype_name(input));
    if (!tolcal_dtype_table[s->acc].accumulates)
        return invalid(message, "acc is %s; an accumulator is f16, bf16, f32 or f64",
                       dtype_name(s->acc));
    if (s->partial != s->acc && s->split_k == 1)
        return invalid(message,
                       "partial is %s, so split-k must say how many partial sums there are",
                       dtype_name(s->partial));
    if (is_tensor(s->unit) && s->op != TOLCAL_DOT)
        return invalid(message, "unit %s computes dot, not %s", unit_name(s->unit), op->word.name);
    if (is_tensor(s->unit) && tolcal_cores_of(s->unit, input, s->acc).count == 0 &&
        !tolcal_device_has_unit(s, input))
        return invalid(message, "unit %s does not multiply %s into %s%s", unit_name(s->unit),
                       dtype_name(input), dtype_name(s->acc),
                       input == TOLCAL_F32 ? "; f32 on tensor cores is dtype tf32" : "");
    if (s->promote_every && s->acc != TOLCAL_F32)
        return invalid(message, "promote-every adds into f32, but acc is %s", dtype_name(s->acc));
    if (s->rule == TOLCAL_NVFUSER && is_float(s->out) && format_of(s->out)->bytes == 1)
        return invalid(message, "nvFuser's rule has no table for %s", dtype_name(s->out));
    return TOLCAL_OK;
}

tolcal_status tolcal_check_ranges(const tolcal_spec *spec, char *message)
{
    return check_words(spec, message) ? TOLCAL_INVALID : check_numbers(spec, message);
}

tolcal_status tolcal_resolve_spec(tolcal_spec *spec, char *message)
{
    if (tolcal_check_ranges(spec, message))
        return TOLCAL_INVALID;
    fill_words(spec);
    fill_numbers(spec);
    return check_sense(spec, message);
}
