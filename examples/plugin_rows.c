/* A plug-in with the three fused ops over rows, in f32. They take no weight and no bias.
 *
 *     cc -O2 -shared -fPIC $(pkg-config --cflags tolcal) plugin_rows.c -lm -o rows.so
 *     tolcal calibrate --backend ./rows.so --name rows
 */
#include <math.h>
#include <tolcal_backend.h>

#define EPSILON 1e-6F /* tolcal finds this out for itself */

static void softmax(const float *x, int64_t n, float *y)
{
    float largest = x[0];
    float sum = 0;
    for (int64_t j = 0; j < n; j++)
        largest = fmaxf(largest, x[j]);
    for (int64_t j = 0; j < n; j++) {
        y[j] = expf(x[j] - largest);
        sum += y[j];
    }
    for (int64_t j = 0; j < n; j++)
        y[j] /= sum;
}

static float mean(const float *x, int64_t n)
{
    float sum = 0;
    for (int64_t j = 0; j < n; j++)
        sum += x[j];
    return sum / (float)n;
}

static void normalise(const float *x, int64_t n, float centre, float *y)
{
    float squares = 0;
    for (int64_t j = 0; j < n; j++)
        squares += (x[j] - centre) * (x[j] - centre);
    const float gain = 1 / sqrtf(squares / (float)n + EPSILON);
    for (int64_t j = 0; j < n; j++)
        y[j] = (x[j] - centre) * gain;
}

static const char *kernel(const tolcal_problem *p, int i)
{
    const bool has_op =
        p->op == TOLCAL_SOFTMAX || p->op == TOLCAL_LAYERNORM || p->op == TOLCAL_RMSNORM;
    return has_op && p->dtype == TOLCAL_F32 && i == 0 ? "loops" : NULL;
}

static const char *compute(const tolcal_problem *p)
{
    for (int64_t row = 0; row < p->rows; row++) {
        const float *const x = (const float *)p->a.data + row * p->a.row_stride;
        float *const y = (float *)p->out + row * p->n;
        if (p->op == TOLCAL_SOFTMAX)
            softmax(x, p->n, y);
        else
            normalise(x, p->n, p->op == TOLCAL_LAYERNORM ? mean(x, p->n) : 0, y);
    }
    return NULL;
}

const tolcal_backend *tolcal_backend_v1(void)
{
    static const tolcal_backend backend = {.name = "rows", .kernel = kernel, .compute = compute};
    return &backend;
}
