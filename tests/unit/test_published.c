/* The portable profile against what others have measured on real hardware. No fit sees these. */
#include "calibrate/emit/nvfuser_published.h"
#include "io/table.h"
#include "support/testing.h"

static double tree_error(tolcal_dtype dtype, int row)
{
    const tolcal_spec trees = {.dtype = dtype, .order = TOLCAL_TREE, .profile = PORTABLE};
    return tolcal_nvfuser_error(&trees, NULL, row);
}

static void read_shared(const char *name, const table_column *columns, int count,
                        row_reader *reader, int rows)
{
    char path[DATA_PATH_SIZE];
    file_view file;
    int seen = 0;
    fclose(open_shared(name));
    assert_true(map_file(shared_path(name, path), &file) &&
                read_table(&file, &(table_layout){columns, count, NULL, 0}, reader, &seen));
    unmap_file(&file);
    assert_true(seen >= rows);
}

TEST(tree_sums_land_near_nvfusers_table)
{
    for (int row = 0; row < NVFUSER_ROWS; row++) {
        assert_between(tree_error(TOLCAL_F32, row) / nvfuser_published[row].f32, 1 / 2.5, 2.5);
        assert_between(tree_error(TOLCAL_F16, row) / nvfuser_published[row].f16, 1 / 2.5, 2.5);
    }
}

static bool is_restated_row(void *context, const place *at, const char *const *cells)
{
    const int row = (*(int *)context)++;
    (void)at;
    assert_int_equal(strtoll(cells[0], NULL, 10), nvfuser_size(row));
    assert_true(strtod(cells[1], NULL) == nvfuser_published[row].f32 &&
                strtod(cells[2], NULL) == nvfuser_published[row].f16);
    return true;
}

TEST(nvfusers_table_is_restated_rightly)
{
    static const table_column columns[] = {{"n", true}, {"f32", true}, {"f16", true}};
    read_shared("nvfuser-sum-errors.csv", columns, COUNT_OF(columns), is_restated_row,
                NVFUSER_ROWS);
}

static double nvfuser_atol(tolcal_dtype dtype, int64_t n)
{
    return tolerance_of((tolcal_spec){.dtype = dtype, .n = n, .rule = TOLCAL_NVFUSER}).atol;
}

TEST(nvfusers_rule_takes_the_next_row)
{
    double table[NVFUSER_ROWS];
    for (int row = 0; row < NVFUSER_ROWS; row++)
        table[row] = tree_error(TOLCAL_F32, row);
    assert_true(nvfuser_atol(TOLCAL_F32, 1) == table[0]);
    assert_true(tolerance_of((tolcal_spec){.n = 1, .rule = TOLCAL_NVFUSER}).rtol == table[1]);
    assert_true(nvfuser_atol(TOLCAL_F32, 8) == table[2] && nvfuser_atol(TOLCAL_F64, 9) == table[3]);
    assert_true(tolerance_of((tolcal_spec){.n = 9, .rule = TOLCAL_NVFUSER}).rtol == table[3] / 100);
    assert_true(nvfuser_atol(TOLCAL_F32, 1 << 20) == table[19] &&
                nvfuser_atol(TOLCAL_F32, 1 << 30) == 2 * table[19]);
    assert_true(nvfuser_atol(TOLCAL_BF16, 100) == 10 * nvfuser_atol(TOLCAL_F16, 100));
    assert_true(nvfuser_atol(TOLCAL_I32, 100) == 0);
}

enum {
    SOURCE,
    HARDWARE,
    OP,
    DTYPE,
    UNIT,
    ORDER,
    N,
    OUTPUTS,
    SCALE,
    SCALE_B,
    REFERENCE,
    AT,
    ERROR,
    VERDICT
};

static int word_or_default(const word_set *set, const char *cell)
{
    return *cell ? tolcal_word_find(set, cell) : 0;
}

/* The largest error that someone reported, at an output of size `at`. */
typedef struct {
    const char *source;
    tolcal_spec spec;
    double at, error;
    bool is_a_fault; /* the kernel was not what the spec says, and must fail */
} public_report;

static double room_in(const public_report *r)
{
    const tolcal_tolerance t = tolerance_of(r->spec);
    return (t.atol + t.rtol * r->at) / r->error;
}

static void assert_verdict(const public_report *r)
{
    const double room = room_in(r);
    const bool must_be_tight =
        storage_of(r->spec.dtype) == TOLCAL_F32 && r->spec.outputs >= 1000000;
    if (r->is_a_fault ? room >= 1 : room < 1 || (must_be_tight && room > 8))
        fail_msg("%s is allowed %.3g times its error", r->source, room);
}

/* As docs/method.md quotes them, from the threads named. */
static const public_report quoted[] = {
    {"pytorch/pytorch#196494",
     {TOLCAL_DOT, TOLCAL_F32, .n = 512, 1 << 20},
     45.3,
     .error = 0.000122},
    {"pytorch/pytorch#196494",
     {TOLCAL_DOT, TOLCAL_F32, .n = 4096, 1 << 20},
     128,
     .error = 0.000856},
    {"pytorch/pytorch#196494",
     {TOLCAL_DOT, TOLCAL_F32, .n = 2048, 1 << 20, .reference = TOLCAL_PEER},
     90.5,
     .error = 0.000679},
    {"pytorch/pytorch#40800",
     {TOLCAL_DOT, TOLCAL_TF32, .n = 10240, 104857600},
     202,
     .error = 0.1747},
    {"pytorch/pytorch#40800", {TOLCAL_DOT, TOLCAL_F32, .n = 10240, 104857600}, 202, 0.1747, true},
    {"intel/intel-xpu-backend-for-triton#7197",
     {TOLCAL_SUM, TOLCAL_F32, .n = 4096, 64, .reference = TOLCAL_PEER},
     128,
     .error = 3.052e-05},
    {"triton-lang/triton#1481",
     {TOLCAL_DOT, TOLCAL_F16, .n = 4096, 1 << 21, 1.118, 1.118, .reference = TOLCAL_PEER},
     1024,
     .error = 1},
    {"modular/modular#7165",
     {TOLCAL_DOT, TOLCAL_BF16, .n = 14336, 1 << 21, 0.577, 0.577},
     1,
     0.4,
     true},
};

TEST(the_quoted_reports_get_their_verdicts)
{
    for (int i = 0; i < COUNT_OF(quoted); i++)
        assert_verdict(&quoted[i]);
}

TEST(with_mixed_signs_f32_products_are_allowed_at_most_five_times_their_error)
{
    for (int i = 0; i < COUNT_OF(quoted); i++) {
        public_report r = quoted[i];
        r.spec.signs = TOLCAL_MIXED_SIGNS;
        if (r.spec.op == TOLCAL_DOT && r.spec.dtype == TOLCAL_F32 && !r.is_a_fault)
            assert_between(room_in(&r), 1, 5);
    }
}

static bool judge_report(void *context, const place *at, const char *const *cells)
{
    const tolcal_spec s = {
        .op = (tolcal_op)word_or_default(&tolcal_ops, cells[OP]),
        .dtype = (tolcal_dtype)word_or_default(&tolcal_dtypes, cells[DTYPE]),
        .unit = (tolcal_unit)word_or_default(&tolcal_units, cells[UNIT]),
        .order = (tolcal_order)word_or_default(&tolcal_orders, cells[ORDER]),
        .reference = (tolcal_reference)word_or_default(&tolcal_references, cells[REFERENCE]),
        .n = strtoll(cells[N], NULL, 10),
        .outputs = strtoll(cells[OUTPUTS], NULL, 10),
        .scale = strtod(cells[SCALE], NULL),
        .scale_b = strtod(cells[SCALE_B], NULL)};
    (void)at;
    assert_verdict(&(public_report){cells[SOURCE], s, strtod(cells[AT], NULL),
                                    strtod(cells[ERROR], NULL),
                                    strcmp(cells[VERDICT], "accept") != 0});
    ++*(int *)context;
    return true;
}

TEST(each_public_report_gets_its_verdict)
{
    static const table_column columns[] = {
        {"source", true}, {"hardware", true}, {"op", true},        {"dtype", true},
        {"unit", false},  {"order", false},   {"n", true},         {"outputs", true},
        {"scale", true},  {"scale_b", false}, {"reference", true}, {"at", true},
        {"error", true},  {"verdict", true}};
    read_shared("reports.csv", columns, COUNT_OF(columns), judge_report, 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LISTED(tree_sums_land_near_nvfusers_table),
        LISTED(nvfusers_table_is_restated_rightly),
        LISTED(nvfusers_rule_takes_the_next_row),
        LISTED(the_quoted_reports_get_their_verdicts),
        LISTED(with_mixed_signs_f32_products_are_allowed_at_most_five_times_their_error),
        LISTED(each_public_report_gets_its_verdict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
