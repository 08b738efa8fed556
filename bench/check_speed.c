/* usage: check_speed COUNT. Prints how many f32 elements a second tolcal_check() compares. */
#include <time.h>

#include "support/inputs.h"

static double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

int main(int argc, char **argv)
{
    const int64_t count = argc > 1 ? strtoll(argv[1], NULL, 10) : 1 << 24;
    random_source r = {1};
    const float *const x = normals(&r, count, 0, 64, TOLCAL_F32);
    float *const y = normals(&r, count, 0, 1e-5, TOLCAL_F32);
    for (int64_t i = 0; i < count; i++)
        y[i] += x[i];
    const tolcal_array actual = tolcal_vector(y, TOLCAL_F32, count);
    const tolcal_array expected = tolcal_vector(x, TOLCAL_F32, count);
    double best = INFINITY;
    for (int run = 0; run < 5; run++) {
        const double start = now();
        if (tolcal_check(&(tolcal_spec){.n = 4096, .scale = 1}, &actual, &expected, NULL, NULL))
            return 1;
        best = fmin(best, now() - start);
    }
    printf("%.0f\n", (double)count / best);
    return free_scratch(NULL);
}
