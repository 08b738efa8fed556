/* Which tensor core takes which types, and how it adds them. */
#include "core/tensor_core.h"

#define NO_FLOOR (-1000)
#define F16 (1U << TOLCAL_F16)
#define BF16 (1U << TOLCAL_BF16)
#define TF32 (1U << TOLCAL_TF32)
#define FP8 (1U << TOLCAL_E4M3 | 1U << TOLCAL_E5M2)
#define FNUZ (1U << TOLCAL_E4M3FNUZ | 1U << TOLCAL_E5M2FNUZ)
#define FP6_FP4 (1U << TOLCAL_E2M1 | 1U << TOLCAL_E2M3 | 1U << TOLCAL_E3M2)

/* clang-format off */
static const tensor_core cores[] = {
    /* In the order of the fields: unit, rule, types, block, bits, floors, and is_never_exact. */
    {TOLCAL_V100,  ADDS_AS_NVIDIA, F16,        F16,  4, 23, 23, NO_FLOOR, -19,      false},
    {TOLCAL_A100,  ADDS_AS_NVIDIA, F16 | BF16, F16,  8, 24, 23, -132,     -20,      false},
    {TOLCAL_A100,  ADDS_AS_NVIDIA, TF32,       0,    4, 24, 23, -132,     NO_FLOOR, false},
    {TOLCAL_ADA,   ADDS_AS_NVIDIA, F16 | BF16, F16,  8, 24, 23, -132,     -20,      false},
    {TOLCAL_ADA,   ADDS_AS_NVIDIA, TF32,       0,    4, 24, 23, -132,     NO_FLOOR, false},
    {TOLCAL_ADA,   ADDS_AS_NVIDIA, FP8,        FP8, 16, 13, 13, NO_FLOOR, NO_FLOOR, false},
    {TOLCAL_H100,  ADDS_AS_NVIDIA, F16 | BF16, F16, 16, 25, 23, -133,     -21,      false},
    {TOLCAL_H100,  ADDS_AS_NVIDIA, TF32,       0,    8, 25, 23, -133,     NO_FLOOR, false},
    {TOLCAL_H100,  ADDS_AS_NVIDIA, FP8,        FP8, 32, 13, 13, NO_FLOOR, NO_FLOOR, false},
    {TOLCAL_B200,  ADDS_AS_NVIDIA, F16 | BF16, F16, 16, 25, 23, -133,     -21,      false},
    {TOLCAL_B200,  ADDS_AS_NVIDIA, TF32,       0,    8, 25, 23, -133,     NO_FLOOR, false},
    {TOLCAL_B200,  ADDS_AS_NVIDIA, FP8,        FP8, 32, 25, 23, NO_FLOOR, NO_FLOOR, false},
    /* No capture shows the next row; it is assumed. */
    {TOLCAL_B200,  ADDS_AS_NVIDIA, FP6_FP4,    0,   32, 25, 23, NO_FLOOR, NO_FLOOR, false},
    /* AMD's line terms up in several stages. Their bits here only bound what that loses. */
    {TOLCAL_CDNA3, ADDS_AS_CDNA3,  F16 | BF16, 0,    8, 24, 23, NO_FLOOR, NO_FLOOR, false},
    {TOLCAL_CDNA3, ADDS_AS_CDNA3,  TF32,       0,    4, 24, 23, NO_FLOOR, NO_FLOOR, false},
    {TOLCAL_CDNA3, ADDS_AS_CDNA3,  FNUZ,       0,   16, 23, 23, NO_FLOOR, NO_FLOOR, false},
    {TOLCAL_RDNA3, ADDS_AS_RDNA3,  F16 | BF16, 0,    2, 24, 23, NO_FLOOR, NO_FLOOR, true},
    {TOLCAL_RDNA4, ADDS_AS_RDNA4,  F16 | BF16, 0,    4, 23, 23, NO_FLOOR, NO_FLOOR, false},
    {TOLCAL_RDNA4, ADDS_AS_RDNA4,  FP8,        0,    8, 23, 23, NO_FLOOR, NO_FLOOR, false},
};
/* clang-format on */

static bool multiplies(const tensor_core *core, tolcal_dtype dtype, tolcal_dtype acc)
{
    if (acc == TOLCAL_F32)
        return core->into_f32 >> dtype & 1;
    return acc == TOLCAL_F16 && core->into_f16 >> dtype & 1;
}

const tensor_core *tolcal_tensor_core(tolcal_unit unit, tolcal_dtype dtype, tolcal_dtype acc)
{
    for (int i = 0; i < COUNT_OF(cores); i++)
        if (cores[i].unit == unit && multiplies(&cores[i], dtype, acc))
            return &cores[i];
    return NULL;
}

core_list tolcal_cores_of(tolcal_unit unit, tolcal_dtype dtype, tolcal_dtype acc)
{
    core_list list = {0};
    for (const tensor_core *core = cores; core < cores + COUNT_OF(cores); core++) {
        const bool covered = unit == core->unit ||
                             (unit == TOLCAL_TENSOR && tolcal_unit_table[core->unit].in_tensor);
        if (covered && multiplies(core, dtype, acc)) {
            assert(list.count < MAX_CORES);
            list.cores[list.count++] = core;
        }
    }
    return list;
}

int tolcal_shortest_block(const core_list *list)
{
    int shortest = list->count ? list->cores[0]->block : 1;
    for (int i = 1; i < list->count; i++)
        shortest = (int)min_i64(shortest, list->cores[i]->block);
    return shortest;
}
