/* Validating a fused kernel: the graph is the reference, and gives each output its allowance. */
#include <math.h>
#include <stdlib.h>

#include <tolcal.h>

enum { ROWS = 8, N = 1000 };

static void softmax(const float *x, float *y)
{
    float top = x[0];
    float total = 0;
    for (int i = 0; i < N; i++)
        top = fmaxf(top, x[i]);
    for (int i = 0; i < N; i++)
        total += y[i] = expf(x[i] - top);
    for (int i = 0; i < N; i++)
        y[i] /= total;
}

int main(void)
{
    static float in[ROWS][N];
    static float out[ROWS][N];
    for (int row = 0; row < ROWS; row++) {
        for (int i = 0; i < N; i++)
            in[row][i] = 5 * sinf((float)(i * i + row));
        softmax(in[row], out[row]);
    }

    tolcal_graph *g = tolcal_graph_new();
    tolcal_node x = tolcal_input(g, "x", TOLCAL_F32, "rows, n");
    tolcal_node top = tolcal_reduce(g, TOLCAL_MAX, x, "-1", true);
    tolcal_node e = tolcal_unary(g, TOLCAL_EXP, tolcal_binary(g, TOLCAL_SUB, x, top));
    tolcal_node total = tolcal_reduce(g, TOLCAL_SUM, e, "-1", true);
    tolcal_output(g, "y", tolcal_binary(g, TOLCAL_DIV, e, total));

    const tolcal_array input = tolcal_matrix(in, TOLCAL_F32, ROWS, N);
    const tolcal_array output = tolcal_matrix(out, TOLCAL_F32, ROWS, N);
    const tolcal_run run = {
        .inputs = &input, .input_count = 1, .outputs = &output, .output_count = 1};
    const tolcal_spec spec = {.order = TOLCAL_SERIAL}; /* the kernel has one accumulator */
    const bool passed = TOLCAL_VALIDATE(g, &spec, &run, NULL, "softmax over %d", N);
    tolcal_graph_free(g);
    puts(passed ? "The softmax passes." : "The softmax fails.");
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
