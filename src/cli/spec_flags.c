/* The words of a query, as flags. */
#include "cli/spec_flags.h"

#include <float.h>

#include "core/spec.h"

const flag spec_flags[] = {
    {"n", "N", "terms in one output, from 0 to 2^40", NULL, 'n'},
    {"dtype", "TYPE", "the inputs (f32)", &tolcal_dtypes, 0},
    {"dtype-b", "TYPE", "a dot's second operand (dtype); the coarser type decides", &tolcal_dtypes,
     0},
    {"acc", "TYPE", "the accumulator (f32; f64 for f64)", &tolcal_dtypes, 0},
    {"out", "TYPE", "the stored result (the inputs' storage type)", &tolcal_dtypes, 0},
    {"outputs", "N", "outputs compared in one check (1000000)", NULL, 0},
    {"scale", "X", "root mean square of the terms, or of a dot's first operand (1)", NULL, 0},
    {"scale-b", "X", "of a dot's second operand (1)", NULL, 0},
    {"range", "LOW..HIGH", "of a function's arguments (-64..64)", NULL, 0},
    {"order", "ORDER", "of the additions (parallel; serial for dot)", &tolcal_orders, 0},
    {"signs", "SIGNS", "of the terms; mixed is for a mean of zero (any)", &tolcal_sign_words, 0},
    {"unit", "UNIT", "the arithmetic (tensor for a dot narrower than f32, else fma)", &tolcal_units,
     0},
    {"reference", "KIND", "what the result is compared with (exact; peer for f64)",
     &tolcal_references, 0},
    {"reference-order", "ORDER", "a peer's order (the same as order)", &tolcal_orders, 0},
    {"false-alarm", "P", "the chance that a correct kernel fails the whole check (1e-6)", NULL, 0},
    {"profile", "NAME", "a calibration, by name or folder (this build's default)", NULL, 0},
    {"alpha", "X", "multiplies the sum (1)", NULL, 0},
    {"beta", "X", "multiplies the added matrix c (0; 1 if c is given)", NULL, 0},
    {"scale-c", "X", "root mean square of c (1)", NULL, 0},
    {"split-k", "N", "the number of partial sums (1)", NULL, 0},
    {"partial", "TYPE", "their type (acc)", &tolcal_dtypes, 0},
    {"promote-every", "N", "terms after which a tensor core's sum is added into f32 (never)", NULL,
     0},
    {"worst-case", NULL, "the deterministic bound, for constant, sorted or other structured data",
     NULL, 0},
    {"slack", "X", "multiplies the calibrated atol and rtol (1)", NULL, 0},
    {"atol", "X", "replaces the calibrated atol", NULL, 0},
    {"rtol", "X", "replaces the calibrated rtol", NULL, 0},
    {"rule", "RULE", "how the tolerance is chosen (calibrated)", &tolcal_rules, 0},
    {"json", NULL, "print one JSON object", NULL, 0},
    {0},
};

static tolcal_number optional(arguments *args, const char *name)
{
    return (tolcal_number){has_flag(args, name), real_flag(args, name, 0)};
}

/* In a spec, 0 stands for the default. Someone who types it means something else. */
static double positive(arguments *args, const char *name)
{
    const double value = real_flag(args, name, NAN);
    if (value <= 0)
        args->bad = !fail("--%s is %g; it must be above 0", name, value);
    return isnan(value) ? 0 : value;
}

static void read_range(arguments *args, tolcal_spec *spec)
{
    const char *const text = text_flag(args, "range", NULL);
    if (!text)
        return;
    const char *const dots = strstr(text, "..");
    char *const low = text_of("%.*s", dots ? (int)(dots - text) : 0, text);
    if (!dots || dots[2] == '.' || strchr(text, ',') || !read_real(low, &spec->low) ||
        !read_real(dots + 2, &spec->high))
        args->bad =
            !fail("--range is '%.40s'; write it as LOW..HIGH, such as -8..8 or 0.001..1e3", text);
    else if (!has_range(spec)) /* which a spec takes for no range */
        spec->high = DBL_MIN;
    free(low);
}

bool read_spec(arguments *args, tolcal_spec *spec, chosen_profile *chosen)
{
    spec->n = count_flag(args, "n", 0, MAX_TERMS, 0);
    spec->dtype = (tolcal_dtype)word_flag(args, "dtype", 0);
    spec->dtype_b = (tolcal_dtype)word_flag(args, "dtype-b", 0);
    spec->acc = (tolcal_dtype)word_flag(args, "acc", 0);
    spec->out = (tolcal_dtype)word_flag(args, "out", 0);
    spec->outputs = count_flag(args, "outputs", 1, INT64_MAX, 0);
    spec->scale = positive(args, "scale");
    spec->scale_b = positive(args, "scale-b");
    spec->order = (tolcal_order)word_flag(args, "order", 0);
    spec->signs = (tolcal_signs)word_flag(args, "signs", 0);
    spec->unit = (tolcal_unit)word_flag(args, "unit", 0);
    spec->reference = (tolcal_reference)word_flag(args, "reference", 0);
    spec->reference_order = (tolcal_order)word_flag(args, "reference-order", 0);
    spec->false_alarm = positive(args, "false-alarm");
    spec->alpha = optional(args, "alpha");
    spec->beta = optional(args, "beta");
    spec->scale_c = positive(args, "scale-c");
    spec->split_k = count_flag(args, "split-k", 1, MAX_TERMS, 0);
    spec->partial = (tolcal_dtype)word_flag(args, "partial", 0);
    spec->promote_every = count_flag(args, "promote-every", 1, MAX_TERMS, 0);
    spec->worst_case = has_flag(args, "worst-case");
    spec->slack = positive(args, "slack");
    spec->atol = optional(args, "atol");
    spec->rtol = optional(args, "rtol");
    spec->rule = (tolcal_rule)word_flag(args, "rule", 0);
    read_range(args, spec);
    *chosen = (chosen_profile){0};
    if (args->bad || !choose_profile(text_flag(args, "profile", NULL), chosen))
        return false;
    spec->profile = chosen->profile;
    return true;
}
