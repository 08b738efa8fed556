/* The registries behind a query's words: each maps an enum's values to names and properties. */
#ifndef TOLCAL_WORDS_H
#define TOLCAL_WORDS_H

#include "core/format.h"

/* The first member of every descriptor in a registry. */
typedef struct {
    const char *name;    /* NULL for an unused value, such as the default */
    const char *aliases; /* other spellings, separated by spaces; may be NULL */
} spelling;

typedef struct {
    const char *what;
    const void *entries;
    size_t stride;
    int count;
} word_set;

/* clang-format off */
#define WORD_SET(what, entries) {what, entries, sizeof((entries)[0]), COUNT_OF(entries)}
/* clang-format on */

/* For a value below set->count. */
const spelling *tolcal_spelling(const word_set *set, int value);

/* NULL if the value has no name. */
const char *tolcal_word_name(const word_set *set, int value);

/* The value spelt so, in any letter case, or -1. */
int tolcal_word_find(const word_set *set, const char *text);

/* Writes the names, with a separator between them, and returns the buffer. */
const char *tolcal_word_list(const word_set *set, const char *separator, char *buffer, size_t size);

typedef enum { OP_REDUCTION, OP_UNARY, OP_BINARY, OP_FUSED } op_kind;

/* NVIDIA's documented error of an op's fast-math form; all zero if it has none. */
typedef struct {
    double ulps;
    double ulps_per_unit; /* more for each unit of the argument's size */
    double relative, absolute;
} fast_math_error;

/* How a pointwise op answers to noise in its operands. */
typedef enum {
    CURVE_MONOTONIC,
    CURVE_WAVY,   /* smooth, with a slope of at most 1.13, which is GELU's */
    CURVE_KINKED, /* its slope changes where x meets y, which is 0 for a unary op */
    CURVE_JUMPS,
    CURVE_COMPARES /* it jumps, and gives a bool */
} op_curve;

typedef struct {
    spelling word;
    op_kind kind;
    bool integers_only;
    /* A pointwise op's meaning in double, and modulo 2^64. NULL where it has none. */
    double (*evaluate)(double x, double y);
    uint64_t (*evaluate_whole)(uint64_t x, uint64_t y, bool is_signed);
    double ulps;          /* CUDA's documented error in f32, counted from the exact result */
    double argument_ulps; /* more, in ulps of the argument, where terms cancel inside it */
    fast_math_error fast;
    op_curve curve;
    /* It goes through an exp(-x) that overflows just where the result turns subnormal. */
    bool overflows_inside;
    bool selects;     /* a reduction that picks one of its terms */
    bool is_periodic; /* so it has zeros all along the axis */
} op_info;

typedef struct {
    spelling word;
    number_format format;
    bool accumulates;       /* a sum can be kept in it */
    tolcal_dtype stored_as; /* 0: as itself */
    /* For a type whose cores nobody has captured: the one whose curves stand in. */
    tolcal_dtype multiplied_as;
    bool is_only_stored; /* the calibrator has no kernels for it */
} dtype_info;

typedef enum {
    UNIT_IEEE,
    UNIT_FAST_MATH,
    UNIT_SOME_CORE, /* whichever of the cores that are `in_tensor`, or the one that a profile
                       measured */
    UNIT_CORE       /* one GPU's, with rows in tensor_core.c */
} unit_kind;

typedef struct {
    spelling word;
    unit_kind kind;
    bool in_tensor;
} unit_info;

extern const op_info tolcal_op_table[];
extern const dtype_info tolcal_dtype_table[];
extern const unit_info tolcal_unit_table[];
extern const word_set tolcal_ops, tolcal_dtypes, tolcal_orders, tolcal_units, tolcal_references,
    tolcal_rules, tolcal_sign_words;

static inline const number_format *format_of(tolcal_dtype dtype)
{
    return &tolcal_dtype_table[dtype].format;
}

static inline bool is_float(tolcal_dtype dtype)
{
    return format_of(dtype)->kind == NUMBER_FLOAT;
}

static inline tolcal_dtype storage_of(tolcal_dtype dtype)
{
    const tolcal_dtype wider = tolcal_dtype_table[dtype].stored_as;
    return wider ? wider : dtype;
}

static inline tolcal_dtype default_acc(tolcal_dtype dtype)
{
    if (!is_float(dtype))
        return TOLCAL_I64;
    return dtype == TOLCAL_F64 ? TOLCAL_F64 : TOLCAL_F32;
}

/* A fused op's errors are counted in this type, whatever its inputs are. */
#define FUSED_ACC TOLCAL_F32

static inline tolcal_order default_order(tolcal_op op)
{
    return op == TOLCAL_DOT ? TOLCAL_SERIAL : TOLCAL_PARALLEL;
}

static inline bool is_reduction(tolcal_op op)
{
    return tolcal_op_table[op].kind == OP_REDUCTION;
}

/* Of one argument. */
static inline bool is_function(tolcal_op op)
{
    return tolcal_op_table[op].kind == OP_UNARY;
}

static inline bool is_pointwise(tolcal_op op)
{
    return is_function(op) || tolcal_op_table[op].kind == OP_BINARY;
}

static inline bool is_fused(tolcal_op op)
{
    return tolcal_op_table[op].kind == OP_FUSED;
}

/* A fused op that turns a row of n values into n outputs. */
static inline bool is_over_a_row(tolcal_op op)
{
    return op == TOLCAL_SOFTMAX || op == TOLCAL_LAYERNORM || op == TOLCAL_RMSNORM;
}

static inline bool selects(tolcal_op op)
{
    return tolcal_op_table[op].selects;
}

static inline bool takes_integers(tolcal_op op)
{
    return is_reduction(op) || op == TOLCAL_OWN_OP || tolcal_op_table[op].evaluate_whole ||
           tolcal_op_table[op].curve == CURVE_COMPARES;
}

static inline bool is_defined_on(tolcal_op op, tolcal_dtype dtype)
{
    return is_float(dtype) ? !tolcal_op_table[op].integers_only : takes_integers(op);
}

static inline bool is_tensor(tolcal_unit unit)
{
    const unit_kind kind = tolcal_unit_table[unit].kind;
    return kind == UNIT_SOME_CORE || kind == UNIT_CORE;
}

static inline const char *op_name(tolcal_op op)
{
    return tolcal_word_name(&tolcal_ops, (int)op);
}

/* An own op goes by the name that its user gave it. */
static inline const char *op_or_own_name(tolcal_op op, const char *own_op)
{
    return op == TOLCAL_OWN_OP && own_op ? own_op : op_name(op);
}

#define OWN_NAME_SIZE 32

/* Whether an own op may be called so: a C identifier that fits, and names none of tolcal's ops. */
bool tolcal_is_own_name(const char *name);

static inline const char *dtype_name(tolcal_dtype dtype)
{
    return tolcal_word_name(&tolcal_dtypes, (int)dtype);
}

static inline const char *order_name(tolcal_order order)
{
    return tolcal_word_name(&tolcal_orders, (int)order);
}

static inline const char *unit_name(tolcal_unit unit)
{
    return tolcal_word_name(&tolcal_units, (int)unit);
}

#endif
