/* A program written against release 1.2. Like all in this folder, it is never edited. */
#include <math.h>
#include <stdlib.h>

#include "tolcal.h"
#include "tolcal_kept.h"

#define REQUIRE(condition) ((condition) ? (void)0 : (puts("not true: " #condition), exit(1)))

static const float x[2][4] = {{1, 2, 3, 4}, {5, 6, 7, 8.5F}};
static const double sums[2] = {10, 26.5};

static void query(void)
{
    const struct tolcal_row_v1 *const row = tolcal_kept_lookup("sum", "f32", "serial", 256);
    const tolcal_spec spec = {.n = 256, .order = TOLCAL_SERIAL, .profile = &tolcal_kept_profile};
    struct {
        tolcal_tolerance t;
        char after[64];
    } answer = {.after = "untouched"};
    REQUIRE(tolcal_query(&spec, &answer.t) == TOLCAL_OK && !strcmp(answer.after, "untouched"));
    REQUIRE(!strcmp(answer.t.profile, "kept") && (answer.t.notes & TOLCAL_FELL_BACK));
    /* A later release may correct the model, but cannot misread the curves. */
    REQUIRE(fabs(answer.t.rms / row->rms - 1) < 0.01 && fabs(answer.t.atol / row->atol - 1) < 0.25);
    REQUIRE(tolcal_query(&(tolcal_spec){.n = -1}, &answer.t) == TOLCAL_INVALID);
    REQUIRE(strstr(answer.t.message, "-1") && tolcal_note_text(TOLCAL_ZEROS_PASS) &&
            *tolcal_version());
}

/* The report repeats the spec in words, which shows that each field and value kept its place. */
static void every_field(void)
{
    const tolcal_spec spec = {TOLCAL_DOT,
                              TOLCAL_F16,
                              TOLCAL_E5M2,
                              TOLCAL_F32,
                              TOLCAL_F64,
                              TOLCAL_TREE,
                              4,
                              99,
                              2,
                              3,
                              TOLCAL_B200,
                              TOLCAL_PEER,
                              0.125,
                              tolcal_find_profile("portable"),
                              TOLCAL_SERIAL,
                              TOLCAL_BF16,
                              2,
                              TOLCAL_SET(5),
                              TOLCAL_SET(6),
                              7,
                              TOLCAL_SET(8),
                              TOLCAL_SET(9),
                              TOLCAL_NVFUSER,
                              true,
                              10,
                              TOLCAL_MIXED_SIGNS,
                              64};
    const tolcal_array expected = tolcal_vector(sums, TOLCAL_F64, 2);
    tolcal_report *report = NULL;
    REQUIRE(tolcal_check(&spec, &expected, &expected, NULL, &report) == TOLCAL_OK);
    puts(report->json);
    tolcal_report_free(report);
}

static void check(void)
{
    const float wrong[2] = {10, 27};
    const tolcal_spec spec = {.profile = tolcal_find_profile("portable")};
    const tolcal_array input = tolcal_matrix(x, TOLCAL_F32, 2, 4);
    const tolcal_array actual = tolcal_vector(wrong, TOLCAL_F32, 2);
    const tolcal_array expected = tolcal_vector(sums, TOLCAL_F64, 2);
    const tolcal_options options = {
        .a = &input, .axes = 2, .file = "f.c", .line = 3, .message = "m"};
    tolcal_report *r = NULL;
    REQUIRE(tolcal_check(&spec, &actual, &expected, &options, &r) == TOLCAL_MISMATCH);
    REQUIRE(r->count == 2 && r->failures == 1 && r->max_error == 0.5 && r->mean_error == 0.25);
    REQUIRE(r->scale_source == TOLCAL_SCALE_MEASURED && r->spec->n == 4 && r->tolerance->atol > 0);
    REQUIRE(!strncmp(r->text, "f.c:3: m: ", 10) && !r->output && !r->next);
    REQUIRE(tolcal_report_worst(r, 0)->index[0] == 1 &&
            tolcal_report_worst(r, 0)->expected == 26.5);
    tolcal_report_free(r);
    REQUIRE(TOLCAL_CHECK(&spec, &expected, &expected, &options, "%s", "itself"));
}

static void graph(void)
{
    const float result[2] = {-20, -53};
    const tolcal_spec spec = {.profile = tolcal_find_profile("portable")};
    const tolcal_array input = tolcal_matrix(x, TOLCAL_F32, 2, 4);
    const tolcal_array output = tolcal_vector(result, TOLCAL_F32, 2);
    const tolcal_run run = {&input, 1, &output, 1, NULL, {1, 1, 1}, {1, 1, 2}};
    tolcal_graph *const g = tolcal_graph_new();
    const tolcal_node ones = tolcal_broadcast(g, tolcal_scalar(g, 1), "n, grid.z");
    const tolcal_node product = tolcal_matmul(g, tolcal_input(g, "x", TOLCAL_F32, "m, n"), ones);
    const tolcal_node sum = tolcal_reduce(g, TOLCAL_SUM, product, "-1", false);
    const tolcal_node minus = tolcal_unary(g, TOLCAL_NEG, tolcal_cast(g, sum, TOLCAL_F16));
    int64_t size = 0;
    tolcal_output(g, "y", tolcal_binary(g, TOLCAL_DIV, minus, tolcal_scalar(g, 1)));
    REQUIRE(!tolcal_graph_error(g) && TOLCAL_VALIDATE(g, &spec, &run, NULL, "graph"));
    REQUIRE(tolcal_reduction_size(g, sum, &run, &size, NULL) == TOLCAL_OK && size == 8);
    tolcal_graph_free(g);
}

/* The plan has no same-sign data, so rtol is borrowed. */
static void limits(void)
{
    const struct tolcal_limit limit =
        tolcal_kept_limit("sum", "f32", "serial", 256, 2, TOLCAL_VS_PEER);
    REQUIRE(limit.basis == TOLCAL_BASIS_BORROWED && tolcal_within(limit, 1, 1 + 1e-7));
    REQUIRE(!tolcal_within(limit, 1, 1.1) && tolcal_word_value("unit", "rdna4") == TOLCAL_RDNA4);
    REQUIRE(!strcmp(tolcal_word_text("unit", TOLCAL_RDNA4), "rdna4") && tolcal_note_name(1));
}

/* Every call that adds a node. Each of these leaves the values as they are. */
static void every_node(void)
{
    const tolcal_array input = tolcal_matrix(x, TOLCAL_F32, 2, 4);
    const tolcal_run run = {
        .inputs = &input, .input_count = 1, .outputs = &input, .output_count = 1};
    tolcal_graph *const g = tolcal_graph_new();
    const tolcal_node in = tolcal_input(g, "x", TOLCAL_F32, "m, n");
    const tolcal_node places = tolcal_iota(g, in, 1);
    const tolcal_node zeros = tolcal_broadcast(g, tolcal_scalar(g, 0), "m, n");
    tolcal_node y = tolcal_transpose(g, tolcal_transpose(g, in, 0, 1), 1, 0);
    y = tolcal_slice(g, tolcal_concatenate(g, y, tolcal_pad(g, y, 1, 1, 2, 9), 1), 1, 0, 4, 1);
    y = tolcal_scatter_add(g, zeros, 1, places, tolcal_gather(g, y, 1, places));
    y = tolcal_computed_with(g, y, TOLCAL_F32, TOLCAL_FMA, TOLCAL_TREE);
    y = tolcal_where(g, tolcal_binary(g, TOLCAL_LESS, zeros, y), tolcal_clamp(g, y, 0, 9), zeros);
    y = tolcal_convolution(g, tolcal_reshape(g, y, "1, 1, *"),
                           tolcal_broadcast(g, tolcal_scalar(g, 1), "1, 1, 1"), "1", "0", "1", 1);
    tolcal_output(
        g, "y", tolcal_reshape(g, tolcal_quantize(g, tolcal_cumsum(g, y, 0), TOLCAL_F16), "m, n"));
    REQUIRE(tolcal_softmax(g, in) && tolcal_layer_norm(g, in, 0, 0, 1e-5) &&
            tolcal_rms_norm(g, in, 0, 1e-5));
    REQUIRE(tolcal_attention(g, in, in, in, 0, true, 0) && tolcal_variance(g, in, "1", false, 1));
    REQUIRE(tolcal_cross_entropy(g, in, tolcal_argmax(g, in, 1)) && tolcal_top_k(g, in, 1, 2));
    tolcal_report *r = NULL;
    REQUIRE(tolcal_validate(g, NULL, &run, &(tolcal_options){.keep_arrays = true}, &r) ==
            TOLCAL_OK);
    REQUIRE(r->reference[7] == 8.5 && r->allowances[7] < 0.1 && r->resolution < 0.01 &&
            !r->wide_outputs);
    tolcal_report_free(r);
    tolcal_graph_free(g);
}

static tolcal_status evaluate(void *context, tolcal_trial *trial)
{
    double *const values = context;
    tolcal_noise noise;
    REQUIRE(tolcal_noise_of(trial->spec, TOLCAL_SUM, TOLCAL_F32, TOLCAL_F32, 4, &noise) ==
            TOLCAL_OK);
    for (int i = 0; i < 2; i++)
        values[i] = sums[i] + (trial->kind == TOLCAL_TRIAL_NOISY ? 5 * noise.per_scale : 0);
    trial->values[0] = tolcal_vector(values, TOLCAL_F64, 2);
    return TOLCAL_OK;
}

static void reruns(void)
{
    double values[2];
    float result[2] = {10, 26.500002F};
    const tolcal_array output = tolcal_vector(result, TOLCAL_F32, 2);
    const tolcal_computation computation = {evaluate, values, &output, 1, NULL, NULL};
    REQUIRE(tolcal_check_reruns(NULL, &computation, NULL, NULL) == TOLCAL_OK);
    result[0] = 10.01F;
    REQUIRE(tolcal_check_reruns(NULL, &computation, NULL, NULL) == TOLCAL_MISMATCH);
}

static tolcal_status halve(void *context, const tolcal_array *inputs, void *const *outputs)
{
    const float *const in = inputs[0].data;
    for (int64_t i = 0; i < inputs[0].shape[0]; i++)
        ((float *)outputs[0])[i] = in[i] * *(const float *)context;
    return TOLCAL_OK;
}

static tolcal_status halve_exactly(void *context, const tolcal_array *inputs, void *const *outputs)
{
    (void)context;
    for (int64_t i = 0; i < inputs[0].shape[0]; i++)
        ((double *)outputs[0])[i] = ((const double *)inputs[0].data)[i] / 2;
    return TOLCAL_OK;
}

static void kernels(void)
{
    float values[64], nudged[64], factor = 0.5F;
    for (int i = 0; i < 64; i++)
        values[i] = 1.1F + (float)i / 7;
    const tolcal_array array = tolcal_vector(values, TOLCAL_F32, 64);
    const tolcal_kernel kernel = {.run = halve, .context = &factor, .inputs = &array,
                                  .input_count = 1, .outputs = &array, .output_count = 1,
                                  .exact = halve_exactly, .precision = {TOLCAL_TF32, 0, false}};
    tolcal_kernel_report *r = NULL;
    REQUIRE(tolcal_check_kernel(NULL, &kernel, NULL, &r) == TOLCAL_OK && r->verdict == TOLCAL_RIGHT);
    tolcal_kernel_report_free(r);
    factor = 0.51F;
    REQUIRE(tolcal_check_kernel(NULL, &kernel, NULL, &r) == TOLCAL_MISMATCH);
    REQUIRE(!strcmp(tolcal_verdict_name(r->verdict), "wrong") && r->runs >= TOLCAL_FEWEST_RUNS);
    REQUIRE(fabs(r->lasting - 0.02) < 0.002 && r->noise < r->lasting && !r->first);
    REQUIRE(strstr(r->json, "\"verdict\": \"wrong\"") && strstr(r->json, "\"lasting\"") && *r->text);
    tolcal_kernel_report_free(r);
    REQUIRE(tolcal_nudge(&array, nudged, &(tolcal_nudging){1, 0.125, false, 0.01}) == TOLCAL_OK);
    REQUIRE(nudged[0] != values[0] && fabs(nudged[0] / values[0] - 1) <= 0.01);
    REQUIRE(tolcal_check_runs(NULL, &(tolcal_runs){0}, NULL, NULL) == TOLCAL_INVALID);
}

static void appraisals_and_profiles(void)
{
    const tolcal_array exact = tolcal_vector(sums, TOLCAL_F64, 2);
    const tolcal_array rounded = tolcal_vector((float[]){10, 26.5F}, TOLCAL_F32, 2);
    const tolcal_array allowed = tolcal_vector((double[]){1e-5, 1e-5}, TOLCAL_F64, 2);
    const tolcal_comparison comparison = {&rounded, &rounded, &exact, &allowed, NULL, 30, 0, false, false};
    tolcal_appraisal appraisal;
    REQUIRE(tolcal_appraise(&comparison, &appraisal) == TOLCAL_OK && appraisal.zeros_pass);
    REQUIRE(appraisal.largest == 26.5 && appraisal.resolution > 1 && appraisal.atol < 0.01);

    tolcal_profile *profile = NULL;
    char message[TOLCAL_MESSAGE_SIZE];
    REQUIRE(tolcal_read_profile("none", "a,b\n", 4, &profile, message) == TOLCAL_INVALID && *message);
    tolcal_profile_free(profile);
    REQUIRE(tolcal_profile_has_device(&tolcal_kept_profile));

    tolcal_report *r = NULL;
    const tolcal_options options = {.keep_arrays = true, .cause_budget = -1};
    REQUIRE(tolcal_check(&(tolcal_spec){.n = 4}, &rounded, &exact, &options, &r) == TOLCAL_OK);
    REQUIRE(r->relative_error == 0 && r->single_resolution > 0 && r->noise_headroom > 1);
    tolcal_report_free(r);
}

int main(void)
{
    kernels();
    appraisals_and_profiles();
    limits();
    every_node();
    reruns();
    query();
    every_field();
    check();
    graph();
    return 0;
}
