/* Calibrates OpenBLAS's sum, dot and gemm, in f32 and f64.
 *
 *     cc -shared -fPIC plugin_openblas.c $(pkg-config --cflags --libs tolcal openblas) -o blas.so
 *     tolcal calibrate --backend ./blas.so --plan plugin_openblas.csv --name openblas
 */
#include <cblas.h>

#include <tolcal_backend.h>

/* How many accumulators OpenBLAS uses depends on the processor, so it is declared serial. */
static const char *kernel(const tolcal_problem *p, int i)
{
    const bool typed = (p->dtype == TOLCAL_F32 || p->dtype == TOLCAL_F64) && p->acc == p->dtype;
    if (i > 0 || !typed || p->order != TOLCAL_SERIAL || p->unit != TOLCAL_FMA)
        return NULL;
    if (p->op == TOLCAL_DOT && p->form <= TOLCAL_DENSE)
        return p->form == TOLCAL_DENSE ? "gemm" : "dot";
    return p->op == TOLCAL_SUM ? "sum" : NULL;
}

static void gemm(const tolcal_problem *p)
{
    /* Along an extent of 1 either reading is right, as long as the leading dimension fits it. */
    const bool plain_a = p->a.column_stride == 1 && p->a.row_stride >= p->n;
    const bool plain_b = p->b.column_stride == 1 && p->b.row_stride >= p->columns;
    const CBLAS_TRANSPOSE op_a = plain_a ? CblasNoTrans : CblasTrans;
    const CBLAS_TRANSPOSE op_b = plain_b ? CblasNoTrans : CblasTrans;
    const blasint lda = (blasint)(plain_a ? p->a.row_stride : p->a.column_stride);
    const blasint ldb = (blasint)(plain_b ? p->b.row_stride : p->b.column_stride);
    const blasint m = (blasint)p->rows;
    const blasint n = (blasint)p->columns;
    const blasint k = (blasint)p->n;
    if (p->dtype == TOLCAL_F32)
        cblas_sgemm(CblasRowMajor, op_a, op_b, m, n, k, 1, p->a.data, lda, p->b.data, ldb, 0,
                    p->out, n);
    else
        cblas_dgemm(CblasRowMajor, op_a, op_b, m, n, k, 1, p->a.data, lda, p->b.data, ldb, 0,
                    p->out, n);
}

/* A sum is a dot with ones, since cblas_ssum() of OpenBLAS 0.3.21 is wrong on AVX-512. */
static void reduce_row(const tolcal_problem *p, int64_t row)
{
    const bool is_sum = p->op == TOLCAL_SUM;
    const blasint n = (blasint)p->n;
    const int64_t in_a = row * p->a.row_stride;
    const int64_t in_b = row * p->b.row_stride;
    if (p->dtype == TOLCAL_F32) {
        const float *const b = is_sum ? &(const float){1} : (const float *)p->b.data + in_b;
        ((float *)p->out)[row] = cblas_sdot(n, (const float *)p->a.data + in_a, 1, b, !is_sum);
    } else {
        const double *const b = is_sum ? &(const double){1} : (const double *)p->b.data + in_b;
        ((double *)p->out)[row] = cblas_ddot(n, (const double *)p->a.data + in_a, 1, b, !is_sum);
    }
}

static const char *compute(const tolcal_problem *p)
{
    if (p->form == TOLCAL_DENSE)
        gemm(p);
    for (int64_t row = 0; p->form == TOLCAL_ROWS && row < p->rows; row++)
        reduce_row(p, row);
    return NULL;
}

static const char *open_device(int device, char *name, char *versions, size_t size)
{
    openblas_set_num_threads(1); /* tolcal's threads are busy with inputs and references */
    snprintf(name, size, "%s", openblas_get_corename());
    snprintf(versions, size, "%s", openblas_get_config());
    return device == 0 ? NULL : "OpenBLAS has only device 0";
}

const tolcal_backend *tolcal_backend_v1(void)
{
    static const tolcal_backend backend = {
        .name = "openblas", .kernel = kernel, .compute = compute, .open = open_device};
    return &backend;
}
