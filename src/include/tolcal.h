/* tolcal: measured tolerances for floating-point kernels, and checks that use them.
 *
 * An output passes when |actual - expected| <= atol + rtol * |expected|.
 *
 * The library never prints or exits, keeps no mutable globals, and may be called from any thread.
 * In every struct, a field left at zero takes its default. Structs grow only at their end.
 *
 * SPDX-License-Identifier: MIT */
#ifndef TOLCAL_H
#define TOLCAL_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#define TOLCAL_API __attribute__((visibility("default")))
#define TOLCAL_PRINTF(text, first) __attribute__((format(printf, text, first)))
#else
#define TOLCAL_API
#define TOLCAL_PRINTF(text, first)
#endif

#define TOLCAL_VERSION "1.3.0"

/* ---- Words ---------------------------------------------------------------------------------- */

typedef enum tolcal_status {
    TOLCAL_OK,
    TOLCAL_MISMATCH, /* a check ran, and failed */
    TOLCAL_INVALID,  /* the request makes no sense; the message says why */
    TOLCAL_NO_MEMORY
} tolcal_status;

typedef enum tolcal_op {
    TOLCAL_OP_DEFAULT, /* sum */
    TOLCAL_SUM,
    TOLCAL_MEAN,
    TOLCAL_DOT, /* one output of a matrix product, dense or sparse */
    TOLCAL_ADD,
    TOLCAL_MUL,
    TOLCAL_EXP,
    TOLCAL_TANH,
    TOLCAL_SIGMOID,
    TOLCAL_BITOR,
    TOLCAL_SUB,
    TOLCAL_DIV,
    TOLCAL_NEG,
    TOLCAL_ABS,
    TOLCAL_LOG,
    TOLCAL_SQRT,
    TOLCAL_RSQRT,
    TOLCAL_RELU,
    TOLCAL_MAX, /* a reduction, and exact */
    TOLCAL_MIN,
    TOLCAL_MAXIMUM, /* of two values */
    TOLCAL_MINIMUM,
    TOLCAL_LESS,
    TOLCAL_LESS_EQUAL,
    TOLCAL_GREATER,
    TOLCAL_GREATER_EQUAL,
    TOLCAL_EQUAL,
    TOLCAL_NOT_EQUAL,
    TOLCAL_ERF,
    TOLCAL_GELU,
    TOLCAL_GELU_TANH,
    TOLCAL_SILU,
    TOLCAL_SIN,
    TOLCAL_COS,
    TOLCAL_POW,
    TOLCAL_EXP2,
    TOLCAL_LOG1P,
    TOLCAL_EXPM1,
    TOLCAL_ROUND, /* to the nearest integer, ties to even */
    TOLCAL_FLOOR,
    TOLCAL_SPECIAL, /* any other function of CUDA's math library; it has an error, but no meaning */
    /* Fused ops. Only a profile that has measured one can answer for it. */
    TOLCAL_SOFTMAX,
    TOLCAL_LAYERNORM,
    TOLCAL_RMSNORM,
    TOLCAL_ATTENTION, /* n keys, in heads of 64 */
    TOLCAL_OWN_OP     /* one that you calibrated; a spec names it in own_op */
} tolcal_op;

typedef enum tolcal_dtype {
    TOLCAL_DTYPE_DEFAULT,
    TOLCAL_F32,
    TOLCAL_F16,
    TOLCAL_BF16,
    TOLCAL_F64,
    TOLCAL_TF32, /* stored as f32, multiplied with 10 fraction bits */
    TOLCAL_E4M3,
    TOLCAL_E5M2,
    TOLCAL_I8,
    TOLCAL_I16,
    TOLCAL_I32,
    TOLCAL_I64,
    TOLCAL_U8,
    TOLCAL_U16,
    TOLCAL_U32,
    TOLCAL_U64,
    TOLCAL_BOOL, /* one byte; any non-zero value is true */
    TOLCAL_E4M3FNUZ,
    TOLCAL_E5M2FNUZ,
    TOLCAL_E2M1, /* this and the next two fill the low bits of a byte each */
    TOLCAL_E2M3,
    TOLCAL_E3M2,
    TOLCAL_E8M0
} tolcal_dtype;

/* Each order covers those before it. */
typedef enum tolcal_order {
    TOLCAL_ORDER_DEFAULT, /* the profile's own device's; else parallel, or serial for dot */
    TOLCAL_TREE,          /* runs of at most 32 terms, then a tree */
    TOLCAL_PARALLEL,      /* 32 or more accumulators, or atomics over block partials */
    TOLCAL_SERIAL         /* one accumulator */
} tolcal_order;

typedef enum tolcal_unit {
    TOLCAL_UNIT_DEFAULT, /* likewise; else tensor for a dot narrower than f32, or fma */
    TOLCAL_FMA,          /* IEEE arithmetic */
    TOLCAL_TENSOR,       /* any of NVIDIA's tensor cores, from V100 to B200 */
    TOLCAL_APPROX,       /* NVIDIA's fast-math functions */
    TOLCAL_V100,
    TOLCAL_A100,
    TOLCAL_ADA,
    TOLCAL_H100,
    TOLCAL_B200,
    TOLCAL_CDNA3, /* AMD's MI300 */
    TOLCAL_RDNA3,
    TOLCAL_RDNA4
} tolcal_unit;

typedef enum tolcal_reference {
    TOLCAL_REFERENCE_DEFAULT, /* exact; peer for f64 */
    TOLCAL_EXACT,             /* computed in a wider type */
    TOLCAL_ROUNDED,           /* exact, then rounded to the output's type */
    TOLCAL_PEER               /* another kernel in the same types */
} tolcal_reference;

typedef enum tolcal_rule {
    TOLCAL_RULE_DEFAULT, /* calibrated */
    TOLCAL_CALIBRATED,
    TOLCAL_NVFUSER /* nvFuser's look-up on the profile's measurements; carries no promise */
} tolcal_rule;

typedef enum tolcal_signs {
    TOLCAL_SIGNS_DEFAULT, /* any */
    TOLCAL_ANY_SIGNS,
    TOLCAL_MIXED_SIGNS /* the terms have mean zero, and come in no particular order */
} tolcal_signs;

/* ---- Tolerances ----------------------------------------------------------------------------- */

/* One calibration. Each generated header defines one: &tolcal_NAME_profile. */
typedef struct tolcal_profile tolcal_profile;

/* A number for which zero is a value like any other: .alpha = TOLCAL_SET(0) */
typedef struct tolcal_number {
    bool is_set;
    double value;
} tolcal_number;

/* clang-format off */
#define TOLCAL_SET(value) {true, (value)}
/* clang-format on */

typedef struct tolcal_spec {
    tolcal_op op;
    tolcal_dtype dtype;   /* the inputs; f32 */
    tolcal_dtype dtype_b; /* a dot's second operand; dtype */
    tolcal_dtype acc;     /* the accumulator; f32, or f64 for f64 */
    tolcal_dtype out;     /* the stored result; the inputs' storage type */
    tolcal_order order;
    int64_t n;       /* terms in one output, 0 to 2^40 */
    int64_t outputs; /* outputs compared in one check; 1,000,000 */
    double scale;    /* root mean square of the terms, or of a dot's first operand; 1 */
    double scale_b;  /* of a dot's second operand; 1 */
    tolcal_unit unit;
    tolcal_reference reference;
    double false_alarm;            /* the chance that a correct kernel fails the check; 1e-6 */
    const tolcal_profile *profile; /* NULL: the library's default */
    tolcal_order reference_order;  /* a peer's order; the same as order */
    tolcal_dtype partial;          /* the type of split-K partial sums; acc */
    int64_t split_k;               /* how many of them there are */
    tolcal_number alpha;           /* result = alpha * sum + beta * c; 1 */
    tolcal_number beta;            /* 0; 1 in a check that is given c */
    double scale_c;                /* root mean square of c; 1 */
    tolcal_number atol;            /* replaces the calibrated atol */
    tolcal_number rtol;            /* replaces the calibrated rtol */
    tolcal_rule rule;
    bool worst_case;    /* the deterministic bound, for constant, sorted or other structured data */
    double slack;       /* multiplies the calibrated atol and rtol; 1 */
    tolcal_signs signs; /* a check that is given the inputs measures this instead */
    /* A tensor core's sum is added into an f32 accumulator after every so many terms; never. */
    int64_t promote_every;
    /* The range of a function's arguments; -64 to 64, or wider if `scale` is over 8. */
    double low, high;
    const char *own_op; /* the name of an op that you calibrated, in place of `op` */
} tolcal_spec;

/* Bits of tolcal_tolerance.notes and tolcal_report.notes; tolcal_note_text() explains each. */
enum {
    TOLCAL_EXTRAPOLATED = 1 << 0,
    TOLCAL_WORST_CASE = 1 << 1,
    TOLCAL_STALLS = 1 << 2,
    TOLCAL_UNCALIBRATED = 1 << 3,
    TOLCAL_FELL_BACK = 1 << 4,
    TOLCAL_MODELLED = 1 << 5,
    TOLCAL_TOO_WIDE = 1 << 6,
    TOLCAL_OVERFLOWS = 1 << 7,
    TOLCAL_MAY_OVERFLOW = 1 << 8,
    TOLCAL_NO_PROMISE = 1 << 9,
    TOLCAL_HIGH_RMS = 1 << 10,
    TOLCAL_BIASED = 1 << 11,
    TOLCAL_MISROUNDED = 1 << 12,
    TOLCAL_ZEROS_PASS = 1 << 13,
    TOLCAL_UNPROMOTED = 1 << 14,
    TOLCAL_ASSUMED_CORE = 1 << 15,
    TOLCAL_COARSE = 1 << 16,
    /* Those that a test should show even if it passes. */
    TOLCAL_WARNINGS =
        TOLCAL_HIGH_RMS | TOLCAL_BIASED | TOLCAL_MISROUNDED | TOLCAL_ZEROS_PASS | TOLCAL_TOO_WIDE
};

#define TOLCAL_MESSAGE_SIZE 256

typedef struct tolcal_tolerance {
    double atol;
    double rtol;
    double rms;          /* the RMS error to expect on zero-mean data */
    double typical_max;  /* and the median of its largest value over all outputs */
    double rms_relative; /* the RMS relative error to expect on the worst same-sign data */
    const char *profile; /* the name of the profile that answered */
    uint64_t notes;
    char message[TOLCAL_MESSAGE_SIZE]; /* why, if the status is not TOLCAL_OK */
} tolcal_tolerance;

/* Returns TOLCAL_OK or TOLCAL_INVALID. After an error, atol and rtol are NaN. */
TOLCAL_API tolcal_status tolcal_query(const tolcal_spec *spec, tolcal_tolerance *tolerance);

/* One sentence for one bit of `notes`, or NULL if the bit has no meaning. */
TOLCAL_API const char *tolcal_note_text(uint64_t note);

/* The compiled-in profile of that name, or NULL. A NULL name gives the default. */
TOLCAL_API const tolcal_profile *tolcal_find_profile(const char *name);

/* Reads a profile from the `size` bytes of its curves.csv. After an error *profile is NULL, and
 * `message`, which has room for TOLCAL_MESSAGE_SIZE, says why. No argument may be NULL. */
TOLCAL_API tolcal_status tolcal_read_profile(const char *name, const char *text, size_t size,
                                             tolcal_profile **profile, char *message);
TOLCAL_API void tolcal_profile_free(tolcal_profile *profile);

/* Whether the profile was measured on a probed device, which is then the default of acc, order and
 * unit. NULL is the default profile. */
TOLCAL_API bool tolcal_profile_has_device(const tolcal_profile *profile);

/* The library's own TOLCAL_VERSION. */
TOLCAL_API const char *tolcal_version(void);

/* ---- Checking arrays ------------------------------------------------------------------------ */

#define TOLCAL_MAX_RANK 8

/* A view of the caller's memory, in native byte order. This struct will never grow. */
typedef struct tolcal_array {
    const void *data;
    tolcal_dtype dtype; /* f32 */
    int rank;           /* 0 is a single value */
    int64_t shape[TOLCAL_MAX_RANK];
    int64_t strides[TOLCAL_MAX_RANK]; /* in elements; all zero means contiguous, row-major */
} tolcal_array;

static inline tolcal_array tolcal_vector(const void *data, tolcal_dtype dtype, int64_t length)
{
    const tolcal_array array = {data, dtype, 1, {length}, {0}};
    return array;
}

static inline tolcal_array tolcal_matrix(const void *data, tolcal_dtype dtype, int64_t rows,
                                         int64_t columns)
{
    const tolcal_array array = {data, dtype, 2, {rows, columns}, {0}};
    return array;
}

/* How a report spells its advice. */
typedef enum tolcal_advice {
    TOLCAL_AS_FIELDS,  /* .order = TOLCAL_SERIAL */
    TOLCAL_AS_FLAGS,   /* --order serial */
    TOLCAL_AS_KEYWORDS /* order="serial" */
} tolcal_advice;

typedef struct tolcal_options {
    /* The kernel's inputs, from which each output's terms are measured. For sum and mean, a
     * is reduced over `axes`. For dot, the result is alpha * a @ b + beta * c, broadcast as in
     * NumPy; if the product is sparse, a is the vector of its stored values. */
    const tolcal_array *a;
    const tolcal_array *b;
    const tolcal_array *c;
    uint32_t axes; /* bit i is axis i of a; 0 means the last axis, or all for a single output */

    /* One of these makes a dot sparse: each row gets the tolerance for its own length. */
    const tolcal_array *row_pointers; /* CSR: rows + 1 integers */
    const tolcal_array *row_indices;  /* COO: the row of each entry, in any order */

    /* n and the terms' scale for each output, broadcast to the outputs' shape. */
    const tolcal_array *n;
    const tolcal_array *scale;

    bool equal_nan; /* NaN matches NaN */
    bool strict;    /* overrides `lenient` */

    /* These head the report's text. */
    const char *file;
    int64_t line;
    const char *message;

    tolcal_advice advice;
    bool keep_arrays; /* the report is to hold the reference and the allowances */
    /* The most work to spend on the causes of a fused check's failure, counted in reruns. Negative
     * for none. By default a large failure takes three times as long as a pass. */
    int64_t cause_budget;
    /* TOLCAL_HIGH_RMS, TOLCAL_BIASED and TOLCAL_MISROUNDED only warn, and do not fail the check. */
    bool lenient;
} tolcal_options;

typedef enum tolcal_scale_source {
    TOLCAL_SCALE_UNUSED,
    TOLCAL_SCALE_GIVEN,
    TOLCAL_SCALE_MEASURED,  /* from the inputs, for each output */
    TOLCAL_SCALE_ESTIMATED, /* from the expected values: no promise */
    TOLCAL_SCALE_ASSUMED    /* 1 */
} tolcal_scale_source;

/* Bits of tolcal_report.causes, which are assumptions under which a failed check passes, and of
 * tolcal_report.likeliest, which may also be a fault that nothing excuses. */
enum {
    TOLCAL_CAUSE_ORDER = 1 << 0,
    TOLCAL_CAUSE_REFERENCE = 1 << 1,
    TOLCAL_CAUSE_TENSOR = 1 << 2,
    TOLCAL_CAUSE_APPROX = 1 << 3,
    TOLCAL_CAUSE_STRUCTURE = 1 << 4, /* the inputs repeat a value, so the worst case applies */
    TOLCAL_CAUSE_TF32 = 1 << 5,
    TOLCAL_CAUSE_PARTIALS = 1 << 6,
    TOLCAL_CAUSE_ACCUMULATOR = 1 << 7,
    TOLCAL_CAUSE_EXTRA_ROUNDING = 1 << 8,
    TOLCAL_CAUSE_TRUNCATION = 1 << 9, /* the last cast cuts bits off instead of rounding */
    TOLCAL_CAUSE_GAIN = 1 << 10       /* every output is off by one factor */
};

typedef struct tolcal_element {
    int64_t index[TOLCAL_MAX_RANK];
    double actual;
    double expected;
    double error;     /* |actual - expected|; infinite for a NaN or infinity out of place */
    double allowance; /* atol + rtol * |expected| */
} tolcal_element;

/* Made by the library; release it with tolcal_report_free(). */
typedef struct tolcal_report {
    tolcal_status status;
    const char *text; /* for people; ends with a newline */
    const char *json; /* one object */
    int64_t count;
    int64_t failures;
    int64_t actual_nans, actual_infinities, expected_nans, expected_infinities;
    double max_error; /* over finite pairs, as are the next three */
    double max_ulps;  /* in steps of the output's type at the expected value */
    double rms_error;
    double mean_error; /* positive away from zero */
    double headroom;   /* the smallest allowance / error */
    uint64_t notes;
    uint64_t causes;
    tolcal_scale_source scale_source;
    const tolcal_spec *spec;           /* with every default filled in */
    const tolcal_tolerance *tolerance; /* the widest one, if outputs have their own */
    const char *output;                /* the name of a graph's output, else NULL */
    const struct tolcal_report *next;  /* the report on a graph's next output, else NULL */
    /* The smallest error, as a fraction of every output, that this check would have caught. */
    double resolution;
    /* The outputs whose allowance is as large as a typical output, and as their own value. */
    int64_t wide_outputs;
    uint64_t likeliest; /* the cause, or pair of causes, that the text names first; or 0 */
    /* With keep_arrays, `count` values each, row-major. Else NULL. */
    const double *reference, *allowances;
    /* The same as resolution for an error in any one output alone: as a fraction of its value, or
     * of a typical output if that is larger. */
    double single_resolution;
    double relative_error; /* the errors' RMS over the expected values' */
    /* With keep_arrays, the headroom once the last rounding is taken off both sides. Else NaN. */
    double noise_headroom;
} tolcal_report;

/* Compares two arrays of one shape. spec->outputs defaults to their size, and spec->dtype and
 * spec->out to the arrays' types. options and report may be NULL. *report is set whatever the
 * status, except that it is NULL after TOLCAL_NO_MEMORY. */
TOLCAL_API tolcal_status tolcal_check(const tolcal_spec *spec, const tolcal_array *actual,
                                      const tolcal_array *expected, const tolcal_options *options,
                                      tolcal_report **report);

/* The five worst outputs by error / allowance, from i = 0. NULL past the last. */
TOLCAL_API const tolcal_element *tolcal_report_worst(const tolcal_report *report, int i);

TOLCAL_API void tolcal_report_free(tolcal_report *report);

/* ---- Checking fused computations ------------------------------------------------------------ */

/* Build a graph from one thread; any number may then validate with it. Its first error sticks
 * and is reported by the calls that return a status, so building needs no checks. */
typedef struct tolcal_graph tolcal_graph;
typedef int32_t tolcal_node;

TOLCAL_API tolcal_graph *tolcal_graph_new(void);
TOLCAL_API void tolcal_graph_free(tolcal_graph *graph);
TOLCAL_API const char *tolcal_graph_error(const tolcal_graph *graph); /* or NULL */

/* shape lists extents, as numbers or names: "rows, 128". "" is a single value. */
TOLCAL_API tolcal_node tolcal_input(tolcal_graph *graph, const char *name, tolcal_dtype dtype,
                                    const char *shape);
TOLCAL_API tolcal_node tolcal_scalar(tolcal_graph *graph, double value);
TOLCAL_API tolcal_node tolcal_unary(tolcal_graph *graph, tolcal_op op, tolcal_node x);
/* The operands broadcast as in NumPy. */
TOLCAL_API tolcal_node tolcal_binary(tolcal_graph *graph, tolcal_op op, tolcal_node x,
                                     tolcal_node y);
TOLCAL_API tolcal_node tolcal_cast(tolcal_graph *graph, tolcal_node x, tolcal_dtype dtype);
TOLCAL_API tolcal_node tolcal_broadcast(tolcal_graph *graph, tolcal_node x, const char *shape);
/* op is sum, mean, max or min. axes is a list such as "-1" or "0, 2"; keep leaves them as extent 1.
 */
TOLCAL_API tolcal_node tolcal_reduce(tolcal_graph *graph, tolcal_op op, tolcal_node x,
                                     const char *axes, bool keep);
TOLCAL_API tolcal_node tolcal_matmul(tolcal_graph *graph, tolcal_node x, tolcal_node y);

/* Choosing and moving values. An axis may count from the end, as -1. */
TOLCAL_API tolcal_node tolcal_where(tolcal_graph *graph, tolcal_node condition, tolcal_node x,
                                    tolcal_node y);
TOLCAL_API tolcal_node tolcal_clamp(tolcal_graph *graph, tolcal_node x, double low, double high);
/* Swaps two axes. */
TOLCAL_API tolcal_node tolcal_transpose(tolcal_graph *graph, tolcal_node x, int axis, int other);
/* One extent may be *, which stands for what is left. */
TOLCAL_API tolcal_node tolcal_reshape(tolcal_graph *graph, tolcal_node x, const char *shape);
/* As Python's start:stop:step, with a positive step. */
TOLCAL_API tolcal_node tolcal_slice(tolcal_graph *graph, tolcal_node x, int axis, int64_t start,
                                    int64_t stop, int64_t step);
TOLCAL_API tolcal_node tolcal_concatenate(tolcal_graph *graph, tolcal_node x, tolcal_node y,
                                          int axis);
TOLCAL_API tolcal_node tolcal_pad(tolcal_graph *graph, tolcal_node x, int axis, int64_t before,
                                  int64_t after, double value);
/* As NumPy's take_along_axis: x and indices have one rank, and their other axes broadcast. */
TOLCAL_API tolcal_node tolcal_gather(tolcal_graph *graph, tolcal_node x, int axis,
                                     tolcal_node indices);
/* x, with each of `terms` added at its index along the axis. indices broadcast to the terms. */
TOLCAL_API tolcal_node tolcal_scatter_add(tolcal_graph *graph, tolcal_node x, int axis,
                                          tolcal_node indices, tolcal_node terms);
/* 0, 1, 2 and so on along that axis of x, with x's rank and an extent of 1 on its other axes. */
TOLCAL_API tolcal_node tolcal_iota(tolcal_graph *graph, tolcal_node x, int axis);
/* A cast that is part of the meaning: the kernel must round here, where after tolcal_cast() it may.
 */
TOLCAL_API tolcal_node tolcal_quantize(tolcal_graph *graph, tolcal_node x, tolcal_dtype dtype);

TOLCAL_API tolcal_node tolcal_cumsum(tolcal_graph *graph, tolcal_node x, int axis);
/* Divides by the number of terms less `correction`. */
TOLCAL_API tolcal_node tolcal_variance(tolcal_graph *graph, tolcal_node x, const char *axes,
                                       bool keep, double correction);
/* x is [batch, channels, ...] and weights [outputs, channels / groups, ...], with one to three
 * more axes. The lists give a number for each of those, or one for all; NULL is 1, 0 and 1. */
TOLCAL_API tolcal_node tolcal_convolution(tolcal_graph *graph, tolcal_node x, tolcal_node weights,
                                          const char *stride, const char *padding,
                                          const char *dilation, int64_t groups);
/* The index of the largest value, and those of the k largest, largest first. As an output, any
 * index within rounding of a tie is right. */
TOLCAL_API tolcal_node tolcal_argmax(tolcal_graph *graph, tolcal_node x, int axis);
TOLCAL_API tolcal_node tolcal_top_k(tolcal_graph *graph, tolcal_node x, int axis, int64_t k);

/* Ready-made kernels, over the last axis. A weight, a bias or a mask may be 0, for none. */
TOLCAL_API tolcal_node tolcal_softmax(tolcal_graph *graph, tolcal_node x);
TOLCAL_API tolcal_node tolcal_layer_norm(tolcal_graph *graph, tolcal_node x, tolcal_node weight,
                                         tolcal_node bias, double eps);
TOLCAL_API tolcal_node tolcal_rms_norm(tolcal_graph *graph, tolcal_node x, tolcal_node weight,
                                       double eps);
/* One loss for each row of logits. targets holds the index of each row's class. A negative one,
 * such as PyTorch's -100, makes that row's loss 0. */
TOLCAL_API tolcal_node tolcal_cross_entropy(tolcal_graph *graph, tolcal_node logits,
                                            tolcal_node targets);
/* q, k and v are [..., heads, tokens, size], and k and v may have fewer heads, each serving a
 * group. A bool mask keeps the scores where it is true; any other is added to them. Causal lines up
 * the first query with the first key. A scale of 0 means 1 / sqrt(size). */
TOLCAL_API tolcal_node tolcal_attention(tolcal_graph *graph, tolcal_node q, tolcal_node k,
                                        tolcal_node v, tolcal_node mask, bool causal, double scale);

/* Gives one node an accumulator, a unit or an order of its own; 0 keeps the spec's. Returns x. */
TOLCAL_API tolcal_node tolcal_computed_with(tolcal_graph *graph, tolcal_node x, tolcal_dtype acc,
                                            tolcal_unit unit, tolcal_order order);
/* Declares the next output. Rounding to the type of the array that holds it is allowed for. */
TOLCAL_API void tolcal_output(tolcal_graph *graph, const char *name, tolcal_node x);

/* One run of a kernel. Arrays are in the order in which the graph declared them. */
typedef struct tolcal_run {
    const tolcal_array *inputs;
    size_t input_count;
    const tolcal_array *outputs;
    size_t output_count;
    const tolcal_array *expected; /* output_count references; NULL: the graph's own values */
    int64_t block[3];             /* bind the extents block.x, block.y, block.z */
    int64_t grid[3];              /* and grid.x, grid.y, grid.z */
} tolcal_run;

/* Checks every output, each element against its own allowance. spec, options and report may be
 * NULL. The first report's status, text and JSON speak for all outputs. */
TOLCAL_API tolcal_status tolcal_validate(const tolcal_graph *graph, const tolcal_spec *spec,
                                         const tolcal_run *run, const tolcal_options *options,
                                         tolcal_report **report);

/* A node's reduction size, as nvFuser counts it. Only the inputs' shapes are read. message may be
 * NULL. */
TOLCAL_API tolcal_status tolcal_reduction_size(const tolcal_graph *graph, tolcal_node node,
                                               const tolcal_run *run, int64_t *size,
                                               char message[TOLCAL_MESSAGE_SIZE]);

/* ---- Checking a computation that you evaluate yourself --------------------------------------- */

/* The graph and the Python package are both built on this part. docs/method.md explains it. */

/* The size of one op's own error. With a = |sum| / the sum of the terms' magnitudes, a result y is
 * off by a deviation of
 *
 *     per_scale * (the terms' RMS) + (relative + a * aligned) * |y|
 *         + (per_argument + per_argument_relative * |y|) * |first operand| + absolute
 *
 * and lies nearer 0, on average, by (bias + a * aligned_bias) * |y|. That is for terms with no
 * pattern: docs/method.md has the rest. A dot of n products has n terms. */
typedef struct tolcal_noise {
    double per_scale, relative, aligned;
    double per_argument, per_argument_relative, absolute;
    double bias, aligned_bias;
    double repeating; /* the relative deviation where all terms round alike */
    double stalled;   /* more relative deviation, where a is over stall_agreement */
    double stall_agreement;
    double worst;    /* the deterministic bound: over the magnitudes, or over a function's result */
    bool systematic; /* the outputs may all be off the same way */
    uint64_t notes;
    const char *profile;
    char message[TOLCAL_MESSAGE_SIZE];
    /* Terms add up exactly if their magnitudes come to no more than this many times a power of two
     * that divides them all. */
    double most_grains;
    double chain; /* the additions into one accumulator */
} tolcal_noise;

/* For an op on operands of types a and b, with n terms. Of `words`, which describe the whole
 * computation, those that bear on this op are used. A pointwise op's result is also rounded to its
 * type, which is left to the caller. */
TOLCAL_API tolcal_status tolcal_noise_of(const tolcal_spec *words, tolcal_op op, tolcal_dtype a,
                                         tolcal_dtype b, int64_t n, tolcal_noise *error);

/* Where a rerun's operand is within this many times its own noise of a kink or a jump, the rerun
 * must cross it, since a real kernel might. */
#define TOLCAL_KINK_REACH 6

typedef enum tolcal_trial_kind {
    TOLCAL_TRIAL_REFERENCE, /* in double, with no rounding; it comes first, and after a new spec */
    TOLCAL_TRIAL_NOISY,     /* with each op's noise */
    TOLCAL_TRIAL_REPLAY,    /* with the computation's real roundings, and one more at `site` */
    TOLCAL_TRIAL_BOUNDS     /* give bounds on the errors instead of values; for worst_case */
} tolcal_trial_kind;

/* Bits of tolcal_trial.has, which say what other assumptions are worth a try. */
enum {
    TOLCAL_HAS_SUM = 1 << 0,
    TOLCAL_HAS_F32_PRODUCT = 1 << 1,
    TOLCAL_HAS_NARROW_PRODUCT = 1 << 2,
    TOLCAL_HAS_FUNCTION = 1 << 3,
    TOLCAL_HAS_F64 = 1 << 4
};

/* One evaluation that the library asks for. The library owns this struct. */
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): a public struct grows only at its end
typedef struct tolcal_trial {
    tolcal_trial_kind kind;
    const tolcal_spec *spec;
    uint64_t seed;
    bool shared;  /* equal values are to be rounded alike, as in a kernel */
    int64_t site; /* which of the values that the computation leaves unrounded, from 0 */
    /* The type that it is to be rounded to. TF32 instead cuts the factors of every f32 product: to
     * nearest at site 0, and towards zero at site 1. */
    tolcal_dtype narrow;

    /* The answer. */
    tolcal_array
        *values; /* one for each output, not rounded to its type; valid until the next call */
    uint64_t notes, has;
    const char *profile;
    char text[TOLCAL_MESSAGE_SIZE]; /* the error; or the site's name, left empty past the last */
    /* With the reference: about how many values an evaluation reads and writes, or 0 if unknown. */
    int64_t cost;

    /* More of the question. A replay that has one of these has a site past the last. It adds up
     * each sum and product in `split_k` equal parts, and rounds each part to `narrow`; or in blocks
     * of so many terms. With `rounds_total`, which blocks always have, it rounds the running total.
     */
    int64_t split_k, block;
    bool rounds_total;
} tolcal_trial;

typedef struct tolcal_computation {
    tolcal_status (*evaluate)(void *context, tolcal_trial *trial);
    void *context;
    const tolcal_array *outputs; /* the kernel's */
    size_t output_count;
    const char *const *names;     /* the outputs'; may be NULL */
    const tolcal_array *expected; /* references that replace the computation's own; may be NULL */
} tolcal_computation;

/* Asks for as many evaluations as it needs, and reports as tolcal_validate() does. */
TOLCAL_API tolcal_status tolcal_check_reruns(const tolcal_spec *spec,
                                             const tolcal_computation *computation,
                                             const tolcal_options *options, tolcal_report **report);

/* The value of a word, such as "bf16" for the field "dtype", or -1. For bindings. */
TOLCAL_API int tolcal_word_value(const char *field, const char *word);

/* The other way: a value's own spelling, or NULL. */
TOLCAL_API const char *tolcal_word_text(const char *field, int value);

/* The name of one bit of `notes`, as JSON gives it, or NULL. */
TOLCAL_API const char *tolcal_note_name(uint64_t note);

/* ---- Telling a noisy kernel from a wrong one ------------------------------------------------- */

/* The kernel is run again on inputs that are moved by a few steps. Rounding errors are then drawn
 * afresh, whereas a mistake errs as it did before. docs/kernels.md explains it. */

typedef enum tolcal_verdict {
    TOLCAL_NO_VERDICT, /* after an error */
    TOLCAL_RIGHT,      /* it rounds no more than its reference does */
    TOLCAL_NOISY,      /* it rounds more, but within the limit, and no error lasts; this passes */
    TOLCAL_IMPRECISE,  /* its noise is over the limit */
    TOLCAL_WRONG,      /* an error lasts; or a NaN, an infinity or an integer differs */
    TOLCAL_UNDECIDED,  /* this fails, and the report says what would settle it */
    TOLCAL_APPROXIMATE /* its errors are within the stated approximation; this passes */
} tolcal_verdict;

/* Such as "right" or "undecided"; NULL for TOLCAL_NO_VERDICT. */
TOLCAL_API const char *tolcal_verdict_name(tolcal_verdict verdict);

/* The limit on a kernel's noise. Set one field at most; with none, the limit comes from the types
 * of the inputs and the output. */
typedef struct tolcal_precision {
    tolcal_dtype dtype; /* what the kernel may round to, such as TOLCAL_TF32 or TOLCAL_I8 */
    double bits;        /* the same, as a number of significand bits */
    bool reference;     /* only TOLCAL_RIGHT passes */
} tolcal_precision;

/* Bits of tolcal_variation.kinds. docs/varying.md describes each kind. */
enum {
    TOLCAL_VARY_SCALE = 1 << 0,
    TOLCAL_VARY_SIGN = 1 << 1,
    TOLCAL_VARY_OFFSET = 1 << 2,
    TOLCAL_VARY_OUTLIER = 1 << 3,
    TOLCAL_VARY_ZEROS = 1 << 4,
    TOLCAL_VARY_SPECIAL = 1 << 5,
    TOLCAL_VARY_LAYOUT = 1 << 6,
    TOLCAL_VARY_SIZE = 1 << 7, /* tolcal_check_kernel() keeps the shapes, and skips this */
    TOLCAL_VARY_REPEATS = 1 << 8,
    TOLCAL_VARY_ALL = (1 << 9) - 1
};

/* The name of one such bit, such as "layout", or NULL. */
TOLCAL_API const char *tolcal_variant_kind_name(uint32_t kind);

/* Other inputs to try, which are derived from the given ones. */
typedef struct tolcal_variation {
    uint32_t kinds;
    const double *factors; /* the inputs are also tried times each of these */
    size_t factor_count;
    double seconds; /* no variant is begun after this long; no limit */
} tolcal_variation;

/* Reads the inputs, and writes outputs[i]. Any status but TOLCAL_OK refuses the inputs. */
typedef tolcal_status (*tolcal_function)(void *context, const tolcal_array *inputs,
                                         void *const *outputs);

typedef struct tolcal_kernel {
    /* It is called at least twice. It gets copies of the inputs, with their strides and alignment,
     * and outputs that are full of NaN. A write beside any of them is a fault. */
    tolcal_function run;
    void *context; /* for each of the functions */
    const tolcal_array *inputs;
    size_t input_count;
    const tolcal_array
        *outputs; /* their types, shapes and strides; of their data, only the alignment is used */
    size_t output_count;

    /* The reference is a graph; or a function on contiguous arrays of f64, and of i64 for integers.
     */
    const tolcal_graph *graph;
    tolcal_function exact;
    /* With `exact`, the same reference on arrays like the kernel's. A kernel is right if it is
     * about as precise as this. NULL: as the exact result, rounded. */
    tolcal_function plain;

    tolcal_precision precision;
    const bool *still;         /* for each input, whether it must not be nudged; may be NULL */
    int64_t block[3], grid[3]; /* as a run's */
    /* A lasting error of up to this fraction of an output's RMS is meant; none. */
    double approximation;
    tolcal_variation vary;
} tolcal_kernel;

/* Made by the library; release it with tolcal_kernel_report_free(). With several outputs, each
 * figure is the worst one's. A figure that took nudged runs is NaN if there were none. */
typedef struct tolcal_kernel_report {
    tolcal_status status;
    tolcal_verdict verdict;
    const char *text;  /* for people; ends with a newline */
    const char *json;  /* one object */
    int runs;          /* on nudged inputs */
    double lasting;    /* the RMS error that lasts, as a fraction of the output's RMS */
    double noise;      /* and the RMS error that does not */
    double bits;       /* the precision that the errors amount to */
    double resolution; /* the smallest lasting error, as a fraction of every output, that fails */
    /* With a graph, tolcal_validate()'s on the given inputs; else NULL. */
    const tolcal_report *first;
    uint64_t notes;      /* of the nudged runs: TOLCAL_TOO_WIDE if their pass proves little */
    const char *variant; /* the first that failed; NULL if none did, or the given inputs did */
    /* With `vary`, after a failure: inputs on which the kernel fails, as small as they could be
     * made. Else NULL. */
    const tolcal_array *inputs;
    size_t input_count;
} tolcal_kernel_report;

TOLCAL_API void tolcal_kernel_report_free(tolcal_kernel_report *report);

/* Returns TOLCAL_OK for a kernel that is right, noisy or approximate. spec, options and
 * report may be NULL. *report is set whatever the status, except that it is NULL after
 * TOLCAL_NO_MEMORY. */
TOLCAL_API tolcal_status tolcal_check_kernel(const tolcal_spec *spec, const tolcal_kernel *kernel,
                                             const tolcal_options *options,
                                             tolcal_kernel_report **report);

/* The rest of this part is for callers that make the runs themselves, as the Python package does.
 * The library decides what to run and what the results mean. The caller only answers requests. */

#define TOLCAL_FEWEST_RUNS 7

typedef struct tolcal_nudging {
    int run;            /* from 1 to 16; 0 leaves every value as it is */
    double size;        /* the most that a value moves, as a fraction of it; up to 1/4 */
    bool powers_of_two; /* they move too */
    double wide_size;   /* a limit on `size` for f32 and f64, or 0 */
} tolcal_nudging;

/* Writes the array's nudged values to `copy`, with the same type and strides. That may be the
 * array's own data, unless its elements overlap. Equal magnitudes move alike. Zeros, powers of two,
 * a type's largest value, NaN, infinities and integers stay, and no value passes a power of two. */
TOLCAL_API tolcal_status tolcal_nudge(const tolcal_array *array, void *copy,
                                      const tolcal_nudging *how);

/* Weights are arrays that the kernel or the reference holds, beside its inputs. */
typedef struct tolcal_weight_nudging {
    int run;              /* 0 leaves them all as they are */
    bool unshared;        /* move those that only the reference holds, and not those of both */
    tolcal_dtype through; /* the type that the kernel may cast them to; that of its own copy */
    double size;          /* as a fraction of each value; two steps of that type */
} tolcal_weight_nudging;

/* As tolcal_nudge(), but a weight and its cast to how->through move alike, so that the one is still
 * a cast of the other. */
TOLCAL_API tolcal_status tolcal_nudge_weight(const tolcal_array *array, void *copy,
                                             const tolcal_weight_nudging *how);

/* Bits of tolcal_nudged_run.wants. To answer more than is wanted only costs time. */
enum {
    TOLCAL_WANTS_KERNEL = 1 << 0,
    TOLCAL_WANTS_EXACT = 1 << 1,
    TOLCAL_WANTS_PLAIN = 1 << 2,
    /* Check the kernel's last outputs by reruns, refill the lists of tolcal_runs, and give those
     * outputs as `actual`. */
    TOLCAL_WANTS_CHECK = 1 << 3,
    /* With TOLCAL_WANTS_EXACT: no failure will rest on `exact`, so it need not be verified. */
    TOLCAL_WANTS_HASTE = 1 << 4
};

/* A control is the reference in double, with some of the roundings that a kernel may have. */
typedef enum tolcal_control {
    TOLCAL_ROUNDED_STEPS,     /* the operands and the result of each op that depends on an input */
    TOLCAL_ROUNDED_CONSTANTS, /* only the numbers that are written in it */
    /* Only what depends on no input of floats, such as a table of sines, where it meets one. */
    TOLCAL_ROUNDED_TABLES,
    TOLCAL_NARROW_STEPS /* each op runs in the narrow type, with whatever it loses inside */
} tolcal_control;

/* One run that the library asks for. The library owns this struct. */
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): a public struct grows only at its end
typedef struct tolcal_nudged_run {
    tolcal_nudging nudging; /* that `inputs` have had */

    /* The answer: one array for each output, valid until the next call. */
    tolcal_array *actual;
    tolcal_array *exact;            /* the reference in double */
    tolcal_array *plain;            /* the reference in its own types; may be left as it is */
    char text[TOLCAL_MESSAGE_SIZE]; /* the error, or why the inputs were refused */

    /* More of the question. Unless `rounded_to` is 0, `plain` is to be that control, for that type.
     * Return TOLCAL_MISMATCH if it cannot be had. */
    tolcal_dtype rounded_to;
    tolcal_control control;
    uint32_t wants;
    const tolcal_array *inputs;    /* the values to run on; valid during this call */
    const tolcal_array *layouts;   /* the shapes and strides to give them; NULL for the caller's */
    bool has_same_inputs;          /* as the last run, whose reference need not be run again */
    tolcal_weight_nudging weights; /* return TOLCAL_MISMATCH if it would move none */
    const char *variant;           /* the name of these inputs, or NULL for the given ones */
    double progress;               /* the share of the variants that is done */
    double false_alarm;            /* for TOLCAL_WANTS_CHECK */

    /* More of the answer. */
    bool cannot_check;                 /* by reruns, after all; only the first run may say so */
    int weight_count;                  /* how many were moved */
    char overrun[TOLCAL_MESSAGE_SIZE]; /* the array beside which the kernel wrote, if any */
    char changed[TOLCAL_MESSAGE_SIZE]; /* the inputs that only the kernel changed, if any */
} tolcal_nudged_run;

typedef enum tolcal_role {
    TOLCAL_ARGUMENT,
    TOLCAL_STILL, /* it is left as it is */
    TOLCAL_SEED   /* an output's gradient: it is nudged and resized, and not varied otherwise */
} tolcal_role;

typedef struct tolcal_input_use {
    const char *name; /* "input 0" and so on */
    tolcal_role role;
    bool is_complex; /* its last axis holds the two parts */
} tolcal_input_use;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): a public struct grows only at its end
typedef struct tolcal_runs {
    /* Returns TOLCAL_MISMATCH if the kernel or the reference refuses the inputs. */
    tolcal_status (*evaluate)(void *context, tolcal_nudged_run *run);
    void *context;
    size_t output_count;
    const char *const *names;   /* the outputs'; may be NULL */
    const tolcal_array *inputs; /* their types count; and their values, for those with data */
    size_t input_count;
    /* For each output, what a check of reruns found; NULL if the reference cannot be rerun. They
     * are read after each run with TOLCAL_WANTS_CHECK, which the first has. */
    const bool *passed;
    const tolcal_array *allowances;
    const double *resolutions;
    tolcal_precision precision;
    /* No op of the reference gives more bits than a 16-bit operand has. That tightens the default
     * limit. */
    bool never_upcasts;
    const tolcal_input_use *uses; /* one for each input; may be NULL */
    double approximation;
    tolcal_variation vary;
    bool can_resize;     /* it follows `layouts` to other shapes */
    bool is_called_once; /* the kernel has run, and a pass is not to wait for a second call */
    bool is_backward;    /* the outputs are gradients */
} tolcal_runs;

/* Asks for run 0 and as many more as it needs, and reports as tolcal_check_kernel() does. */
TOLCAL_API tolcal_status tolcal_check_runs(const tolcal_spec *spec, const tolcal_runs *runs,
                                           const tolcal_options *options,
                                           tolcal_kernel_report **report);

/* ---- Appraising a fixed atol and rtol -------------------------------------------------------- */

/* A test that holds `actual` to within atol + rtol * |expected| of `expected`. */
typedef struct tolcal_comparison {
    const tolcal_array *actual, *expected; /* each in the type that it was rounded to */
    /* Of a check of `actual`, with keep_arrays. If both are NULL, the appraisal has no flake_chance
     * and no suggestion. */
    const tolcal_array *exact, *allowances;
    const tolcal_array *noise; /* each output's RMS error, if the kernel is noisy; else NULL */
    double atol, rtol;
    bool is_relative_to_actual; /* the test has the two the other way round */
    bool is_faulty;             /* `actual` is not a correct kernel's, so its values are ignored */
} tolcal_comparison;

typedef struct tolcal_appraisal {
    /* The smallest error, as a fraction of every output, that the test catches. */
    double resolution;
    bool zeros_pass;     /* it would pass an output of zeros, which is not the right one */
    double flake_chance; /* an estimate: that it fails a correct kernel, on other such inputs */
    double atol, rtol;   /* the tightest that would not, to one digit */
    double largest;      /* the largest finite magnitude among the expected values */
    char message[TOLCAL_MESSAGE_SIZE]; /* why, if the status is TOLCAL_INVALID */
    const char *obstacle; /* why that atol and rtol must not be used; NULL if they may */
    double difference;    /* the RMS of actual - expected, over that of expected */
    bool has_no_numbers;  /* every expected value is NaN or infinite */
} tolcal_appraisal;

/* Returns TOLCAL_OK whether or not the test would pass. */
TOLCAL_API tolcal_status tolcal_appraise(const tolcal_comparison *comparison,
                                         tolcal_appraisal *appraisal);

/* ---- In tests ------------------------------------------------------------------------------- */

/* These are true on a pass. On a failure or a warning they print the report to stderr, under the
 * file, the line and a printf-style message:
 *
 *     assert_true(TOLCAL_CHECK(&spec, &actual, &expected, NULL, "row sums, seed %d", seed));
 *     EXPECT_TRUE(TOLCAL_VALIDATE(graph, NULL, &run, NULL, "softmax"));
 */
#define TOLCAL_CHECK(spec, actual, expected, options, ...) \
    tolcal_test_(__FILE__, __LINE__, NULL, spec, NULL, actual, expected, options, __VA_ARGS__)
#define TOLCAL_VALIDATE(graph, spec, run, options, ...) \
    tolcal_test_(__FILE__, __LINE__, graph, spec, run, NULL, NULL, options, __VA_ARGS__)

TOLCAL_PRINTF(9, 10)
static inline bool tolcal_test_(const char *file, int line, const tolcal_graph *graph,
                                const tolcal_spec *spec, const tolcal_run *run,
                                const tolcal_array *actual, const tolcal_array *expected,
                                const tolcal_options *options, const char *format, ...)
{
    tolcal_options own = {NULL,  NULL,  NULL,  0,    NULL, NULL, NULL,
                          NULL,  false, false, NULL, 0,    NULL, TOLCAL_AS_FIELDS,
                          false, 0,     false};
    char message[TOLCAL_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (options)
        own = *options;
    own.file = file;
    own.line = line;
    own.message = message;

    tolcal_report *report = NULL;
    const tolcal_status status = run ? tolcal_validate(graph, spec, run, &own, &report)
                                     : tolcal_check(spec, actual, expected, &own, &report);
    uint64_t notes = 0;
    for (const tolcal_report *each = report; each; each = each->next)
        notes |= each->notes;
    if (!report)
        fprintf(stderr, "%s:%d: %s: tolcal ran out of memory\n", file, line, message);
    else if (status != TOLCAL_OK || (notes & TOLCAL_WARNINGS))
        fputs(report->text, stderr);
    tolcal_report_free(report);
    return status == TOLCAL_OK;
}

#ifdef __cplusplus
}
#endif

#endif
