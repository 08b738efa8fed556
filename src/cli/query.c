/* tolcal query */
#include "calibrate/store/found.h"
#include "cli/commands.h"
#include "cli/spec_flags.h"
#include "core/model.h"
#include "lib/describe.h"

/* Where the profile's own device answers, and keeps less than its types. */
static void put_departure(text_buffer *out, const tolcal_spec *spec)
{
    char text[FOUND_TEXT_SIZE];
    error_model model;
    if (!tolcal_model_init(&model, spec, NULL, text) &&
        describe_found(spec->op, tolcal_deciding_dtype(spec), spec->acc, &model.cores.found, text))
        tolcal_put(out, "On this device %s.\n", text);
}

static void print_answer(const tolcal_spec *spec, const tolcal_tolerance *t, bool json)
{
    text_buffer out = {0};
    if (json) {
        tolcal_put(&out, "{");
        tolcal_put_tolerance_json(&out, spec, t, t->notes);
        tolcal_put(&out, "}\n");
    } else {
        tolcal_put(&out, "atol %.4g\nrtol %.4g\n\nFor ", t->atol, t->rtol);
        tolcal_put_assumptions(&out, spec, t, "");
        if (!is_pointwise(spec->op) && t->rms > 0)
            tolcal_put(
                &out,
                "Expect an RMS error of %.2g on zero-mean data, and a largest error near %.2g.\n",
                t->rms, t->typical_max);
        put_departure(&out, spec);
        tolcal_put_notes(&out, t->notes, "");
    }
    fputs(out.failed ? "out of memory\n" : out.chars, stdout);
    free(out.chars);
}

static int query(arguments *args)
{
    tolcal_spec spec = {.op = (tolcal_op)word_flag(args, "op", TOLCAL_SUM)};
    tolcal_tolerance tolerance;
    chosen_profile chosen;
    const bool ok =
        read_spec(args, &spec, &chosen) &&
        (has_flag(args, "n") || is_pointwise(spec.op) ||
         fail("%s needs --n, the terms in one output", op_name(spec.op))) &&
        ((!tolcal_query(&spec, &tolerance) && !tolcal_resolve_spec(&spec, tolerance.message)) ||
         fail("%s", tolerance.message));
    if (ok)
        print_answer(&spec, &tolerance, has_flag(args, "json"));
    free(chosen.owned);
    return ok ? EXIT_FINE : EXIT_TROUBLE;
}

static const flag flags[] = {{"op", "OP", "what the kernel computes (sum)", &tolcal_ops, 0}, {0}};

const command query_command = {
    .name = "query",
    .operands = "",
    .summary = "print the atol and rtol for a test",
    .details = "Prints the tolerance within which a correct kernel stays, and the errors to "
               "expect. An output passes when |actual - expected| <= atol + rtol * |expected|.",
    .flags = {flags, spec_flags},
    .run = query,
};
