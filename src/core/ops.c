/* The registry of ops, with each pointwise op's meaning in double. */
#include "core/words.h"

static double add(double x, double y)
{
    return x + y;
}

static double subtract(double x, double y)
{
    return x - y;
}

static double multiply(double x, double y)
{
    return x * y;
}

static double divide(double x, double y)
{
    return x / y;
}

static double exponential(double x, double unused)
{
    (void)unused;
    return exp(x);
}

static double hyperbolic_tangent(double x, double unused)
{
    (void)unused;
    return tanh(x);
}

static double sigmoid(double x, double unused)
{
    (void)unused;
    return 1 / (1 + exp(-x));
}

static double negate(double x, double unused)
{
    (void)unused;
    return -x;
}

static double magnitude(double x, double unused)
{
    (void)unused;
    return fabs(x);
}

static double logarithm(double x, double unused)
{
    (void)unused;
    return log(x);
}

static double square_root(double x, double unused)
{
    (void)unused;
    return sqrt(x);
}

static double reciprocal_root(double x, double unused)
{
    (void)unused;
    return 1 / sqrt(x);
}

static double relu(double x, double unused)
{
    (void)unused;
    return x < 0 ? 0 : x;
}

static double error_function(double x, double unused)
{
    (void)unused;
    return erf(x);
}

static double gelu(double x, double unused)
{
    (void)unused;
    return x * erfc(-x / sqrt(2)) / 2;
}

static double gelu_by_tanh(double x, double unused)
{
    (void)unused;
    return x * sigmoid(2 * sqrt(2 / PI) * (x + 0.044715 * x * x * x), 0);
}

static double silu(double x, double unused)
{
    (void)unused;
    return x * sigmoid(x, 0);
}

static double sine(double x, double unused)
{
    (void)unused;
    return sin(x);
}

static double cosine(double x, double unused)
{
    (void)unused;
    return cos(x);
}

static double two_to_the(double x, double unused)
{
    (void)unused;
    return exp2(x);
}

static double log_of_one_plus(double x, double unused)
{
    (void)unused;
    return log1p(x);
}

static double exp_minus_one(double x, double unused)
{
    (void)unused;
    return expm1(x);
}

static double nearest_whole(double x, double unused)
{
    (void)unused;
    return rint(x);
}

static double whole_below(double x, double unused)
{
    (void)unused;
    return floor(x);
}

static double maximum(double x, double y)
{
    return x > y || isnan(x) ? x : y;
}

static double minimum(double x, double y)
{
    return x < y || isnan(x) ? x : y;
}

static double less(double x, double y)
{
    return x < y;
}

static double less_equal(double x, double y)
{
    return x <= y;
}

static double greater(double x, double y)
{
    return x > y;
}

static double greater_equal(double x, double y)
{
    return x >= y;
}

static double equal(double x, double y)
{
    return x == y;
}

static double not_equal(double x, double y)
{
    return x != y;
}

static uint64_t add_whole(uint64_t x, uint64_t y, bool is_signed)
{
    (void)is_signed;
    return x + y;
}

static uint64_t subtract_whole(uint64_t x, uint64_t y, bool is_signed)
{
    (void)is_signed;
    return x - y;
}

static uint64_t multiply_whole(uint64_t x, uint64_t y, bool is_signed)
{
    (void)is_signed;
    return x * y;
}

static uint64_t or_whole(uint64_t x, uint64_t y, bool is_signed)
{
    (void)is_signed;
    return x | y;
}

static uint64_t negate_whole(uint64_t x, uint64_t unused, bool is_signed)
{
    (void)unused;
    (void)is_signed;
    return -x;
}

static uint64_t magnitude_whole(uint64_t x, uint64_t unused, bool is_signed)
{
    (void)unused;
    return is_signed && (int64_t)x < 0 ? -x : x;
}

static uint64_t relu_whole(uint64_t x, uint64_t unused, bool is_signed)
{
    (void)unused;
    return is_signed && (int64_t)x < 0 ? 0 : x;
}

static uint64_t maximum_whole(uint64_t x, uint64_t y, bool is_signed)
{
    return (is_signed ? (int64_t)x > (int64_t)y : x > y) ? x : y;
}

static uint64_t minimum_whole(uint64_t x, uint64_t y, bool is_signed)
{
    return maximum_whole(x, y, is_signed) == x ? y : x;
}

/* The errors are those of the CUDA programming guide and the PTX manual. NVIDIA counts ulps from
 * the correctly rounded result, which is itself up to half an ulp from the exact one; so its 2 for
 * expf is 2.5 here.
 *
 * Division gets two roundings, since kernels often multiply by a reciprocal instead. Sigmoid is an
 * exp, an add and a divide; with fast math it may also be (1 + tanh(x / 2)) / 2. GELU is
 * commonly x (1 + erf) / 2 or x (1 + tanh) / 2, which cancel for negative x. The loosest of the
 * other functions are good to 9 ulps. */
const op_info tolcal_op_table[] = {
    [TOLCAL_SUM] = {{"sum", NULL}, .kind = OP_REDUCTION},
    [TOLCAL_MEAN] = {{"mean", "average"}, .kind = OP_REDUCTION},
    [TOLCAL_DOT] = {{"dot", "matmul mm addmm bmm baddbmm gemm spmv spmm"}, .kind = OP_REDUCTION},
    [TOLCAL_ADD] = {{"add", NULL}, OP_BINARY, .evaluate = add, add_whole, .ulps = 0.5},
    [TOLCAL_MUL] =
        {{"mul", "multiply"}, OP_BINARY, .evaluate = multiply, multiply_whole, .ulps = 0.5},
    [TOLCAL_EXP] = {{"exp", NULL},
                    OP_UNARY,
                    .evaluate = exponential,
                    .ulps = 2.5,
                    .fast = {.ulps = 2.5, .ulps_per_unit = 1.173}},
    [TOLCAL_TANH] = {{"tanh", NULL},
                     OP_UNARY,
                     .evaluate = hyperbolic_tangent,
                     .ulps = 2.5,
                     .fast = {.relative = 0x1p-11}},
    [TOLCAL_SIGMOID] = {{"sigmoid", NULL},
                        OP_UNARY,
                        .evaluate = sigmoid,
                        .ulps = 2.5 + 0.5 + 0.5,
                        .overflows_inside = true,
                        .fast = {.ulps = 2.5 + 0.5 + 2.5,
                                 .ulps_per_unit = 1.173,
                                 .absolute = 0x1p-12}},
    [TOLCAL_BITOR] = {{"bitor", "bitwise_or"},
                      OP_BINARY,
                      .integers_only = true,
                      .evaluate_whole = or_whole},
    [TOLCAL_SUB] =
        {{"sub", "subtract"}, OP_BINARY, .evaluate = subtract, subtract_whole, .ulps = 0.5},
    [TOLCAL_DIV] =
        {{"div", "divide"}, OP_BINARY, .evaluate = divide, .ulps = 1, .fast = {.ulps = 2.5}},
    [TOLCAL_NEG] = {{"neg", NULL}, OP_UNARY, .evaluate = negate, negate_whole},
    [TOLCAL_ABS] =
        {{"abs", NULL}, OP_UNARY, .evaluate = magnitude, magnitude_whole, .curve = CURVE_WAVY},
    [TOLCAL_LOG] = {{"log", NULL},
                    OP_UNARY,
                    .evaluate = logarithm,
                    .ulps = 1.5,
                    .fast = {.ulps = 3.5, .absolute = 3.59e-7 /* 2^-21.41 */}},
    [TOLCAL_SQRT] =
        {{"sqrt", NULL}, OP_UNARY, .evaluate = square_root, .ulps = 0.5, .fast = {.ulps = 2.5}},
    [TOLCAL_RSQRT] = {{"rsqrt", NULL}, OP_UNARY, .evaluate = reciprocal_root, .ulps = 2.5},
    [TOLCAL_RELU] = {{"relu", NULL}, OP_UNARY, .evaluate = relu, relu_whole, .curve = CURVE_KINKED},
    [TOLCAL_MAX] = {{"max", "amax"}, .kind = OP_REDUCTION, .selects = true},
    [TOLCAL_MIN] = {{"min", "amin"}, .kind = OP_REDUCTION, .selects = true},
    [TOLCAL_MAXIMUM] =
        {{"maximum", NULL}, OP_BINARY, .evaluate = maximum, maximum_whole, .curve = CURVE_KINKED},
    [TOLCAL_MINIMUM] =
        {{"minimum", NULL}, OP_BINARY, .evaluate = minimum, minimum_whole, .curve = CURVE_KINKED},
    [TOLCAL_LESS] = {{"less", NULL}, OP_BINARY, .evaluate = less, .curve = CURVE_COMPARES},
    [TOLCAL_LESS_EQUAL] = {{"less_equal", NULL},
                           OP_BINARY,
                           .evaluate = less_equal,
                           .curve = CURVE_COMPARES},
    [TOLCAL_GREATER] = {{"greater", NULL}, OP_BINARY, .evaluate = greater, .curve = CURVE_COMPARES},
    [TOLCAL_GREATER_EQUAL] = {{"greater_equal", NULL},
                              OP_BINARY,
                              .evaluate = greater_equal,
                              .curve = CURVE_COMPARES},
    [TOLCAL_EQUAL] = {{"equal", NULL}, OP_BINARY, .evaluate = equal, .curve = CURVE_COMPARES},
    [TOLCAL_NOT_EQUAL] = {{"not_equal", NULL},
                          OP_BINARY,
                          .evaluate = not_equal,
                          .curve = CURVE_COMPARES},
    [TOLCAL_ERF] = {{"erf", NULL}, OP_UNARY, .evaluate = error_function, .ulps = 2.5},
    [TOLCAL_GELU] = {{"gelu", NULL},
                     OP_UNARY,
                     .evaluate = gelu,
                     .ulps = 2.5,
                     .curve = CURVE_WAVY,
                     .argument_ulps = 2.5},
    [TOLCAL_GELU_TANH] = {{"gelu_tanh", NULL},
                          OP_UNARY,
                          .evaluate = gelu_by_tanh,
                          .ulps = 2.5,
                          .fast = {.relative = 0x1p-11},
                          .curve = CURVE_WAVY,
                          .argument_ulps = 2.5},
    [TOLCAL_SILU] = {{"silu", "swish"},
                     OP_UNARY,
                     .evaluate = silu,
                     .ulps = 4,
                     .overflows_inside = true,
                     .fast = {.ulps = 6, .ulps_per_unit = 1.173},
                     .curve = CURVE_WAVY},
    [TOLCAL_SIN] = {{"sin", NULL},
                    OP_UNARY,
                    .evaluate = sine,
                    .ulps = 2.5,
                    .fast = {.absolute = 3.59e-7},
                    .curve = CURVE_WAVY,
                    .is_periodic = true},
    [TOLCAL_COS] = {{"cos", NULL},
                    OP_UNARY,
                    .evaluate = cosine,
                    .ulps = 2.5,
                    .fast = {.absolute = 4.18e-7 /* 2^-21.19 */},
                    .curve = CURVE_WAVY,
                    .is_periodic = true},
    [TOLCAL_POW] = {{"pow", NULL}, OP_BINARY, .evaluate = pow, .ulps = 4.5},
    [TOLCAL_EXP2] = {{"exp2", NULL}, OP_UNARY, .evaluate = two_to_the, .ulps = 2.5},
    [TOLCAL_LOG1P] = {{"log1p", NULL}, OP_UNARY, .evaluate = log_of_one_plus, .ulps = 1.5},
    [TOLCAL_EXPM1] = {{"expm1", NULL}, OP_UNARY, .evaluate = exp_minus_one, .ulps = 1.5},
    [TOLCAL_ROUND] = {{"round", NULL}, OP_UNARY, .evaluate = nearest_whole, .curve = CURVE_JUMPS},
    [TOLCAL_FLOOR] = {{"floor", NULL}, OP_UNARY, .evaluate = whole_below, .curve = CURVE_JUMPS},
    [TOLCAL_SPECIAL] = {{"special", NULL}, OP_UNARY, .ulps = 9.5},
    [TOLCAL_SOFTMAX] = {{"softmax", NULL}, .kind = OP_FUSED},
    [TOLCAL_LAYERNORM] = {{"layernorm", "layer_norm layer-norm"}, .kind = OP_FUSED},
    [TOLCAL_RMSNORM] = {{"rmsnorm", "rms_norm rms-norm"}, .kind = OP_FUSED},
    [TOLCAL_ATTENTION] = {{"attention", NULL}, .kind = OP_FUSED},
    [TOLCAL_OWN_OP] = {{"own", NULL}, .kind = OP_FUSED},
};

const word_set tolcal_ops = WORD_SET("op", tolcal_op_table);

bool tolcal_is_own_name(const char *name)
{
    static const char allowed[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const size_t length = strspn(name, allowed);
    const bool starts_with_digit = *name >= '0' && *name <= '9';
    return length > 0 && length < OWN_NAME_SIZE && !name[length] && !starts_with_digit &&
           tolcal_word_find(&tolcal_ops, name) < 0;
}
