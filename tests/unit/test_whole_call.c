/* What a kernel does beside giving its first result, and on other inputs, as judged from C. */
#include "support/testing.h"

enum { ROWS = 12, WIDTH = 40, PITCH = 48 };

typedef enum {
    SOUND,
    CACHES,
    WRITES_PAST_THE_END,
    WRITES_BETWEEN_ROWS,
    STARTS_AT_ZERO,
    SWALLOWS_NAN,
    IGNORES_STRIDES,
    REFUSES_STRIDES,
    APPROXIMATES
} habit;

typedef struct {
    habit habit;
    float cache[ROWS * PITCH];
    int calls;
    uintptr_t alignment;
} shifter;

/* Takes each row's largest value off the row. */
static tolcal_status shift_rows(void *context, const tolcal_array *inputs, void *const *outputs)
{
    shifter *const k = context;
    const float *const x = inputs[0].data;
    float *const y = outputs[0];
    const bool is_dense = inputs[0].strides[0] == WIDTH && inputs[0].strides[1] == 1;
    if (k->habit == REFUSES_STRIDES && !is_dense)
        return TOLCAL_INVALID;
    const int64_t down = k->habit == IGNORES_STRIDES ? WIDTH : inputs[0].strides[0];
    const int64_t across = k->habit == IGNORES_STRIDES ? 1 : inputs[0].strides[1];
    k->alignment = (uintptr_t)x % 256;
    for (int64_t i = 0; i < ROWS; i++) {
        float largest = k->habit == STARTS_AT_ZERO ? 0 : -INFINITY;
        for (int64_t j = 0; j < WIDTH; j++)
            largest = fmaxf(largest, x[i * down + j * across]);
        for (int64_t j = 0; j < WIDTH; j++) {
            float *const cached = &k->cache[i * PITCH + j];
            if (k->habit != CACHES || !k->calls)
                *cached = x[i * down + j * across] - largest;
            y[i * PITCH + j] = k->habit == SWALLOWS_NAN ? fminf(*cached, 0) : *cached;
            y[i * PITCH + j] *= k->habit == APPROXIMATES ? 1.001F : 1;
        }
    }
    if (k->habit == WRITES_PAST_THE_END)
        y[ROWS * PITCH + 100] = 0;
    if (k->habit == WRITES_BETWEEN_ROWS)
        y[WIDTH] = 0;
    k->calls++;
    return TOLCAL_OK;
}

static tolcal_status shift_exactly(void *context, const tolcal_array *inputs, void *const *outputs)
{
    (void)context;
    const double *x = inputs[0].data;
    double *y = outputs[0];
    for (int i = 0; i < ROWS; i++, x += WIDTH, y += WIDTH) {
        double largest = -INFINITY;
        for (int j = 0; j < WIDTH; j++)
            largest = fmax(largest, x[j]);
        for (int j = 0; j < WIDTH; j++)
            y[j] = x[j] - largest;
    }
    return TOLCAL_OK;
}

/* The input starts 4 bytes after an allocation does. */
static tolcal_kernel kernel_of(shifter *k)
{
    tolcal_array *const arrays = scratch(2, sizeof *arrays);
    const float *const x = normals(&(random_source){1}, ROWS * WIDTH + 1, 0, 1, TOLCAL_F32);
    arrays[0] = tolcal_matrix(x + 1, TOLCAL_F32, ROWS, WIDTH);
    arrays[1] = (tolcal_array){NULL, TOLCAL_F32, 2, {ROWS, WIDTH}, {PITCH, 1}};
    return (tolcal_kernel){.run = shift_rows,
                           .context = k,
                           .inputs = &arrays[0],
                           .input_count = 1,
                           .outputs = &arrays[1],
                           .output_count = 1,
                           .exact = shift_exactly};
}

/* The report lives until the next call. */
static const tolcal_kernel_report *expect(const tolcal_kernel *kernel, tolcal_verdict verdict,
                                          const char *words)
{
    static tolcal_kernel_report *last;
    tolcal_kernel_report_free(last);
    tolcal_check_kernel(&(tolcal_spec){.profile = PORTABLE}, kernel, NULL, &last);
    if (last->verdict != verdict)
        fail_msg("wanted %s, got: %s", tolcal_verdict_name(verdict), last->text);
    assert_contains(last->text, words);
    return last;
}

TEST(a_kernel_is_called_again_with_the_callers_alignment)
{
    shifter k = {.habit = SOUND};
    const tolcal_kernel kernel = kernel_of(&k);
    expect(&kernel, TOLCAL_RIGHT, "right");
    assert_true(k.calls >= 2);
    assert_int_equal(k.alignment, (uintptr_t)kernel.inputs[0].data % 256);
    k = (shifter){.habit = CACHES};
    expect(&kernel, TOLCAL_WRONG, "cache");
}

TEST(a_write_beside_an_output_is_found)
{
    for (habit h = WRITES_PAST_THE_END; h <= WRITES_BETWEEN_ROWS; h++) {
        shifter k = {.habit = h};
        const tolcal_kernel kernel = kernel_of(&k);
        expect(&kernel, TOLCAL_WRONG, "output 0");
    }
}

TEST(an_approximation_passes_only_within_what_is_stated)
{
    shifter k = {.habit = APPROXIMATES};
    tolcal_kernel kernel = kernel_of(&k);
    expect(&kernel, TOLCAL_WRONG, "lasts");
    kernel.approximation = 2e-3;
    assert_int_equal(expect(&kernel, TOLCAL_APPROXIMATE, "approximat")->status, TOLCAL_OK);
    kernel.approximation = 2e-4;
    expect(&kernel, TOLCAL_WRONG, "lasts");
}

TEST(a_bug_that_needs_other_inputs_is_found_by_its_kind)
{
    const struct {
        habit habit;
        uint32_t kind;
    } bugs[] = {{STARTS_AT_ZERO, TOLCAL_VARY_SIGN},
                {SWALLOWS_NAN, TOLCAL_VARY_SPECIAL},
                {IGNORES_STRIDES, TOLCAL_VARY_LAYOUT}};
    for (int i = 0; i < COUNT_OF(bugs); i++) {
        shifter k = {.habit = bugs[i].habit};
        tolcal_kernel kernel = kernel_of(&k);
        expect(&kernel, TOLCAL_RIGHT, "right");
        kernel.vary.kinds = TOLCAL_VARY_ALL;
        const tolcal_kernel_report *const report = expect(&kernel, TOLCAL_WRONG, "failed");
        assert_contains(report->variant, tolcal_variant_kind_name(bugs[i].kind));
        assert_int_equal(report->input_count, 1);
    }
}

TEST(a_sound_kernel_holds_on_every_variant_that_it_takes)
{
    shifter k = {.habit = SOUND};
    tolcal_kernel kernel = kernel_of(&k);
    kernel.vary.kinds = TOLCAL_VARY_ALL;
    assert_contains(expect(&kernel, TOLCAL_RIGHT, "layout   held")->text, "size     skipped");
    k.habit = REFUSES_STRIDES;
    assert_null(expect(&kernel, TOLCAL_RIGHT, "layout   refused")->variant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LISTED(a_kernel_is_called_again_with_the_callers_alignment),
        LISTED(a_write_beside_an_output_is_found),
        LISTED(an_approximation_passes_only_within_what_is_stated),
        LISTED(a_bug_that_needs_other_inputs_is_found_by_its_kind),
        LISTED(a_sound_kernel_holds_on_every_variant_that_it_takes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
