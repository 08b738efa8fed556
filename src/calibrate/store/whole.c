/* Whether a table of measurements still has all the rows that its runs wrote. */
#include "calibrate/store/whole.h"

#include <inttypes.h>

#include "io/digest.h"

typedef const measurement *row;

static int compare_runs(row a, row b)
{
    const int order = compare_origins(&a->origin, &b->origin);
    return order ? order : (a->plan > b->plan) - (a->plan < b->plan);
}

static int by_run_then_as_stored(const void *x, const void *y)
{
    const row a = *(const row *)x;
    const row b = *(const row *)y;
    const int order = compare_runs(a, b);
    return order ? order : (a > b) - (a < b);
}

/* Our back ends list these after a case's other kernels, in this order. */
static int kernel_rank(const char *kernel)
{
    static const char *const late[] = {"atomic", "gemm-truncating", "cublas"};
    for (int i = 0; i < COUNT_OF(late); i++)
        if (!strcmp(kernel, late[i]))
            return i + 1;
    return 0;
}

static int compare_but_for_kernel(row a, row b)
{
    test_case alike = b->c;
    memcpy(alike.kernel, a->c.kernel, sizeof alike.kernel);
    return compare_cases(&a->c, &alike);
}

static int as_planned(const void *x, const void *y)
{
    const row a = *(const row *)x;
    const row b = *(const row *)y;
    int order = compare_but_for_kernel(a, b);
    if (!order)
        order = kernel_rank(a->c.kernel) - kernel_rank(b->c.kernel);
    return order ? order : (a > b) - (a < b);
}

static bool adds_up(const row *rows, int64_t count)
{
    uint32_t digest = DIGEST_START;
    for (int64_t i = 0; i < count; i++)
        digest = digest_case(digest, &rows[i]->c);
    return digest == rows[0]->plan;
}

/* Once sorted, a plug-in's several kernels for one case cannot be put back in its own order; and a
 * name with odd characters was changed when it was stored. */
static bool sorting_may_explain(const row *rows, int64_t count)
{
    const char *const back_end = rows[0]->origin.backend;
    if (!strcmp(back_end, "cpu") || !strcmp(back_end, "cuda"))
        return false;
    for (int64_t i = 0; i < count; i++)
        if (strpbrk(rows[i]->c.kernel, "?' ") ||
            (i > 0 && !compare_but_for_kernel(rows[i - 1], rows[i])))
            return true;
    return false;
}

static bool check_run(const char *name, row *rows, int64_t count)
{
    if (adds_up(rows, count))
        return true;
    qsort((void *)rows, (size_t)count, sizeof(row), as_planned);
    if (adds_up(rows, count))
        return true;
    const bool doubtful = sorting_may_explain(rows, count);
    note("%s: the %" PRId64 " rows of the run on %s, seed %" PRId64 ", %s. Curves fitted without "
         "the hardest cases are too tight; restore the file, or measure again",
         name, count, rows[0]->origin.device, rows[0]->origin.seed,
         doubtful ? "are not as it wrote them: they were sorted, or some were deleted or edited"
                  : "are not all that it wrote: some were deleted, repeated or edited");
    return doubtful;
}

bool check_whole(const char *name, const measurement_list *list)
{
    row *const rows = allocate(list->count, sizeof(row));
    bool whole = true;
    for (int64_t i = 0; i < list->count; i++)
        rows[i] = &list->items[i];
    qsort((void *)rows, (size_t)list->count, sizeof(row), by_run_then_as_stored);
    for (int64_t start = 0, end = 0; start < list->count; start = end) {
        while (end < list->count && !compare_runs(rows[start], rows[end]))
            end++;
        whole = check_run(name, rows + start, end - start) && whole;
    }
    free((void *)rows);
    return whole;
}
