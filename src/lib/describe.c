/* A tolerance and what it assumes, in words and in JSON. */
#include "lib/describe.h"

#include <inttypes.h>

#include "core/ranges.h"
#include "core/spec.h"

static const struct {
    uint64_t bit;
    bool warning;
    const char *name, *text;
} notes_by_bit[] = {
    {TOLCAL_EXTRAPOLATED, false, "extrapolated",
     "n lies outside the measured sizes, so the tolerance is extrapolated"},
    {TOLCAL_WORST_CASE, false, "worst-case", "this is the worst-case bound"},
    {TOLCAL_STALLS, true, "stalls", "one accumulator takes so many additions that it can stall"},
    {TOLCAL_UNCALIBRATED, true, "uncalibrated",
     "no profile has a curve for this case, so the worst-case bound stands in"},
    {TOLCAL_FELL_BACK, false, "fell-back",
     "the chosen profile lacks curves for this case, so portable's stand in: the numbers are "
     "borrowed"},
    {TOLCAL_MODELLED, false, "modelled",
     "the tensor cores' error comes from a bit-exact model, not from a GPU"},
    {TOLCAL_TOO_WIDE, true, "too-wide",
     "an allowance is as large as a typical result, so a pass proves little there"},
    {TOLCAL_OVERFLOWS, true, "overflows",
     "results of this size overflow the output's or the accumulator's type"},
    {TOLCAL_MAY_OVERFLOW, true, "may-overflow",
     "if the terms share a sign, results overflow the output's or the accumulator's type"},
    {TOLCAL_NO_PROMISE, false, "no-promise",
     "the false-alarm rate is not promised for this tolerance"},
    {TOLCAL_HIGH_RMS, true, "high-rms", "the RMS error is well above what rounding should give"},
    {TOLCAL_BIASED, true, "biased", "the errors lean one way more than rounding should"},
    {TOLCAL_MISROUNDED, true, "misrounded",
     "some outputs are over half a step from any result that the arithmetic allows"},
    {TOLCAL_ZEROS_PASS, true, "zeros-pass", "an all-zero output would have passed"},
    {TOLCAL_UNPROMOTED, false, "unpromoted",
     "this is wide because the fp8 core keeps the whole sum; if the kernel adds it into f32 every "
     "so many terms (often 128), say so with promote-every"},
    {TOLCAL_ASSUMED_CORE, false, "assumed-core",
     "no capture shows how a GPU adds this type; it is assumed to add it as a B200 adds e4m3"},
    {TOLCAL_COARSE, false, "coarse",
     "the device's function is over 16 ulps off on some of these arguments, so the tolerance is "
     "wide"},
};

const char *tolcal_note_text(uint64_t note)
{
    for (int i = 0; i < COUNT_OF(notes_by_bit); i++)
        if (notes_by_bit[i].bit == note)
            return notes_by_bit[i].text;
    return NULL;
}

const char *tolcal_note_name(uint64_t note)
{
    for (int i = 0; i < COUNT_OF(notes_by_bit); i++)
        if (notes_by_bit[i].bit == note)
            return notes_by_bit[i].name;
    return NULL;
}

static const word_set *words_of(const char *field)
{
    static const struct {
        const char *field;
        const word_set *set;
    } fields[] = {{"op", &tolcal_ops},         {"dtype", &tolcal_dtypes},
                  {"dtype_b", &tolcal_dtypes}, {"acc", &tolcal_dtypes},
                  {"out", &tolcal_dtypes},     {"partial", &tolcal_dtypes},
                  {"order", &tolcal_orders},   {"reference_order", &tolcal_orders},
                  {"unit", &tolcal_units},     {"reference", &tolcal_references},
                  {"rule", &tolcal_rules},     {"signs", &tolcal_sign_words}};
    for (int i = 0; field && i < COUNT_OF(fields); i++)
        if (strcmp(field, fields[i].field) == 0)
            return fields[i].set;
    return NULL;
}

int tolcal_word_value(const char *field, const char *word)
{
    const word_set *const set = words_of(field);
    return set && word ? tolcal_word_find(set, word) : -1;
}

const char *tolcal_word_text(const char *field, int value)
{
    const word_set *const set = words_of(field);
    return set ? tolcal_word_name(set, value) : NULL;
}

void tolcal_put_notes(text_buffer *t, uint64_t notes, const char *indent)
{
    for (int i = 0; i < COUNT_OF(notes_by_bit); i++)
        if (notes & notes_by_bit[i].bit)
            tolcal_put(t, "%s%s: %s\n", indent, notes_by_bit[i].warning ? "warning" : "note",
                       notes_by_bit[i].text);
}

void tolcal_put_assumptions(text_buffer *t, const tolcal_spec *s, const tolcal_tolerance *tolerance,
                            const char *indent)
{
    tolcal_put(t, "op %s, dtype %s", spec_op_name(s), dtype_name(s->dtype));
    if (s->dtype_b != s->dtype)
        tolcal_put(t, ", dtype-b %s", dtype_name(s->dtype_b));
    tolcal_put(t, ", acc %s, out %s, unit %s", dtype_name(s->acc), dtype_name(s->out),
               unit_name(s->unit));
    if (has_range(s))
        tolcal_put(t, ", range %.4g..%.4g", s->low, s->high);
    if (is_fused(s->op))
        tolcal_put(t, ", n %" PRId64, s->n);
    if (is_reduction(s->op))
        tolcal_put(t, ", n %" PRId64 ", order %s, scale %.4g", s->n, order_name(s->order),
                   s->scale);
    if (s->signs == TOLCAL_MIXED_SIGNS)
        tolcal_put(t, ", signs mixed");
    if (s->op == TOLCAL_DOT)
        tolcal_put(t, ", scale-b %.4g", s->scale_b);
    if (s->alpha.value != 1 || s->beta.value != 0)
        tolcal_put(t, ", alpha %g, beta %g, scale-c %.4g", s->alpha.value, s->beta.value,
                   s->scale_c);
    if (s->promote_every)
        tolcal_put(t, ", promote-every %" PRId64, s->promote_every);
    if (s->split_k > 1)
        tolcal_put(t, ", split-k %" PRId64 ", partial %s", s->split_k, dtype_name(s->partial));

    tolcal_put(t, ",\n%sreference %s", indent,
               tolcal_word_name(&tolcal_references, (int)s->reference));
    if (s->reference == TOLCAL_PEER && s->reference_order != s->order)
        tolcal_put(t, ", reference-order %s", order_name(s->reference_order));
    tolcal_put(t, ", outputs %" PRId64 ", false-alarm %g", s->outputs, s->false_alarm);
    if (s->slack != 1)
        tolcal_put(t, ", slack %g", s->slack);
    tolcal_put(t, "%s%s%s, profile %s.\n", s->atol.is_set ? ", atol given" : "",
               s->rtol.is_set ? ", rtol given" : "",
               s->rule == TOLCAL_NVFUSER ? ", rule nvfuser" : "", tolerance->profile);
}

static void put_spec_json(text_buffer *t, const tolcal_spec *s)
{
    const char *const words[][2] = {
        {"op", spec_op_name(s)},
        {"dtype", dtype_name(s->dtype)},
        {"dtype_b", dtype_name(s->dtype_b)},
        {"acc", dtype_name(s->acc)},
        {"out", dtype_name(s->out)},
        {"order", order_name(s->order)},
        {"unit", unit_name(s->unit)},
        {"reference", tolcal_word_name(&tolcal_references, (int)s->reference)},
        {"reference_order", order_name(s->reference_order)},
        {"partial", dtype_name(s->partial)},
        {"signs", tolcal_word_name(&tolcal_sign_words, (int)s->signs)},
        {"rule", tolcal_word_name(&tolcal_rules, (int)s->rule)}};
    const struct {
        const char *name;
        double value;
    } numbers[] = {{"scale", s->scale},     {"scale_b", s->scale_b},
                   {"scale_c", s->scale_c}, {"alpha", s->alpha.value},
                   {"beta", s->beta.value}, {"false_alarm", s->false_alarm},
                   {"slack", s->slack}};
    for (int i = 0; i < COUNT_OF(words); i++)
        tolcal_put_json_string(t, words[i][0], words[i][1]);
    tolcal_put_json_count(t, "n", s->n);
    tolcal_put_json_count(t, "outputs", s->outputs);
    tolcal_put_json_count(t, "split_k", s->split_k);
    tolcal_put_json_count(t, "promote_every", s->promote_every);
    for (int i = 0; i < COUNT_OF(numbers); i++)
        tolcal_put_json_number(t, numbers[i].name, numbers[i].value);
    if (is_function(s->op)) {
        tolcal_put_json_number(t, "low", tolcal_range_of(s).low);
        tolcal_put_json_number(t, "high", tolcal_range_of(s).high);
    }
}

void tolcal_put_tolerance_json(text_buffer *t, const tolcal_spec *spec,
                               const tolcal_tolerance *tolerance, uint64_t notes)
{
    tolcal_put_json_number(t, "atol", tolerance->atol);
    tolcal_put_json_number(t, "rtol", tolerance->rtol);
    tolcal_put_json_number(t, "rms", tolerance->rms);
    tolcal_put_json_number(t, "typical_max", tolerance->typical_max);
    tolcal_put_json_number(t, "rms_relative", tolerance->rms_relative);
    tolcal_put_json_string(t, "profile", tolerance->profile);
    tolcal_put_key(t, "borrowed");
    tolcal_put(t, notes & TOLCAL_FELL_BACK ? "true" : "false");
    tolcal_put_key(t, "notes");
    tolcal_put(t, "[");
    for (int i = 0; i < COUNT_OF(notes_by_bit); i++)
        if (notes & notes_by_bit[i].bit)
            tolcal_put_json_string(t, NULL, notes_by_bit[i].name);
    tolcal_put(t, "]");
    put_spec_json(t, spec);
}
