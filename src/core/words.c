/* Looking words up, and the registries that hold nothing but names and formats. */
#include "core/words.h"

#include <float.h>

const dtype_info tolcal_dtype_table[] = {
    [TOLCAL_F32] = {{"f32", "float float32 fp32 single"},
                    {NUMBER_FLOAT, 4, 24, -126, FLT_MAX, .has_infinity = true},
                    .accumulates = true},
    [TOLCAL_F16] = {{"f16", "half float16 fp16"},
                    {NUMBER_FLOAT, 2, 11, -14, 65504, .has_infinity = true},
                    .accumulates = true},
    [TOLCAL_BF16] = {{"bf16", "bfloat16 bfloat"},
                     {NUMBER_FLOAT, 2, 8, -126, 0x1.fep127, .has_infinity = true},
                     .accumulates = true},
    [TOLCAL_F64] = {{"f64", "double float64 fp64"},
                    {NUMBER_FLOAT, 8, 53, -1022, DBL_MAX, .has_infinity = true},
                    .accumulates = true},
    [TOLCAL_TF32] = {{"tf32", "tensorfloat32"},
                     {NUMBER_FLOAT, 4, 11, -126, 0x1.ffcp127, .has_infinity = true, .padded = true},
                     .stored_as = TOLCAL_F32},
    [TOLCAL_E4M3] = {{"e4m3", "float8_e4m3fn e4m3fn"},
                     .format = {NUMBER_FLOAT, 1, 4, -6, 448, .saturates = true}},
    [TOLCAL_E5M2] = {{"e5m2", "float8_e5m2"},
                     .format = {NUMBER_FLOAT, 1, 3, -14, 57344, .has_infinity = true,
                                .saturates = true}},
    [TOLCAL_I8] = {{"i8", "int8"}, {NUMBER_SIGNED, 1, 7, 0, .max = INT8_MAX}, .accumulates = true},
    [TOLCAL_I16] = {{"i16", "int16"},
                    {NUMBER_SIGNED, 2, 15, 0, .max = INT16_MAX},
                    .accumulates = true},
    [TOLCAL_I32] = {{"i32", "int32 int"},
                    {NUMBER_SIGNED, 4, 31, 0, .max = INT32_MAX},
                    .accumulates = true},
    [TOLCAL_I64] = {{"i64", "int64 long"},
                    {NUMBER_SIGNED, 8, 63, 0, .max = 0x1p63},
                    .accumulates = true},
    [TOLCAL_U8] = {{"u8", "uint8"},
                   {NUMBER_UNSIGNED, 1, 8, 0, .max = UINT8_MAX},
                   .accumulates = true},
    [TOLCAL_U16] = {{"u16", "uint16"},
                    {NUMBER_UNSIGNED, 2, 16, 0, .max = UINT16_MAX},
                    .accumulates = true},
    [TOLCAL_U32] = {{"u32", "uint32"},
                    {NUMBER_UNSIGNED, 4, 32, 0, .max = UINT32_MAX},
                    .accumulates = true},
    [TOLCAL_U64] = {{"u64", "uint64"},
                    {NUMBER_UNSIGNED, 8, 64, 0, .max = 0x1p64},
                    .accumulates = true},
    [TOLCAL_BOOL] = {{"bool", "boolean"}, {NUMBER_BOOL, 1, 1, 0, .max = 1}, .accumulates = true},
    [TOLCAL_E4M3FNUZ] = {{"e4m3fnuz", "float8_e4m3fnuz"},
                         .format = {NUMBER_FLOAT, 1, 4, -7, 240, .saturates = true,
                                    .layout = LAYOUT_ONE_ZERO}},
    [TOLCAL_E5M2FNUZ] = {{"e5m2fnuz", "float8_e5m2fnuz"},
                         .format = {NUMBER_FLOAT, 1, 3, -15, 57344, .saturates = true,
                                    .layout = LAYOUT_ONE_ZERO}},
    [TOLCAL_E2M1] = {{"e2m1", "float4_e2m1fn fp4"},
                     {NUMBER_FLOAT, 1, 2, 0, 6, .saturates = true, .layout = LAYOUT_FINITE,
                      .spare_bits = 4},
                     .multiplied_as = TOLCAL_E4M3,
                     .is_only_stored = true},
    [TOLCAL_E2M3] = {{"e2m3", "float6_e2m3fn"},
                     {NUMBER_FLOAT, 1, 4, 0, 7.5, .saturates = true, .layout = LAYOUT_FINITE,
                      .spare_bits = 2},
                     .multiplied_as = TOLCAL_E4M3,
                     .is_only_stored = true},
    [TOLCAL_E3M2] = {{"e3m2", "float6_e3m2fn"},
                     {NUMBER_FLOAT, 1, 3, -2, 28, .saturates = true, .layout = LAYOUT_FINITE,
                      .spare_bits = 2},
                     .multiplied_as = TOLCAL_E4M3,
                     .is_only_stored = true},
    [TOLCAL_E8M0] = {{"e8m0", "float8_e8m0fnu"},
                     {NUMBER_FLOAT, 1, 1, -127, 0x1p127, .layout = LAYOUT_EXPONENT},
                     .is_only_stored = true},
};

static const spelling orders[] = {
    [TOLCAL_TREE] = {"tree", "pairwise"},
    [TOLCAL_PARALLEL] = {"parallel", NULL},
    [TOLCAL_SERIAL] = {"serial", "sequential"},
};

const unit_info tolcal_unit_table[] = {
    [TOLCAL_FMA] = {{"fma", "ieee"}, .kind = UNIT_IEEE},
    [TOLCAL_TENSOR] = {{"tensor", NULL}, .kind = UNIT_SOME_CORE},
    [TOLCAL_APPROX] = {{"approx", "fast-math"}, .kind = UNIT_FAST_MATH},
    [TOLCAL_V100] = {{"v100", "volta"}, UNIT_CORE, .in_tensor = true},
    [TOLCAL_A100] = {{"a100", "ampere"}, UNIT_CORE, .in_tensor = true},
    [TOLCAL_ADA] = {{"ada", "l40s"}, UNIT_CORE, .in_tensor = true},
    [TOLCAL_H100] = {{"h100", "h200 hopper"}, UNIT_CORE, .in_tensor = true},
    [TOLCAL_B200] = {{"b200", NULL}, UNIT_CORE, .in_tensor = true},
    [TOLCAL_CDNA3] = {{"cdna3", "mi300 mi300x gfx942"}, .kind = UNIT_CORE},
    [TOLCAL_RDNA3] = {{"rdna3", "gfx1100"}, .kind = UNIT_CORE},
    [TOLCAL_RDNA4] = {{"rdna4", "gfx1201"}, .kind = UNIT_CORE},
};

_Static_assert(COUNT_OF(tolcal_unit_table) <= 32 && COUNT_OF(tolcal_dtype_table) <= 32,
               "sets of units and of types are 32-bit masks");

static const spelling references[] = {
    [TOLCAL_EXACT] = {"exact", NULL},
    [TOLCAL_ROUNDED] = {"rounded", NULL},
    [TOLCAL_PEER] = {"peer", NULL},
};

static const spelling rules[] = {
    [TOLCAL_CALIBRATED] = {"calibrated", "tolcal"},
    [TOLCAL_NVFUSER] = {"nvfuser", NULL},
};

static const spelling signs[] = {
    [TOLCAL_ANY_SIGNS] = {"any", NULL},
    [TOLCAL_MIXED_SIGNS] = {"mixed", "zero-mean"},
};

const word_set tolcal_sign_words = WORD_SET("signs", signs);
const word_set tolcal_dtypes = WORD_SET("type", tolcal_dtype_table);
const word_set tolcal_orders = WORD_SET("order", orders);
const word_set tolcal_units = WORD_SET("unit", tolcal_unit_table);
const word_set tolcal_references = WORD_SET("reference", references);
const word_set tolcal_rules = WORD_SET("rule", rules);

const spelling *tolcal_spelling(const word_set *set, int value)
{
    return (const spelling *)(const void *)((const char *)set->entries +
                                            (size_t)value * set->stride);
}

const char *tolcal_word_name(const word_set *set, int value)
{
    return value >= 0 && value < set->count ? tolcal_spelling(set, value)->name : NULL;
}

/* tolower() would follow the caller's locale. */
static int lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool is_among(const char *spellings, const char *text)
{
    while (spellings && *spellings) {
        const size_t length = strcspn(spellings, " ");
        size_t i = 0;
        while (i < length && lower(text[i]) == spellings[i])
            i++;
        if (i == length && !text[i])
            return true;
        spellings += length + (spellings[length] == ' ');
    }
    return false;
}

int tolcal_word_find(const word_set *set, const char *text)
{
    for (int value = 0; value < set->count; value++)
        if (is_among(tolcal_spelling(set, value)->name, text) ||
            is_among(tolcal_spelling(set, value)->aliases, text))
            return value;
    return -1;
}

const char *tolcal_word_list(const word_set *set, const char *separator, char *buffer, size_t size)
{
    size_t used = 0;
    buffer[0] = '\0';
    for (int value = 0; value < set->count && used < size; value++)
        if (tolcal_spelling(set, value)->name)
            used += (size_t)snprintf(buffer + used, size - used, "%s%s", used ? separator : "",
                                     tolcal_spelling(set, value)->name);
    return buffer;
}
