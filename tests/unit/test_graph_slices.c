/* A graph gives the same in slices as it does whole, and its reruns skip only what cannot matter.
 */
#include <stdlib.h>

#include "lib/graph/bind.h"
#include "lib/graph/walk.h"
#include "support/testing.h"

#define SLICE_SIZE 400
#define NEVER_SLICED MAX_ELEMENTS

typedef struct {
    tolcal_graph *graph;
    random_source random;
    tolcal_array inputs[6];
    size_t input_count;
} example;

/* Normal values times `scale`; or for an integer type, whole numbers below it. */
static tolcal_node input(example *e, tolcal_dtype dtype, double scale, int rank,
                         const int64_t *shape)
{
    const int64_t count = tolcal_count(rank, shape);
    float *const x = normals(&e->random, count, 0, scale, TOLCAL_F32);
    for (int64_t i = 0; !is_float(dtype) && i < count; i++)
        x[i] = (float)(random_bits(&e->random) % (uint64_t)scale);
    char text[SHAPE_TEXT_SIZE];
    tolcal_shape_text(rank, shape, text);
    *strchr(text, ']') = '\0';
    e->inputs[e->input_count++] =
        tolcal_contiguous(stored_as(dtype, x, count), dtype, rank, shape).array;
    return tolcal_input(e->graph, (char[]){(char)('a' + e->input_count - 1), 0}, dtype, text + 1);
}

#define INPUT(e, dtype, scale, ...) \
    input(e, dtype, scale, COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

static void grouped_causal_attention(example *e)
{
    const tolcal_node q = INPUT(e, TOLCAL_BF16, 1, 2, 4, 37, 4);
    const tolcal_node k = INPUT(e, TOLCAL_BF16, 1, 2, 2, 50, 4);
    const tolcal_node v = INPUT(e, TOLCAL_BF16, 1, 2, 2, 50, 3);
    const tolcal_node mask = INPUT(e, TOLCAL_F32, 1, 4, 1, 50);
    tolcal_output(e->graph, "y", tolcal_attention(e->graph, q, k, v, mask, true, 0));
}

static void attention_twice_on_its_own_output(example *e)
{
    tolcal_node x = INPUT(e, TOLCAL_F32, 1, 3, 70, 3);
    for (int i = 0; i < 2; i++)
        x = tolcal_attention(e->graph, x, x, x, 0, i, 0);
    tolcal_output(e->graph, "y", x);
}

static void mean_loss_of_a_projection(example *e)
{
    tolcal_graph *const g = e->graph;
    const tolcal_node x = INPUT(e, TOLCAL_F32, 1, 90, 5);
    const tolcal_node logits = tolcal_matmul(g, x, INPUT(e, TOLCAL_F32, 1, 5, 100));
    const tolcal_node losses = tolcal_cross_entropy(g, logits, INPUT(e, TOLCAL_I64, 100, 90));
    tolcal_output(g, "losses", losses);
    tolcal_output(g, "mean", tolcal_reduce(g, TOLCAL_MEAN, losses, "0", false));
}

static void dequantised_weights(example *e)
{
    tolcal_graph *const g = e->graph;
    const tolcal_node x = INPUT(e, TOLCAL_F16, 1, 2, 32);
    const tolcal_node codes = INPUT(e, TOLCAL_I8, 16, 75, 2, 16);
    const tolcal_node scaled =
        tolcal_binary(g, TOLCAL_MUL, codes, INPUT(e, TOLCAL_F32, 1, 75, 2, 1));
    const tolcal_node w = tolcal_reshape(g, tolcal_cast(g, scaled, TOLCAL_F16), "75, *");
    tolcal_output(g, "y", tolcal_matmul(g, x, tolcal_transpose(g, w, 0, 1)));
}

static void moves_scans_and_counts(example *e)
{
    tolcal_graph *const g = e->graph;
    const tolcal_node x = tolcal_unary(g, TOLCAL_TANH, INPUT(e, TOLCAL_F32, 1, 60, 45));
    const tolcal_node padded = tolcal_pad(g, tolcal_slice(g, x, 0, 1, 50, 2), 0, 2, 1, 0.5);
    const tolcal_node sums = tolcal_cumsum(g, tolcal_concatenate(g, x, padded, 0), 0);
    const tolcal_node above = tolcal_binary(g, TOLCAL_GREATER, sums, tolcal_scalar(g, 0.1));
    tolcal_output(g, "count", tolcal_reduce(g, TOLCAL_SUM, above, "0", false));
    tolcal_output(g, "top",
                  tolcal_reduce(g, TOLCAL_MAX, tolcal_unary(g, TOLCAL_RELU, sums), "0", false));
}

static void convolution(example *e)
{
    const tolcal_node x = tolcal_unary(e->graph, TOLCAL_ABS, INPUT(e, TOLCAL_F32, 1, 5, 3, 8, 8));
    const tolcal_node w = INPUT(e, TOLCAL_F32, 1, 3, 3, 3, 3);
    tolcal_output(e->graph, "y", tolcal_convolution(e->graph, x, w, NULL, "1", NULL, 1));
}

static void begin(walk *w, const example *e, int64_t slice_size)
{
    static const tolcal_array stored[2] = {{.dtype = TOLCAL_F32}, {.dtype = TOLCAL_F32}};
    char message[TOLCAL_MESSAGE_SIZE];
    view *shapes = NULL;
    const tolcal_run run = {.inputs = e->inputs, .input_count = e->input_count};
    if (tolcal_bind(e->graph, &run, &shapes, message))
        fail_msg("%s", message);
    *w = (walk){e->graph, shapes, .expects_reruns = true, .slice_size = slice_size};
    assert_int_equal(tolcal_begin_walk(w, stored), TOLCAL_OK);
}

static void end(walk *w)
{
    tolcal_end_walk(w);
    free((void *)w->shapes);
}

typedef struct {
    double *values; /* all the outputs */
    int64_t count;
    char site[TOLCAL_MESSAGE_SIZE];
} answer;

static answer ask(walk *w, tolcal_trial trial)
{
    const tolcal_spec spec = {.profile = PORTABLE};
    answer a = {.values = scratch(4096, sizeof(double))};
    trial.spec = &spec;
    assert_int_equal(tolcal_walk(w, &trial), TOLCAL_OK);
    w->trial = NULL;
    for (int i = 0; i < w->graph->output_count; i++) {
        const node_state *const state = &w->states[w->graph->outputs[i].node];
        const view *const v = trial.kind == TOLCAL_TRIAL_BOUNDS ? &state->bound.v : &state->now.v;
        assert_true(v->count > 0 && a.count + v->count <= 4096);
        tolcal_read(v, 0, v->count, a.values + a.count);
        a.count += v->count;
    }
    memcpy(a.site, trial.text, sizeof a.site);
    return a;
}

/* Whether the trial named a site. */
static bool assert_same_answer(walk *whole, walk *sliced, tolcal_trial trial)
{
    const bool is_rough = trial.kind == TOLCAL_TRIAL_REPLAY; /* its products may be in f32 */
    const answer a = ask(whole, trial);
    const answer b = ask(sliced, trial);
    assert_int_equal(a.count, b.count);
    assert_string_equal(a.site, b.site);
    for (int64_t i = 0; i < a.count; i++) {
        const double room = 1e-7 * fabs(a.values[i]) + 1e-13 + (is_rough ? 1e-5 : 0);
        assert_between(b.values[i], a.values[i] - room, a.values[i] + room);
    }
    return *a.site;
}

static tolcal_trial noisy(uint64_t seed)
{
    return (tolcal_trial){.kind = TOLCAL_TRIAL_NOISY, .seed = seed, .shared = seed % 2 == 0};
}

static double rms_of_reruns(walk *w)
{
    const answer exact = ask(w, (tolcal_trial){.kind = TOLCAL_TRIAL_REFERENCE});
    double squares = 0;
    for (uint64_t seed = 1; seed <= 20; seed++) {
        const answer rerun = ask(w, noisy(seed));
        for (int64_t i = 0; i < exact.count; i++)
            squares += pow(rerun.values[i] - exact.values[i], 2);
    }
    return sqrt(squares);
}

TEST(every_trial_gives_in_slices_what_it_gives_whole)
{
    static void (*const builders[])(example *) = {
        grouped_causal_attention,  attention_twice_on_its_own_output,
        mean_loss_of_a_projection, dequantised_weights,
        moves_scans_and_counts,    convolution};
    for (int i = 0; i < COUNT_OF(builders); i++) {
        example e = {.graph = tolcal_graph_new(), .random = {(uint64_t)i}};
        walk whole;
        walk sliced;
        builders[i](&e);
        begin(&whole, &e, NEVER_SLICED);
        begin(&sliced, &e, SLICE_SIZE);
        assert_same_answer(&whole, &sliced, (tolcal_trial){.kind = TOLCAL_TRIAL_REFERENCE});
        assert_int_equal(whole.region_count, 0);
        assert_int_equal(sliced.region_count, i == 1 ? 2 : 1);
        assert_true(sliced.regions[sliced.region_count - 1].is_sliced);
        assert_same_answer(&whole, &sliced, (tolcal_trial){.kind = TOLCAL_TRIAL_BOUNDS});
        tolcal_trial replay = {.kind = TOLCAL_TRIAL_REPLAY, .narrow = TOLCAL_TF32};
        assert_same_answer(&whole, &sliced, replay);
        for (replay.narrow = TOLCAL_BF16; assert_same_answer(&whole, &sliced, replay);)
            replay.site++;
        assert_true(replay.site > 2 && !tolcal_replay_applies(&sliced, &replay));
        replay.site--;
        assert_true(tolcal_replay_applies(&sliced, &replay));
        replay.site = INT32_MAX;
        replay.split_k = 3;
        assert_int_equal(assert_same_answer(&whole, &sliced, replay),
                         tolcal_replay_applies(&sliced, &replay));
        assert_between(rms_of_reruns(&sliced) / rms_of_reruns(&whole), 0.85, 1.15);

        /* A rerun is the same whenever it is asked for. */
        const answer first = ask(&sliced, noisy(3));
        ask(&sliced, noisy(100));
        assert_memory_equal(ask(&sliced, noisy(3)).values, first.values,
                            (size_t)first.count * sizeof(double));
        end(&whole);
        end(&sliced);
        tolcal_graph_free(e.graph);
    }
}

TEST(values_that_mix_along_every_axis_stay_whole)
{
    example e = {.graph = tolcal_graph_new()};
    const tolcal_node x = tolcal_unary(e.graph, TOLCAL_EXP, INPUT(&e, TOLCAL_F32, 1, 60, 60));
    const tolcal_node both =
        tolcal_binary(e.graph, TOLCAL_ADD, x, tolcal_transpose(e.graph, x, 0, 1));
    tolcal_output(e.graph, "y", tolcal_reduce(e.graph, TOLCAL_SUM, both, "0", false));
    walk w;
    begin(&w, &e, SLICE_SIZE);
    assert_int_equal(w.region_count, 0);
    end(&w);
    tolcal_graph_free(e.graph);
}

/* ASan would end the program where malloc returns NULL. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1";
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

TEST(a_check_that_cannot_fit_names_the_node_to_shrink)
{
    const int64_t n = INT64_C(1) << 23; /* n x n doubles are more than an address space */
    float *const zeros = calloc((size_t)n, sizeof *zeros);
    tolcal_graph *const g = tolcal_graph_new();
    const tolcal_node column = tolcal_input(g, "x", TOLCAL_F32, "n, 1");
    const tolcal_node outer = tolcal_matmul(g, column, tolcal_transpose(g, column, 0, 1));
    const tolcal_node both = tolcal_binary(g, TOLCAL_ADD, outer, tolcal_transpose(g, outer, 0, 1));
    tolcal_output(g, "y", tolcal_reduce(g, TOLCAL_SUM, both, "0", false));
    const tolcal_array x = tolcal_matrix(zeros, TOLCAL_F32, n, 1);
    const tolcal_array y = tolcal_vector(zeros, TOLCAL_F32, n);
    const tolcal_run run = {.inputs = &x, .input_count = 1, .outputs = &y, .output_count = 1};
    tolcal_report *report = NULL;
    assert_int_equal(tolcal_validate(g, NULL, &run, NULL, &report), TOLCAL_INVALID);
    assert_contains(report->text, "node 3 (matmul), of shape [8388608, 8388608]");
    tolcal_report_free(report);
    tolcal_graph_free(g);
    free(zeros);
}

TEST(noise_is_drawn_once_only_where_a_rounding_dwarfs_it)
{
    for (int cancels = 0; cancels < 2; cancels++) {
        example e = {.graph = tolcal_graph_new()};
        tolcal_graph *const g = e.graph;
        const tolcal_node x = tolcal_unary(g, TOLCAL_EXP, INPUT(&e, TOLCAL_F32, 1e-4, 4096));
        const tolcal_node y = tolcal_binary(g, TOLCAL_SUB, x, tolcal_scalar(g, cancels));
        const tolcal_node cast = tolcal_cast(g, y, TOLCAL_BF16);
        tolcal_output(g, "y", cast);
        walk w;
        begin(&w, &e, NEVER_SLICED);
        assert_true(rms_of_reruns(&w) > 0);
        assert_int_equal(w.states[x].is_needed, cancels);
        end(&w);
        tolcal_graph_free(g);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LISTED(every_trial_gives_in_slices_what_it_gives_whole),
        LISTED(values_that_mix_along_every_axis_stay_whole),
        LISTED(a_check_that_cannot_fit_names_the_node_to_shrink),
        LISTED(noise_is_drawn_once_only_where_a_rounding_dwarfs_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
