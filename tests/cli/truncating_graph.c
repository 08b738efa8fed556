/* Holds a product that rounds toward zero against a graph, under the profile whose curves.csv is on
 * standard input, and under `portable`. It prints which of them pass. */
#include <fenv.h>
#include <stdio.h>

#include <tolcal.h>

enum { ROWS = 64, TERMS = 4096 };
static float a[ROWS][TERMS], b[TERMS], y[ROWS];

static float from_one_to_two(void)
{
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + 1;
    return 1 + (float)(state >> 41) * 0x1p-23F;
}

static void run_kernel(int terms)
{
    fesetround(FE_TOWARDZERO);
    for (int i = 0; i < ROWS; i++) {
        volatile float sum = 0;
        for (int k = 0; k < terms; k++)
            sum += a[i][k] * b[k];
        y[i] = sum / 2;
    }
    fesetround(FE_TONEAREST);
}

static const char *passes(const tolcal_profile *profile, int terms)
{
    run_kernel(terms);
    tolcal_graph *const g = tolcal_graph_new();
    const tolcal_node left = tolcal_input(g, "a", TOLCAL_F32, "m, k");
    const tolcal_node product = tolcal_matmul(g, left, tolcal_input(g, "b", TOLCAL_F32, "k, 1"));
    tolcal_output(g, "y", tolcal_binary(g, TOLCAL_MUL, product, tolcal_scalar(g, 0.5)));
    const tolcal_array inputs[] = {tolcal_matrix(a, TOLCAL_F32, ROWS, TERMS),
                                   tolcal_matrix(b, TOLCAL_F32, TERMS, 1)};
    const tolcal_array output = tolcal_matrix(y, TOLCAL_F32, ROWS, 1);
    const tolcal_run run = {
        .inputs = inputs, .input_count = 2, .outputs = &output, .output_count = 1};
    const tolcal_spec spec = {.profile = profile};
    const tolcal_options options = {.strict = true};
    const tolcal_status status = tolcal_validate(g, &spec, &run, &options, NULL);
    tolcal_graph_free(g);
    return status == TOLCAL_OK ? "true" : status == TOLCAL_MISMATCH ? "false" : "null";
}

int main(void)
{
    static char curves[1 << 16];
    char message[TOLCAL_MESSAGE_SIZE];
    tolcal_profile *own = NULL;
    const size_t size = fread(curves, 1, sizeof curves, stdin);
    if (tolcal_read_profile("own", curves, size, &own, message)) {
        puts(message);
        return 1;
    }
    for (int k = 0; k < TERMS; k++) {
        b[k] = from_one_to_two();
        for (int i = 0; i < ROWS; i++)
            a[i][k] = from_one_to_two();
    }
    printf("{\"own\": %s, ", passes(own, TERMS));
    printf("\"portable\": %s, ", passes(tolcal_find_profile("portable"), TERMS));
    printf("\"own_without_last_terms\": %s}\n", passes(own, TERMS - 4));
    tolcal_profile_free(own);
    return 0;
}
