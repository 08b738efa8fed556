/* tolcal probe */
#include "calibrate/measure/probe_kernel.h"
#include "calibrate/store/found.h"
#include "cli/commands.h"
#include "cli/running.h"
#include "lib/text.h"

/* The first unit that the kernel matches, which is the one that was asked for if that does. */
static const char *matched_unit(const probed_kernel *k)
{
    if (k->matching >> k->c.unit & 1)
        return unit_name(k->c.unit);
    for (int unit = 0; unit < tolcal_units.count; unit++)
        if (k->matching >> unit & 1)
            return unit_name((tolcal_unit)unit);
    return NULL;
}

static void print_units(uint32_t units, const char *quote)
{
    for (int unit = 0, count = 0; unit < tolcal_units.count; unit++)
        if (units >> unit & 1)
            printf("%s%s%s%s", count++ ? ", " : "", quote, unit_name((tolcal_unit)unit), quote);
}

static void print_json(const backend *b, const probed_kernel *k)
{
    text_buffer names = {0};
    tolcal_put(&names, "{");
    tolcal_put_json_string(&names, "backend", b->name);
    tolcal_put_json_string(&names, "device", b->device);
    tolcal_put_json_string(&names, "op", op_name(k->c.op));
    tolcal_put_json_string(&names, "dtype", dtype_name(k->c.dtype));
    tolcal_put_json_string(&names, "acc", dtype_name(k->c.acc));
    printf("%s, ", names.failed ? "{\"backend\": null" : names.chars);
    free(names.chars);
    write_found_json(stdout, &k->c.found);
    printf(", \"repeats\": %s, \"probed\": %s, ", k->repeats ? "true" : "false",
           k->is_declared ? "false" : "true");
    const char *const unit = matched_unit(k);
    if (unit)
        printf("\"unit\": \"%s\", \"matches\": [", unit);
    else
        fputs("\"unit\": null, \"matches\": [", stdout);
    print_units(k->matching, "\"");
    fputs("]}", stdout);
}

static void print_function(const probed_kernel *k)
{
    const arithmetic *const found = &k->c.found;
    printf("  result        keeps %d bits\n", found->accumulator_bits);
    if (found->absolute_bits && !found->flushes)
        printf("  small results have an absolute error of up to %.2g\n",
               loss_of(found->absolute_bits));
    else
        printf("  subnormals    are %s\n", found->flushes ? "flushed to zero" : "kept");
}

static void print_reduction(const probed_kernel *k)
{
    const arithmetic *const found = &k->c.found;
    const int whole = format_of(k->c.dtype)->precision;
    printf("  each %-8s keeps %d of its %d bits", k->c.op == TOLCAL_DOT ? "factor" : "term",
           found->input_bits, whole);
    if (found->input_bits < whole && found->term_bits)
        printf(", rounded %s", rounding_phrase(found->input_rounding));
    if (found->term_bits && k->c.op == TOLCAL_DOT)
        printf("; a product is within 2^-%d of itself", found->term_bits);
    printf("\n  accumulator   keeps %d bits, and rounds %s\n", found->accumulator_bits,
           rounding_phrase(found->rounding));
    if (found->partial_bits)
        printf("  partial sums  or the result keep %d bits\n", found->partial_bits);
    printf("  subnormals    are %s\n", found->flushes ? "flushed to zero" : "kept");
    printf("  order         %s", order_name((tolcal_order)found->order));
    if (k->chain > 0)
        printf(": about %.0f additions in a row, for %d terms", k->chain, LONGEST_PROBED);
    printf("\n  runs          %s\n",
           k->repeats ? "repeat, bit for bit" : "differ from one to the next");
    fputs("  known unit    ", stdout);
    print_units(k->matching, "");
    puts(k->matching ? "" : "none");
}

static void print_words(const probed_kernel *k)
{
    char text[FOUND_TEXT_SIZE];
    printf("%s of %s%s\n", op_name(k->c.op), dtype_name(k->c.dtype),
           k->is_declared ? ", as tolcal's own kernel is written" : "");
    if (is_pointwise(k->c.op))
        print_function(k);
    else
        print_reduction(k);
    if (describe_found(k->c.op, k->c.dtype, k->c.acc, &k->c.found, text))
        printf("  So %s.\n", text);
}

/* Without --op, the sums and products in each of the usual types, or in --dtype. */
static case_list list_cases(const test_case *asked)
{
    static const tolcal_op ops[] = {TOLCAL_SUM, TOLCAL_DOT};
    static const tolcal_dtype dtypes[] = {TOLCAL_F32, TOLCAL_F16, TOLCAL_BF16};
    const int op_count = asked->op ? 1 : COUNT_OF(ops);
    const int dtype_count = asked->op || asked->dtype ? 1 : COUNT_OF(dtypes);
    case_list cases = {0};
    for (int i = 0; i < op_count * dtype_count; i++) {
        test_case *const c = APPEND(&cases);
        *c = *asked;
        c->op = asked->op ? asked->op : ops[i / dtype_count];
        c->dtype = asked->dtype ? asked->dtype : dtypes[i % dtype_count];
        c->acc = asked->acc ? asked->acc : default_acc(c->dtype);
    }
    return cases;
}

static bool probe_all(const backend *b, const test_case *asked, bool json)
{
    const case_list cases = list_cases(asked);
    probed_kernel *const probed = allocate(cases.count, sizeof *probed);
    int count = 0;
    bool ok = true;
    for (int64_t i = 0; ok && i < cases.count; i++) {
        show_progress("probing", (double)i / (double)cases.count);
        ok = probe_kernel(b, &cases.items[i], &probed[count]);
        count += is_probed(&probed[count].c.found);
    }
    show_progress("", 1);
    if (ok && count == 0)
        ok = fail("back end %s has no such floating-point kernel to probe", b->name);

    const bool is_list = json && !asked->op;
    for (int i = 0; ok && i < count; i++) {
        if (is_list)
            fputs(i ? ",\n " : "[", stdout);
        if (json)
            print_json(b, &probed[i]);
        else
            print_words(&probed[i]);
    }
    if (ok && json)
        puts(is_list ? "]" : "");
    free(probed);
    free(cases.items);
    return ok;
}

static int probe(arguments *args)
{
    const test_case asked = {.op = (tolcal_op)word_flag(args, "op", 0),
                             .dtype = (tolcal_dtype)word_flag(args, "dtype", 0),
                             .acc = (tolcal_dtype)word_flag(args, "acc", 0),
                             .order = (tolcal_order)word_flag(args, "order", 0),
                             .unit = (tolcal_unit)word_flag(args, "unit", 0)};
    backend b;
    sampler s;
    const bool ok =
        start_sampler(args, "auto", 1, &b, &s) && probe_all(&b, &asked, has_flag(args, "json"));
    close_backend(&b);
    return ok ? EXIT_FINE : EXIT_TROUBLE;
}

static const flag flags[] = {
    {"backend", "NAME", "as for `tolcal calibrate` (auto)", NULL, 0},
    {"device", "N", "which of its devices (0)", NULL, 0},
    {"op", "OP", "only this one (sum and dot)", &tolcal_ops, 0},
    {"dtype", "TYPE", "only these inputs (f32; without --op, f16 and bf16 too)", &tolcal_dtypes, 0},
    {"acc", "TYPE", "the accumulator's type (f32; f64 for f64)", &tolcal_dtypes, 0},
    {"unit", "UNIT", "which of a back end's kernels, if it has several", &tolcal_units, 0},
    {"order", "ORDER", "likewise", &tolcal_orders, 0},
    {"json", NULL, "print a JSON object for --op, and otherwise a list of them", NULL, 0},
    {0},
};

const command probe_command = {
    .name = "probe",
    .operands = "",
    .summary = "find out a device's arithmetic",
    .details = "Runs a back end's kernels on chosen inputs, and prints the bits that they keep of "
               "each factor and of the accumulator, how they round, whether they flush subnormals, "
               "their order, whether their runs repeat, and any known unit that gives the same "
               "bits. A library picks its kernel by shape, so several are tried, and the worst "
               "counts.\n"
               "Exits 2 if a kernel's results are those of no correct arithmetic.",
    .flags = {flags},
    .run = probe,
};
