/* A plug-in written against release 1.2. */
#include <tolcal_backend.h>

static const char *kernel(const tolcal_problem *p, int i)
{
    const bool mine = p->op == TOLCAL_SUM && p->dtype == TOLCAL_F32 && p->acc == TOLCAL_F32 &&
                      p->order == TOLCAL_SERIAL;
    return mine && i == 0 ? "loop" : NULL;
}

static const char *compute(const tolcal_problem *p)
{
    const float *const a = p->a.data;
    float *const out = p->out;
    for (int64_t row = 0; row < p->rows; row++) {
        float sum = 0;
        for (int64_t j = 0; j < p->n; j++)
            sum += a[row * p->a.row_stride + j];
        out[row] = sum;
    }
    return NULL;
}

const tolcal_backend *tolcal_backend_v1(void)
{
    static const tolcal_backend backend = {.name = "minimal", .kernel = kernel, .compute = compute};
    return &backend;
}
