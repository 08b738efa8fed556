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

typedef struct {
    int mode;
    bool has_own_ops; /* the back end may, so an op that tolcal does not know is no error yet */
    bool is_built_in; /* so a function or a fused op that the back end lacks is no news */
} plan_choice;

/* Each adds the cross product of every row of that mode. Other rows are checked all the same. */
bool read_plan(const file_view *file, plan_choice choice, case_list *cases);
bool expand_plan_row(const place *at, const char *const cells[PLAN_COLUMNS], plan_choice choice,
                     case_list *cases);

/* Adds the cases of an own op: in the entry's types and at its sizes, where `planned` names none.
 */
bool expand_own_op(const own_op_entry *entry, const test_case *planned, case_list *cases);

#endif
