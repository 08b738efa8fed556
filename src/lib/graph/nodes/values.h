/* A node's values: a view, and a share in the memory under it. */
#ifndef TOLCAL_VALUES_H
#define TOLCAL_VALUES_H

#include "lib/graph/nodes/graph.h"

#define POOL_SIZE 8

typedef struct block block;

/* A few blocks that are free again. Reruns ask for the same sizes over and over, and fresh pages
 * cost more than the arithmetic on them. */
typedef struct {
    block *spare[POOL_SIZE];
} pool;

typedef struct {
    view v;
    block *memory; /* NULL for the caller's */
} value;

/* A contiguous value whose elements are not set. Returns them, or NULL. */
void *tolcal_new_value(pool *p, const view *shape, tolcal_dtype dtype, value *v);

value tolcal_share(const value *v);
void tolcal_release(pool *p, value *v);
void tolcal_drain(pool *p);

/* The value's doubles, if they are contiguous and no one else has them. Else NULL. */
double *tolcal_if_unshared(const value *v);

/* The same, if someone else has them too. */
const double *tolcal_if_shared(const value *v);

bool tolcal_is_contiguous(const view *v);

/* The same view, starting that many elements further on. */
view tolcal_shifted(view v, int64_t elements);

/* Reads integers. Floats are cut as a C cast would, within int64_t; beyond it they saturate. */
void tolcal_read_whole(const view *v, int64_t first, int64_t count, int64_t *values);

static inline int64_t truncated(double x)
{
    return isnan(x) ? 0 : (int64_t)fmax(fmin(x, 0x1p63 - 1024), -0x1p63);
}

/* The type in which a value of that integer type is held. */
static inline tolcal_dtype widest_integer(tolcal_dtype dtype)
{
    return dtype == TOLCAL_U64 ? TOLCAL_U64 : TOLCAL_I64;
}

/* `to` has the same shape, and is a part of a value of doubles or of the widest integers. */
void tolcal_copy_into(const view *from, const view *to);

/* Reads doubles, or int64_t if `whole`. */
void tolcal_read_as(bool whole, const view *v, int64_t first, int64_t count, void *values);

#endif
