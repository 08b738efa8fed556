/* cmocka, and a few assertions that it lacks. */
#ifndef TOLCAL_TESTING_H
#define TOLCAL_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "support/inputs.h"

#define TEST(name) static void name(void **state __attribute__((unused)))
#define LISTED(name) cmocka_unit_test_teardown(name, free_scratch)

/* Tests never depend on which profile the build made its default. */
#define PORTABLE tolcal_find_profile("portable")

#define assert_between(value, low, high)                                                   \
    do {                                                                                   \
        const double seen_ = (value);                                                      \
        if (!(seen_ >= (low) && seen_ <= (high)))                                          \
            fail_msg("%s is %.17g, not from %.17g to %.17g", #value, seen_, (double)(low), \
                     (double)(high));                                                      \
    } while (0)

#define assert_contains(text, part)                   \
    do {                                              \
        if (!strstr(text, part))                      \
            fail_msg("no \"%s\" in: %s", part, text); \
    } while (0)

#define DATA_PATH_SIZE 4096

/* Of a file of the outside data, which is in the folder that TOLCAL_DATA names. */
static inline const char *shared_path(const char *name, char path[DATA_PATH_SIZE])
{
    const char *const folder = getenv("TOLCAL_DATA");
    snprintf(path, DATA_PATH_SIZE, "%s/%s", folder && *folder ? folder : "../shared/data", name);
    return path;
}

/* A checkout may not have that file; then the test is skipped. */
static inline FILE *open_shared(const char *name)
{
    char path[DATA_PATH_SIZE];
    FILE *const file = fopen(shared_path(name, path), "r");
    if (!file) {
        printf("# skipping: there is no %s; TOLCAL_DATA names the folder\n", path);
        skip();
    }
    return file;
}

static inline tolcal_tolerance tolerance_of(tolcal_spec spec)
{
    tolcal_tolerance t;
    spec.profile = spec.profile ? spec.profile : PORTABLE;
    if (tolcal_query(&spec, &t))
        fail_msg("%s", t.message);
    return t;
}

/* The report lives until the next call. */
static inline const tolcal_report *keep_report(tolcal_report *report)
{
    static tolcal_report *last;
    tolcal_report_free(last);
    assert_non_null(report);
    return last = report;
}

static inline const tolcal_report *checked(tolcal_spec spec, tolcal_array actual,
                                           tolcal_array expected, const tolcal_options *options)
{
    tolcal_report *report = NULL;
    spec.profile = PORTABLE;
    const tolcal_status status = tolcal_check(&spec, &actual, &expected, options, &report);
    assert_int_equal(status, keep_report(report)->status);
    return report;
}

#define assert_status(report, wanted)                               \
    do {                                                            \
        const tolcal_report *const report_ = (report);              \
        if (report_->status != (wanted))                            \
            fail_msg("wanted %s, got: %s", #wanted, report_->text); \
    } while (0)

#endif
