/* tolcal compare */
#include <unistd.h>

#include "cli/commands.h"
#include "cli/compare_files.h"
#include "cli/named.h"
#include "cli/spec_flags.h"
#include "cli/unused.h"
#include "lib/text.h"

typedef struct {
    tolcal_spec spec;
    tolcal_options options;
    compare_files files;
    const fusion *fusion;
    fusion_settings settings;
} comparing;

/* Reports trouble, and then returns NULL. `expected` may be NULL for a fusion. */
static tolcal_report *check(const comparing *c, const tolcal_spec *spec, const tolcal_array *actual,
                            const tolcal_array *expected)
{
    tolcal_report *report = NULL;
    tolcal_status status;
    if (c->fusion) {
        const tolcal_array *const *const given = &c->files.arrays[ROLE_A];
        tolcal_array inputs[FUSION_INPUTS];
        size_t input_count = 0;
        for (int i = 0; i < FUSION_INPUTS; i++)
            if (given[i])
                inputs[input_count++] = *given[i];
        tolcal_graph *const graph = fusion_graph(c->fusion, given, &c->settings);
        const tolcal_run run = {.inputs = inputs,
                                .input_count = input_count,
                                .outputs = actual,
                                .output_count = 1,
                                .expected = expected};
        status = tolcal_validate(graph, spec, &run, &c->options, &report);
        tolcal_graph_free(graph);
    } else {
        status = tolcal_check(spec, actual, expected, &c->options, &report);
    }
    if (status == TOLCAL_OK || status == TOLCAL_MISMATCH)
        return report;
    note("%s", report ? report->tolerance->message : "out of memory");
    tolcal_report_free(report);
    return NULL;
}

static void print_text(const char *report)
{
    const char *const no_colour = getenv("NO_COLOR");
    const char *const terminal = getenv("TERM");
    const bool colour = isatty(STDOUT_FILENO) && !(no_colour && *no_colour) &&
                        !(terminal && !strcmp(terminal, "dumb"));
    const int first_line = (int)strcspn(report, "\n");
    const char *const failed = strstr(report, "FAILED");
    if (colour)
        printf("\033[1;%dm%.*s\033[0m%s", failed && failed < report + first_line ? 31 : 32,
               first_line, report, report + first_line);
    else
        fputs(report, stdout);
}

static double badness(const tolcal_report *r)
{
    const tolcal_element *const worst = tolcal_report_worst(r, 0);
    return worst && isinf(worst->error) ? INFINITY : r->rms_error;
}

/* Each of the two kernels against the better reference, as text or as members of a JSON object. */
static void put_contest(text_buffer *t, tolcal_report *const against[2], bool json)
{
    static const char *const names[] = {"actual", "expected"};
    const int worse = badness(against[1]) > badness(against[0]);
    const bool tie = badness(against[0]) == badness(against[1]);
    if (json)
        tolcal_put(t, ", \"worse\": \"%s\"", tie ? "neither" : names[worse]);
    else if (tie)
        tolcal_put(t, "Against the better reference, neither is the worse:\n");
    else
        tolcal_put(
            t, "Against the better reference, %s is the worse, with %.3g times the RMS error:\n",
            names[worse], badness(against[worse]) / badness(against[!worse]));
    for (int i = 0; i < 2; i++)
        if (json)
            tolcal_put(t, ", \"%s_against_better\": %s", names[i], against[i]->json);
        else
            tolcal_put(t, "  %-8s %s; RMS error %.3g, largest %.3g\n", names[i],
                       against[i]->status ? "fails" : "passes", against[i]->rms_error,
                       against[i]->max_error);
}

static int run(comparing *c, bool json)
{
    const tolcal_array *const *const arrays = c->files.arrays;
    tolcal_spec exact = c->spec;
    tolcal_report *against[2] = {NULL, NULL};
    text_buffer contest = {0};
    exact.reference = TOLCAL_REFERENCE_DEFAULT;
    exact.reference_order = TOLCAL_ORDER_DEFAULT;
    tolcal_report *const report = check(c, &c->spec, arrays[ROLE_ACTUAL], arrays[ROLE_EXPECTED]);
    bool ok = report != NULL;
    for (int i = 0; ok && arrays[ROLE_BETTER] && i < 2; i++) {
        against[i] = check(c, &exact, arrays[i], arrays[ROLE_BETTER]);
        ok = against[i] != NULL;
    }
    if (ok && against[0] && against[1])
        put_contest(&contest, against, json);
    if (ok && json)
        printf("%.*s%s}\n", (int)strlen(report->json) - 1, report->json,
               contest.chars ? contest.chars : "");
    if (ok && !json) {
        print_text(report->text);
        fputs(contest.chars ? contest.chars : "", stdout);
    }
    const int status = !ok ? EXIT_TROUBLE : (report->status ? EXIT_DIFFERENT : EXIT_FINE);
    free(contest.chars);
    tolcal_report_free(against[0]);
    tolcal_report_free(against[1]);
    tolcal_report_free(report);
    return status;
}

static bool read_op(arguments *args, comparing *c)
{
    const char *const name = text_flag(args, "op", "sum");
    const int fused = tolcal_word_find(&fusion_words, name);
    const int op = tolcal_word_find(&tolcal_ops, name);
    char lists[2][512];
    if (fused < 0 && (op < 0 || is_fused((tolcal_op)op)))
        return fail("--op: unknown op '%.40s'; choose from %s, %s", name,
                    tolcal_word_list(&tolcal_ops, ", ", lists[0], sizeof lists[0]),
                    tolcal_word_list(&fusion_words, ", ", lists[1], sizeof lists[1]));
    c->fusion = fused < 0 ? NULL : &fusions[fused];
    c->spec.op = op < 0 || is_fused((tolcal_op)op) ? TOLCAL_OP_DEFAULT : (tolcal_op)op;
    static const char *const inputs[] = {"input", "input-b", "input-c"};
    for (int i = 0; c->fusion && i < c->fusion->needed && i < COUNT_OF(inputs); i++)
        if (!has_flag(args, inputs[i]))
            return fail("--op %s needs --%s", name, inputs[i]);
    return c->fusion || args->operand_count > 1 || fail("--op %s needs an EXPECTED file", name);
}

static bool read_axes(const arguments *args, comparing *c)
{
    const tolcal_array *const input = c->files.arrays[ROLE_A];
    uint32_t *const axes = &c->options.axes;
    const char *text = text_flag(args, "axes", "");
    char item[ITEM_SIZE];
    for (int64_t axis = 0; next_item(&text, ", ", item);) {
        if (!input)
            return fail("--axes needs --input");
        if (!parse_count(NULL, "an axis", item, -input->rank, input->rank - 1, &axis))
            return false;
        *axes |= 1U << (axis < 0 ? axis + input->rank : axis);
    }
    const bool takes_any = !c->fusion && c->spec.op != TOLCAL_DOT && !is_pointwise(c->spec.op);
    return !*axes || takes_any || *axes == 1U << (input->rank - 1) ||
           fail("--axes is for sum, mean and max; --op %s works over the last axis",
                text_flag(args, "op", ""));
}

/* Without n a sum would count as empty, and exact. */
static bool knows_n(const arguments *args, const comparing *c)
{
    const tolcal_array *const *const arrays = c->files.arrays;
    const bool needless = c->fusion || is_pointwise(c->spec.op) || selects(c->spec.op) ||
                          !is_float(arrays[ROLE_ACTUAL]->dtype) ||
                          (c->spec.atol.is_set && c->spec.rtol.is_set);
    return needless || has_flag(args, "n") || arrays[ROLE_A] || arrays[ROLE_POINTERS] ||
           arrays[ROLE_INDICES] ||
           fail("%s needs --n, the terms in one output, or --input", op_name(c->spec.op));
}

static unsigned features_of(const comparing *c)
{
    const tolcal_op op = c->spec.op;
    if (c->fusion)
        return HAS_INPUT | HAS_ROUNDED_SUM | c->fusion->uses;
    if (is_pointwise(op))
        return (c->spec.unit == TOLCAL_APPROX ? HAS_SCALE : 0) | (is_function(op) ? HAS_RANGE : 0);
    if (selects(op))
        return HAS_TERMS | HAS_INPUT;
    const unsigned sum = HAS_TERMS | HAS_ROUNDED_SUM | HAS_SCALE | HAS_INPUT | HAS_INPUT_C;
    return op == TOLCAL_DOT ? sum | HAS_PRODUCT | HAS_INPUT_B : sum;
}

static int compare(arguments *args)
{
    comparing c = {.settings = {.eps = real_flag(args, "eps", 1e-5),
                                .softmax_scale = real_flag(args, "softmax-scale", 0),
                                .causal = has_flag(args, "causal"),
                                .stride = text_flag(args, "stride", NULL),
                                .padding = text_flag(args, "padding", NULL),
                                .dilation = text_flag(args, "dilation", NULL)},
                   .options = {.equal_nan = has_flag(args, "equal-nan"),
                               .strict = has_flag(args, "strict"),
                               .lenient = has_flag(args, "lenient"),
                               .advice = TOLCAL_AS_FLAGS}};
    const tolcal_array *const *const arrays = c.files.arrays;
    chosen_profile chosen = {0};
    bool ok = read_op(args, &c) && read_spec(args, &c.spec, &chosen) &&
              (c.settings.eps >= 0 || fail("--eps cannot be negative")) &&
              (c.settings.softmax_scale != 0 || !has_flag(args, "softmax-scale") ||
               fail("--softmax-scale cannot be 0; leave it out for 1 / sqrt of the head size")) &&
              parse_count(NULL, "--groups", text_flag(args, "groups", "1"), 1, INT32_MAX,
                          &c.settings.groups);
    if (args->operand_count == 3 && !c.spec.reference)
        c.spec.reference = TOLCAL_PEER;
    ok = ok && load_files(args, &c.spec, &c.files) && read_axes(args, &c) && knows_n(args, &c);
    if (ok)
        warn_of_unused(args, &c.spec, &c.files, features_of(&c));
    char eps[ITEM_SIZE];
    snprintf(eps, sizeof eps, "eps %g", c.settings.eps);
    c.options.message = c.fusion && c.fusion->uses & HAS_EPS ? eps : NULL;
    if (ok && c.fusion && !c.spec.dtype)
        c.spec.dtype = arrays[ROLE_A]->dtype;
    c.options.a = arrays[ROLE_A];
    c.options.b = arrays[ROLE_B];
    c.options.c = arrays[ROLE_C];
    c.options.row_pointers = arrays[ROLE_POINTERS];
    c.options.row_indices = arrays[ROLE_INDICES];
    const int status = ok ? run(&c, has_flag(args, "json")) : EXIT_TROUBLE;
    unload_files(&c.files);
    free(chosen.owned);
    return status;
}

static const flag flags[] = {
    {"op", "OP",
     "an op as for `tolcal query` (sum); or softmax, layernorm, rmsnorm, cross-entropy, attention, "
     "conv2d or cumsum, of --input and the inputs after it",
     NULL, 0},
    {"axes", "AXES", "of --input that a sum or mean reduces (the last)", NULL, 0},
    {"eps", "X", "of layernorm and rmsnorm (1e-5)", NULL, 0},
    {"causal", NULL, "attention: no query sees a later key", NULL, 0},
    {"softmax-scale", "X", "attention: multiplies the scores (1 / sqrt of the head size)", NULL, 0},
    {"stride", "N[,N]", "of conv2d (1)", NULL, 0},
    {"padding", "N[,N]", "of conv2d (0)", NULL, 0},
    {"dilation", "N[,N]", "of conv2d (1)", NULL, 0},
    {"groups", "N", "of conv2d (1)", NULL, 0},
    {"equal-nan", NULL, "NaN matches NaN", NULL, 0},
    {"lenient", NULL,
     "only warn if the errors as a whole are too large or lean one way, or an output is misrounded",
     NULL, 0},
    {"strict", NULL, "fail for those, as by default, even with --lenient", NULL, 0},
    {0},
};

const command compare_command = {
    .name = "compare",
    .operands = "ACTUAL [EXPECTED [BETTER]]",
    .fewest = 1,
    .most = 3,
    .summary = "check a kernel's output file against a reference",
    .details = "Checks ACTUAL against EXPECTED, and explains a failure. Files are .npy, raw "
               "binary, or CSV or plain text; - is standard input. Types and the number of "
               "outputs default to what the files hold. The scale is --scale, else measured from "
               "--input, else estimated from EXPECTED.\n"
               "With BETTER, a third and better reference, EXPECTED counts as a peer, and the "
               "report says which of the two kernels is the worse. A fused op, such as "
               "attention, needs no EXPECTED.",
    .flags = {flags, file_flags, spec_flags},
    .run = compare,
};
