/* tolcal query */
#include "calibrate/store/found.h"
#include "cli/commands.h"
#include "cli/spec_flags.h"
#include "core/fused.h"
#include "core/model.h"
#include "lib/describe.h"
#include "lib/library.h"

/* Where the profile's own device answers, and keeps less than its types. */
static void put_departure(text_buffer *out, const error_model *model)
{
    const tolcal_spec *const s = &model->spec;
    char text[FOUND_TEXT_SIZE];
    if (describe_found(s->op, tolcal_deciding_dtype(s), s->acc, &model->cores.found, text))
        tolcal_put(out, "On this device %s.\n", text);
}

static void put_scope(text_buffer *out, const error_model *model)
{
    const tolcal_spec *const s = &model->spec;
    if (is_function(s->op) && !has_range(s) && model->function.is_measured)
        tolcal_put(out, "It is for arguments from %g to %g; --range names others.\n",
                   tolcal_range_of(s).low, tolcal_range_of(s).high);
    if (is_fused(s->op))
        tolcal_put(out, "It is for %s.\n", fused_inputs(model));
}

static void print_answer(const error_model *model, const tolcal_tolerance *t, bool json)
{
    const tolcal_spec *const spec = &model->spec;
    text_buffer out = {0};
    if (json) {
        tolcal_put(&out, "{");
        tolcal_put_tolerance_json(&out, spec, t, t->notes);
        if (is_fused(spec->op))
            tolcal_put_json_string(&out, "inputs", fused_inputs(model));
        tolcal_put(&out, "}\n");
    } else {
        tolcal_put(&out, "atol %.4g\nrtol %.4g\n\nFor ", t->atol, t->rtol);
        tolcal_put_assumptions(&out, spec, t, "");
        if (is_reduction(spec->op) && t->rms > 0)
            tolcal_put(
                &out,
                "Expect an RMS error of %.2g on zero-mean data, and a largest error near %.2g.\n",
                t->rms, t->typical_max);
        put_scope(&out, model);
        put_departure(&out, model);
        tolcal_put_notes(&out, t->notes, "");
    }
    fputs(out.failed ? "out of memory\n" : out.chars, stdout);
    free(out.chars);
}

/* A name that the profile does not have either is a slip, and is answered with the valid ones. */
static bool is_known_op(const tolcal_spec *spec)
{
    for (size_t i = 0; spec->own_op && i < spec->profile->curve_count; i++)
        if (!strcmp(curve_in(spec->profile, i)->op, spec->own_op))
            return true;
    int unused = 0;
    return !spec->own_op || parse_word(&(place){"--op", 0}, &tolcal_ops, spec->own_op, &unused);
}

static int query(arguments *args)
{
    tolcal_spec spec = {0};
    tolcal_tolerance tolerance;
    chosen_profile chosen;
    error_model model;
    spec.op = op_flag(args, TOLCAL_SUM, &spec.own_op);
    const bool ok = read_spec(args, &spec, &chosen) && is_known_op(&spec) &&
                    (has_flag(args, "n") || is_pointwise(spec.op) ||
                     fail("%s needs --n, the terms in one output", spec_op_name(&spec))) &&
                    ((!tolcal_query(&spec, &tolerance) &&
                      !tolcal_model_init(&model, &spec, tolcal_fallback(), tolerance.message)) ||
                     fail("%s", tolerance.message));
    if (ok)
        print_answer(&model, &tolerance, has_flag(args, "json"));
    free(chosen.owned);
    return ok ? EXIT_FINE : EXIT_TROUBLE;
}

static const flag flags[] = {
    {"op", "OP", "what the kernel computes (sum); an op of your own, or", &tolcal_ops, 0}, {0}};

const command query_command = {
    .name = "query",
    .operands = "",
    .summary = "print the atol and rtol for a test",
    .details =
        "Prints the tolerance within which a correct kernel stays, and the errors to "
        "expect. An output passes when |actual - expected| <= atol + rtol * |expected|.\n"
        "Exits 2 if the profile has refused the op, or if its device gives nonsense in the range.",
    .flags = {flags, spec_flags},
    .run = query,
};
