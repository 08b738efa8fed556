/* Turns a case's number into the arrays that a test would hand to tolcal. */
#include "problem.h"

const int cause_case_count = EXPLAINED_CASES + BUG_CASES;

static const family *family_at(const family *f, int place)
{
    for (; f->name; f++) {
        if (place < f->count)
            return f;
        place -= f->count;
    }
    abort();
}

static const family *family_of(int number)
{
    if (number < EXPLAINED_CASES)
        return family_at(explained_families, number);
    return family_at(bug_families, number - EXPLAINED_CASES);
}

static tolcal_array as_outputs(const problem *p, const void *data, tolcal_dtype dtype)
{
    if (p->spec.op == TOLCAL_DOT)
        return tolcal_matrix(data, dtype, p->rows, p->columns);
    return tolcal_vector(data, dtype, p->outputs);
}

void make_cause_case(int number, cause_case *c)
{
    const family *const f = family_of(number);
    problem p;
    draw_problem(f, number, &p);
    f->spoil(&p);

    const tolcal_dtype dtype = p.spec.dtype;
    *c = (cause_case){.cause = f->cause, .spec = p.spec};
    snprintf(c->name, sizeof c->name, "%s%s: %s %s, %s, n %d, %d outputs", f->name, p.detail,
             dtype_name(dtype), op_name(p.spec.op), data_name(p.data), (int)p.n, (int)p.outputs);
    c->actual = as_outputs(&p, stored_as(dtype, p.result, p.outputs), dtype);
    c->expected = as_outputs(&p, p.exact, TOLCAL_F64);
    if (p.reference)
        c->expected = as_outputs(&p, p.reference, TOLCAL_F32);
    if (!is_pointwise(p.spec.op))
        c->a = tolcal_matrix(stored_as(dtype, p.a, p.rows * p.n), dtype, p.rows, p.n);
    if (p.spec.op == TOLCAL_DOT)
        c->b = transposed(stored_as(dtype, p.b, p.columns * p.n), dtype, p.n, p.columns);
}
