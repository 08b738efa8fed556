/* One graph for every back end of a product. The first computes as the graph says. The second
 * quantises its activations to int8 blocks, which `precision` admits as noise. The third does so
 * with a mistake of about the same size, and no precision excuses that. */
#include <math.h>
#include <stdlib.h>

#include <tolcal.h>

enum { M = 16, K = 256, N = 48, BLOCK = 32 };

typedef struct {
    const char *name;
    float levels; /* that a block's largest value is scaled to; 0 for no quantising */
    float assumed_levels;
    tolcal_verdict expected;
} back_end;

static float block_product(const back_end *b, const float *x, const float *w)
{
    float top = 0;
    float sum = 0;
    for (int k = 0; k < BLOCK; k++)
        top = fmaxf(top, fabsf(x[k]));
    for (int k = 0; k < BLOCK; k++)
        sum += (b->levels > 0 ? rintf(x[k] * b->levels / top) : x[k]) * w[(size_t)k * N];
    return b->levels > 0 ? sum * top / b->assumed_levels : sum;
}

static tolcal_status multiply(void *context, const tolcal_array *inputs, void *const *outputs)
{
    const float(*x)[K] = (const float(*)[K])inputs[0].data;
    const float(*w)[N] = (const float(*)[N])inputs[1].data;
    float(*y)[N] = outputs[0];
    for (int i = 0; i < M; i++)
        for (int j = 0; j < N; j++) {
            y[i][j] = 0;
            for (int k = 0; k < K; k += BLOCK)
                y[i][j] += block_product(context, &x[i][k], &w[k][j]);
        }
    return TOLCAL_OK;
}

int main(void)
{
    static float x[M * K];
    static float w[K * N];
    for (int i = 0; i < M * K; i++)
        x[i] = sinf((float)(i * i % 10007));
    for (int i = 0; i < K * N; i++)
        w[i] = cosf((float)(i * i % 10009));

    tolcal_graph *g = tolcal_graph_new();
    tolcal_node activations = tolcal_input(g, "x", TOLCAL_F32, "m, k");
    tolcal_node weights = tolcal_input(g, "w", TOLCAL_F32, "k, n");
    tolcal_output(g, "y", tolcal_matmul(g, activations, weights));

    const tolcal_array inputs[] = {tolcal_matrix(x, TOLCAL_F32, M, K),
                                   tolcal_matrix(w, TOLCAL_F32, K, N)};
    const tolcal_array output = tolcal_matrix(NULL, TOLCAL_F32, M, N);
    back_end back_ends[] = {{"f32", 0, 0, TOLCAL_RIGHT},
                            {"int8 blocks", 127, 127, TOLCAL_NOISY},
                            {"int8 blocks, scaled back by 128", 127, 128, TOLCAL_WRONG}};
    int surprises = 0;
    for (int i = 0; i < 3; i++) {
        const tolcal_kernel kernel = {.run = multiply,
                                      .context = &back_ends[i],
                                      .inputs = inputs,
                                      .input_count = 2,
                                      .outputs = &output,
                                      .output_count = 1,
                                      .graph = g,
                                      .precision = {.dtype = TOLCAL_I8}};
        const tolcal_options options = {.message = back_ends[i].name};
        tolcal_kernel_report *report = NULL;
        tolcal_check_kernel(NULL, &kernel, &options, &report);
        fputs(report ? report->text : "out of memory\n", stdout);
        surprises += !report || report->verdict != back_ends[i].expected;
        tolcal_kernel_report_free(report);
    }
    tolcal_graph_free(g);
    return surprises ? EXIT_FAILURE : EXIT_SUCCESS;
}
