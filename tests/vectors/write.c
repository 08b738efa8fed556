/* usage: write FOLDER. Writes the cases of noise that a driver in another language must match.
 * They depend on no profile, and on no function of libm that is not correctly rounded. */
#include <stdlib.h>

#include "lib/noise/edges.h"
#include "lib/noise/function.h"
#include "lib/noise/products.h"
#include "lib/noise/rounding.h"
#include "support/inputs.h"

static FILE *out;
static const char *separator;

/* JSON, with Python's words for what is not finite. */
static void put_number(double x, int digits)
{
    if (isfinite(x))
        fprintf(out, "%.*g", digits, x);
    else
        fprintf(out, "%s%s", x < 0 ? "-" : "", isnan(x) ? "NaN" : "Infinity");
}

static void put_list(const double *values, int count, int digits)
{
    for (int i = 0; i < count; i++) {
        fputs(i ? "," : "[", out);
        put_number(values[i], digits);
    }
    fputs("]", out);
}

static void begin_case(void)
{
    fprintf(out, "%s\n{", separator);
    separator = "";
}

static void end_case(void)
{
    fputs("}", out);
    separator = ",";
}

static void put_name(const char *name)
{
    fprintf(out, "%s\"%s\":", separator, name);
    separator = ", ";
}

static void number(const char *name, double x)
{
    put_name(name);
    put_number(x, 17);
}

static void word(const char *name, const char *text)
{
    put_name(name);
    fprintf(out, "\"%s\"", text);
}

static void put_noise(const tolcal_noise *e)
{
#define FIELD(name)            \
    {                          \
#name, (double)e->name \
    }
    const struct {
        const char *name;
        double value;
    } fields[] = {FIELD(per_scale),
                  FIELD(relative),
                  FIELD(aligned),
                  FIELD(per_argument),
                  FIELD(absolute),
                  FIELD(per_argument_relative),
                  FIELD(bias),
                  FIELD(aligned_bias),
                  FIELD(repeating),
                  FIELD(stalled),
                  FIELD(systematic),
                  FIELD(most_grains),
                  FIELD(stall_agreement),
                  FIELD(chain)};
    const char *between = "";
    put_name("noise");
    fputs("{", out);
    for (int i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].value != 0) {
            fprintf(out, "%s\"%s\":%g", between, fields[i].name, fields[i].value);
            between = ",";
        }
    fputs("}", out);
}

/* ---- One value at a time ---- */

static void write_roundings(void)
{
    static const double steps[] = {0,        0.3,   -0.7,     130,      130.5,    131.5,   -200.25,
                                   177.0625, 190.3, -255.771, 128.0004, 140.9997, INFINITY};
    static const double phases[] = {-0.4375, 0.125, 0.46875};
    for (int i = 0; i < COUNT_OF(steps); i++)
        for (int k = 0; k < 2 * COUNT_OF(phases); k++) {
            const double spacing = power_of_two(i - 9);
            const double x = (float)(steps[i] * spacing);
            const double kept_within = k % 2 * ALL_BUT_EXACT;
            begin_case();
            number("x", x);
            number("spacing", spacing);
            number("phase", phases[k / 2]);
            number("kept_within", kept_within);
            number("error", rounding_error(x, spacing, phases[k / 2], kept_within));
            end_case();
        }
}

static void write_functions(void)
{
    static const tolcal_noise usual = {
        .relative = 7e-8, .absolute = 1e-30, .per_argument = 6e-8, .per_argument_relative = 2e-8};
    static const tolcal_noise fast = {.relative = 1e-4, .absolute = 6e-5, .systematic = true};
    static const struct {
        tolcal_op op;
        double x, other, y;
    } cases[] = {{TOLCAL_EXP, 1, 0, 2.718281828459045},
                 {TOLCAL_EXP, -20, 0, 2.061153622438558e-9},
                 {TOLCAL_EXP, 0, 0, 1},
                 {TOLCAL_EXP, -INFINITY, 0, 0},
                 {TOLCAL_EXP2, 3, 0, 8},
                 {TOLCAL_LOG, 1, 0, 0},
                 {TOLCAL_LOG, 0, 0, -INFINITY},
                 {TOLCAL_DIV, 5, 2, 2.5},
                 {TOLCAL_DIV, 0.1, 0.25, 0.4},
                 {TOLCAL_DIV, 7.5, 3, 2.5},
                 {TOLCAL_DIV, 20.5, 41, 0.5},
                 {TOLCAL_DIV, 1, 3, 1.0 / 3}};
    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        const tolcal_noise *const e = i % 2 ? &fast : &usual;
        const int k = i / 2;
        begin_case();
        word("op", op_name(cases[k].op));
        put_noise(e);
        number("x", cases[k].x);
        number("other", cases[k].other);
        number("y", cases[k].y);
        number("deviation", function_deviation(e, cases[k].x, cases[k].y));
        number("is_exact", is_exact_result(e, cases[k].op, cases[k].x, cases[k].other, cases[k].y));
        end_case();
    }
}

/* Gaps from an edge, with noise that is none, too small to reach it, large enough, and past it. */
static const double edge_cases[][2] = {{0, 0},
                                       {0, 0x1p-10},
                                       {0x1p-7, 0x1p-10},
                                       {0x1p-8, 0x1p-10},
                                       {0x1p-8, -0x1p-10},
                                       {-0x1p-8, 0x1p-10},
                                       {-0x1p-7, -0x1p-10},
                                       {-0x1p-8, 0x1p-6},
                                       {0x1p-4, 1.25}};

static void write_edge(tolcal_op op, double at)
{
    const double other = tolcal_op_table[op].kind == OP_BINARY ? at : 0;
    for (int i = 0; i < COUNT_OF(edge_cases); i++) {
        const double exact[] = {at + edge_cases[i][0], other};
        const double noisy[] = {exact[0] + edge_cases[i][1], other};
        begin_case();
        word("op", op_name(op));
        number("exact", exact[0]);
        number("noisy", noisy[0]);
        number("other", other);
        number("result", tolcal_noisy_edge(op, exact, noisy));
        end_case();
    }
}

static void write_kinks(void)
{
    write_edge(TOLCAL_RELU, 0);
    write_edge(TOLCAL_MAXIMUM, -3);
    write_edge(TOLCAL_MINIMUM, 6);
}

static void write_conversion(tolcal_dtype dtype, double at)
{
    for (int i = 0; i < COUNT_OF(edge_cases); i++) {
        const double exact = at + edge_cases[i][0];
        const double noisy = exact + edge_cases[i][1];
        begin_case();
        word("op", "cast");
        word("dtype", dtype_name(dtype));
        number("exact", exact);
        number("noisy", noisy);
        number("result", tolcal_noisy_conversion(format_of(dtype), exact, noisy));
        end_case();
    }
}

static void write_jumps(void)
{
    write_edge(TOLCAL_ROUND, 2.5);
    write_edge(TOLCAL_FLOOR, -4);
    write_edge(TOLCAL_LESS, 1);
    write_conversion(TOLCAL_I8, 7);
    write_conversion(TOLCAL_E4M3, 2.125);
}

static void write_additions(void)
{
    static const tolcal_dtype types[] = {TOLCAL_F32, TOLCAL_F16, TOLCAL_BF16, TOLCAL_F64};
    static const float pairs[][2] = {{0.1F, 1000.3F}, {-3.7F, 0.2F}, {1, 300}, {1e-6F, 70}, {0, 5}};
    for (int t = 0; t < COUNT_OF(types); t++)
        for (int i = 0; i < 2 * COUNT_OF(pairs); i++) {
            const float *const pair = pairs[i / 2];
            const double phase = i % 3 * 0.375 - 0.4375;
            begin_case();
            word("acc", dtype_name(types[t]));
            number("term", pair[0]);
            number("highest", pair[1]);
            number("phase", phase);
            number("alike", i % 2);
            number("error", addition_error(format_of(types[t]), pair[0], pair[1], phase, i % 2));
            end_case();
        }
}

static void write_weight_scales(void)
{
    static const double totals[] = {1, 1.5, 2, 197, 2047.5, 4096};
    for (int i = 0; i < COUNT_OF(totals); i++) {
        begin_case();
        number("total", totals[i]);
        number("scale", attention_weight_scale(totals[i]));
        end_case();
    }
}

/* ---- Sums, whose operands are made of these lines ---- */

enum { LENGTH = 300 };
enum {
    MIXED,
    OTHER,
    POSITIVE,
    SORTED,
    MASK,
    FEW,
    SIGNS,
    WHOLE,
    RAMP,
    FLAT,
    OUTLIER,
    NARROW,
    KINDS
};
static float lines[KINDS][LENGTH];

static void write_lines(void)
{
    random_source r = {1};
    for (int k = 0; k < LENGTH; k++) {
        const double u = random_uniform(&r);
        const double v = random_uniform(&r);
        const double w = random_uniform(&r);
        lines[MIXED][k] = (float)(u - v);
        lines[OTHER][k] = (float)(8 * (w - 0.5) * v);
        lines[POSITIVE][k] = (float)(w * w);
        lines[SORTED][k] = (float)((k + u) / LENGTH - 0.5);
        lines[MASK][k] = v < 0.2 ? 0 : 1 / 0.8F + 0.01F;
        lines[FEW][k] = u < 0.75 ? 0.1F : -0.3F;
        lines[SIGNS][k] = w < 0.5 ? -0.7F : 0.7F;
        lines[WHOLE][k] = (float)floor(40 * u - 10) / 4;
        lines[RAMP][k] = (float)(k * 4099);
        lines[FLAT][k] = (float)(1 + 1e-5 * v);
        lines[NARROW][k] = (float)(1 + 0.008 * u);
        lines[OUTLIER][k] = k == 7 ? 300 : (float)(v - w);
    }
    for (int kind = 0; kind < KINDS; kind++) {
        double values[LENGTH];
        for (int k = 0; k < LENGTH; k++)
            values[k] = lines[kind][k];
        fputs(kind ? ",\n" : "[\n", out);
        put_list(values, LENGTH, 9);
    }
}

/* Like those of a serial f32 sum, a tensor core, and a 16-bit accumulator. */
static const tolcal_noise sum_noises[] = {
    {6e-6, 3e-7, 2e-7, .absolute = 1e-36, .repeating = 2e-6, .stall_agreement = 3000,
     .most_grains = 1e7, .chain = LENGTH},
    {4e-6, .bias = 6e-7, .aligned_bias = 5e-7, .repeating = 5e-6, .stall_agreement = 3000,
     .most_grains = 16384, .chain = LENGTH},
    {0.04, 0.002, 0.003, .repeating = 0.02, .stalled = 0.01, .stall_agreement = 0.4,
     .most_grains = 2048, .chain = 10}};

/* Its place and y; its terms' scale, magnitude and climb; and its deviation and bias. */
static void put_output(int row, int column, const tolcal_noise *e, const term_summary *t, int n,
                       bool is_mean, double y)
{
    double deviation;
    double bias;
    tolcal_sum_noise(e, n, is_mean, 1, t, &y, &deviation, &bias);
    const double values[] = {row, column, y, t->scale, t->magnitude, t->climb, deviation, bias};
    fputs(row || column ? ",\n  " : "[\n  ", out);
    put_list(values, COUNT_OF(values), 10);
}

static void write_sums(void)
{
    static const int lengths[] = {LENGTH, LENGTH, LENGTH, LENGTH, 37, 9};
    const view all = tolcal_contiguous(lines, TOLCAL_F32, 2, (int64_t[]){KINDS, LENGTH});
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        const tolcal_noise *const e = &sum_noises[i % COUNT_OF(sum_noises)];
        const int n = lengths[i];
        const bool is_mean = i == 3;
        begin_case();
        put_noise(e);
        number("n", n);
        number("is_mean", is_mean);
        number("exact", !is_mean);
        put_name("outputs");
        for (int kind = 0; kind < KINDS; kind++) {
            const line_source source = {.values = &all, .start = (int64_t)kind * LENGTH, .n = n};
            const line found = tolcal_summarise_line(&source, search_for_reruns(!is_mean));
            const term_summary t = terms_of(&found, NULL, n);
            double y = 0;
            for (int k = 0; k < n; k++)
                y += lines[kind][k];
            put_output(kind, 0, e, &t, n, is_mean, is_mean ? y / n : y);
        }
        fputs("]", out);
        end_case();
    }
}

/* `count` lines, which go through those kinds again and again. */
static view pick_lines(const char *name, const char *kinds, int count, int n)
{
    float *const values = scratch((int64_t)count * n, sizeof *values);
    double *const picked = scratch(count, sizeof *picked);
    for (int i = 0; i < count; i++) {
        const int kind = kinds[(size_t)i % strlen(kinds)] - 'a';
        memcpy(values + (ptrdiff_t)i * n, lines[kind], (size_t)n * sizeof *values);
        picked[i] = kind;
    }
    put_name(name);
    put_list(picked, count, 2);
    return tolcal_contiguous(values, TOLCAL_F32, 2, (int64_t[]){count, n});
}

static void write_products(void)
{
    static const struct {
        const char *rows, *columns; /* a is the first kind of line */
        int row_count, column_count, n;
    } cases[] = {{"ace", "bcdej", 3, 5, LENGTH},  {"defgh", "cgh", 20, 3, LENGTH},
                 {"ahi", "bh", 18, 19, 12},       {"acde", "bcefj", 17, 20, LENGTH},
                 {"fghd", "dgh", 21, 18, LENGTH}, {"kab", "akc", 18, 18, 100}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const tolcal_noise *const e = &sum_noises[i % 2];
        const int n = cases[i].n;
        product_terms p;
        begin_case();
        put_noise(e);
        number("n", n);
        const view a = pick_lines("rows", cases[i].rows, cases[i].row_count, n);
        view b = pick_lines("columns", cases[i].columns, cases[i].column_count, n);
        tolcal_move_last(&b, 1);
        if (!tolcal_find_product_terms(&a, &b, true, &p))
            exit(1);
        put_name("outputs");
        for (int row = 0; cases[i].rows[row]; row++)
            for (int column = 0; cases[i].columns[column]; column++) {
                term_summary t;
                tolcal_product_terms_at(&p, row, column, 1, &t);
                double y = 0;
                for (int k = 0; k < n; k++)
                    y += (double)lines[cases[i].rows[row] - 'a'][k] *
                         lines[cases[i].columns[column] - 'a'][k];
                put_output(row, column, e, &t, n, false, y);
            }
        fputs("]", out);
        end_case();
        tolcal_free_product_terms(&p);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*write)(void);
    } files[] = {{"roundings", write_roundings}, {"functions", write_functions},
                 {"kinks", write_kinks},         {"jumps", write_jumps},
                 {"additions", write_additions}, {"weight_scales", write_weight_scales},
                 {"lines", write_lines},         {"sums", write_sums},
                 {"products", write_products}};
    for (int i = 0; argc == 2 && i < COUNT_OF(files); i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%s.json", argv[1], files[i].name);
        out = fopen(path, "w");
        if (!out) {
            perror(path);
            return 1;
        }
        separator = "[";
        files[i].write();
        fputs("\n]\n", out);
        if (fclose(out))
            return 1;
    }
    free_scratch(NULL);
    return argc != 2;
}
