/* A generated header's limits, against the library. */
#include "support/testing.h"
#include "tolcal_portable.h"

static tolcal_spec spec_of(const struct tolcal_key *key)
{
    return (tolcal_spec){
        .op = (tolcal_op)tolcal_word_value("op", key->op),
        .dtype = (tolcal_dtype)tolcal_word_value("dtype", key->dtype),
        .out = (tolcal_dtype)(key->out ? tolcal_word_value("out", key->out) : 0),
        .order = (tolcal_order)(key->order ? tolcal_word_value("order", key->order) : 0),
        .unit = (tolcal_unit)(key->unit ? tolcal_word_value("unit", key->unit) : 0),
        .n = key->n,
        .scale = key->scale,
        .reference = key->flags & TOLCAL_VS_PEER ? TOLCAL_PEER : TOLCAL_REFERENCE_DEFAULT,
        .signs = key->flags & TOLCAL_ZERO_MEAN ? TOLCAL_MIXED_SIGNS : TOLCAL_ANY_SIGNS,
        .promote_every = key->promote_every,
        .low = key->low,
        .high = key->high};
}

static double between_zero_and_one(random_source *r)
{
    return (double)(random_bits(r) % 1000003) / 1000003;
}

static struct tolcal_key random_key(const struct tolcal_table_v3 *t, random_source *r)
{
    static const char *const outs[] = {NULL, NULL, "f32", "half", "bf16", "e4m3", "double"};
    struct tolcal_key key = {.op = t->op,
                             .dtype = t->dtype,
                             .out = outs[random_bits(r) % COUNT_OF(outs)],
                             .n = (long long)exp2(40 * pow(between_zero_and_one(r), 2)),
                             .scale = exp2(200 * between_zero_and_one(r) - 150),
                             .flags = (int)(random_bits(r) % 4),
                             .order = t->order,
                             .unit = t->has_default_unit ? NULL : t->unit};
    if (!strcmp(t->op, "sum") && random_bits(r) % 2)
        key.op = "mean";
    if (t->promoted && random_bits(r) % 2)
        key.promote_every = (long long)exp2(4 + 8 * between_zero_and_one(r));
    if (is_function((tolcal_op)tolcal_word_value("op", t->op))) {
        key.high = exp2(20 * between_zero_and_one(r) - 14);
        key.low = key.high * (2 * between_zero_and_one(r) - 1);
    }
    return key;
}

TEST(a_limit_is_never_tighter_than_the_library_for_any_key)
{
    random_source r = {1};
    int tables = 0;
    for (const struct tolcal_table_v3 *t = tolcal_portable_limits; t->op; t++, tables++)
        for (int i = 0; i < 200; i++) {
            const struct tolcal_key key = random_key(t, &r);
            const tolcal_tolerance library = tolerance_of(spec_of(&key));
            const struct tolcal_limit limit = tolcal_portable_find(&key);
            const double rounding = 1 + 1e-15; /* the two add the same parts in another order */
            if (!(limit.atol * rounding >= library.atol && limit.rtol * rounding >= library.rtol &&
                  limit.basis))
                fail_msg("%s %s>%s %s n=%lld promote %lld flags %d: %g, %g against %g, %g", key.op,
                         t->dtype, key.out ? key.out : t->out, t->unit, key.n, key.promote_every,
                         key.flags, limit.atol, limit.rtol, library.atol, library.rtol);
        }
    assert_true(tables > 30);
}

/* At a power of two a row is the library's own answer, to three digits. Promotion is put together
 * from two rows. */
TEST(a_limit_is_not_much_looser_than_the_library)
{
    for (int i = 0; i < 8; i++) {
        const struct tolcal_key key = {.op = "MatMul",
                                       .dtype = i & 1 ? "float8_e4m3fn" : "half",
                                       .out = "float",
                                       .n = 8192,
                                       .flags = i & 2,
                                       .unit = "hopper",
                                       .promote_every = i & 4 ? 128 : 0};
        const tolcal_tolerance library = tolerance_of(spec_of(&key));
        const struct tolcal_limit limit = tolcal_portable_find(&key);
        const double most = key.promote_every && !(i & 1) ? 4 : 2;
        assert_between(limit.atol / library.atol, 1, key.promote_every ? most : 1.02);
        assert_between(limit.rtol / library.rtol, 1, key.promote_every ? most : 1.5);
    }
}

TEST(the_type_of_the_result_counts)
{
    struct tolcal_key key = {.op = "matmul", .dtype = "e4m3", .n = 256, .flags = TOLCAL_ZERO_MEAN};
    const struct tolcal_limit usual =
        tolcal_portable_limit("dot", "e4m3", NULL, 256, 1, TOLCAL_ZERO_MEAN);
    assert_true(tolcal_portable_find(&key).rtol == usual.rtol && usual.rtol > 0x1p-4);
    key.out = "f32";
    assert_false(tolcal_within(tolcal_portable_find(&key), 16.8, 16));
    key.out = "i32";
    assert_int_equal(tolcal_portable_find(&key).basis, TOLCAL_BASIS_NONE);
}

TEST(the_floor_for_underflow_does_not_scale)
{
    const struct tolcal_limit limit =
        tolcal_portable_limit("dot", "f16", "serial", 64, 0.002 * 0.002, 0);
    assert_between(limit.atol, 0x1p-25, 0x1p-24);
}

TEST(a_limit_says_what_it_rests_on)
{
    assert_int_equal(tolcal_portable_limit("sum", "f32", "tree", 100, 1, 0).basis,
                     TOLCAL_BASIS_MEASURED);
    assert_int_equal(tolcal_portable_limit_on("rdna3", "dot", "f16", "serial", 100, 1, 0).basis,
                     TOLCAL_BASIS_MODELLED);
    assert_int_equal(tolcal_portable_limit("sum", "f32", "tree", 1LL << 35, 1, 0).basis,
                     TOLCAL_BASIS_EXTRAPOLATED);
    assert_int_equal(tolcal_portable_limit("sum", "f32", "serial", 1LL << 35, 1, 0).basis,
                     TOLCAL_BASIS_WORST_CASE);
    assert_false(tolcal_within(tolcal_portable_limit("sum", "f31", "tree", 1, 1, 0), 1, 1));
    assert_false(tolcal_within(tolcal_portable_limit("sum", "f32", "tree", 1, NAN, 0), 1, 1));
}

TEST(nan_never_passes_and_infinity_only_as_itself)
{
    const struct tolcal_limit limit = {1, 0.5, TOLCAL_BASIS_MEASURED};
    assert_true(tolcal_within(limit, -4, -2) && tolcal_within(limit, INFINITY, INFINITY));
    assert_false(tolcal_within(limit, 4.1, 2) || tolcal_within(limit, NAN, NAN) ||
                 tolcal_within(limit, NAN, 1));
    assert_false(tolcal_within(limit, 1, INFINITY) || tolcal_within(limit, -INFINITY, INFINITY) ||
                 tolcal_within(limit, INFINITY, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LISTED(a_limit_is_never_tighter_than_the_library_for_any_key),
        LISTED(a_limit_is_not_much_looser_than_the_library),
        LISTED(the_type_of_the_result_counts),
        LISTED(the_floor_for_underflow_does_not_scale),
        LISTED(a_limit_says_what_it_rests_on),
        LISTED(nan_never_passes_and_infinity_only_as_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
