/* Plans: which cases to measure. docs/formats.md describes the file. */
#ifndef TOLCAL_PLAN_H
#define TOLCAL_PLAN_H

#include "calibrate/store/case.h"
#include "io/file.h"

#define MAX_CASES 100000

enum { MODE_SHORT, MODE_LONG, MODE_DEEP };
extern const word_set mode_words;

/* The cells of a plan's row. Each lists alternatives; "" is the default. */
enum {
    PLAN_MODE,
    PLAN_OP,
    PLAN_DTYPE,
    PLAN_ORDER,
    PLAN_SIZES,
    PLAN_TRIALS,
    PLAN_UNIT,
    PLAN_ACC,
    PLAN_DATA,
    PLAN_LAYOUT,
    PLAN_TERMS,
    PLAN_COLUMNS
};

/* tables/plan.csv and tables/framework-plan.csv, as the build embedded them. */
extern const file_view builtin_plan, framework_plan;

/* Each adds the cross product of every row of that mode. Other rows are checked all the same. */
bool read_plan(const file_view *file, int mode, case_list *cases);
bool expand_plan_row(const place *at, const char *const cells[PLAN_COLUMNS], int mode,
                     case_list *cases);

/* Sorts, and merges repeats. Cases that cannot run are dropped, and summed up on stderr by
 * reason; with `list_all`, each is named. Fails if none is left. */
bool settle_plan(const backend *b, case_list *cases, bool list_all);

#endif
