/* The parameters of NVIDIA's tensor cores, as found by Khattak and Mikaitis, "Accurate Models of
 * NVIDIA Tensor Cores", https://doi.org/10.1145/3830409. kernels/tensor.h has the arithmetic. AMD's
 * matrix cores are listed too, and kernels/matrix_cores.h has theirs. */
#ifndef TOLCAL_TENSOR_CORE_H
#define TOLCAL_TENSOR_CORE_H

#include "core/arithmetic.h"

/* How a core lines a block's products up and adds them. kernels/tensor.h has a case for each. */
typedef enum { ADDS_AS_NVIDIA = 1, ADDS_AS_CDNA3, ADDS_AS_RDNA3, ADDS_AS_RDNA4 } block_rule;

typedef struct {
    tolcal_unit unit;
    block_rule rule;
    uint32_t into_f32,
        into_f16;     /* a bit for each input type that it multiplies into that accumulator */
    int block;        /* products added in one step */
    int aligned_bits; /* fraction bits that each keeps, counted from the largest term */
    int result_bits;  /* fraction bits of an f32 result, which is truncated */
    int floor_f32, floor_f16; /* the lowest exponent aligned to, for each accumulator */
    bool is_never_exact;      /* it is a step off even on small integers */
} tensor_core;

/* NULL if the unit is not one GPU's, or cannot multiply that type into that accumulator. */
const tensor_core *tolcal_tensor_core(tolcal_unit unit, tolcal_dtype dtype, tolcal_dtype acc);

#define MAX_CORES 8

/* The hardware that a query is about, beyond IEEE arithmetic. */
typedef struct {
    const tensor_core *cores[MAX_CORES];
    int count;
    arithmetic found; /* of the profile's own device, if its curves answer */
} core_list;

/* The cores that the unit covers, and that can multiply those types. None for IEEE arithmetic. */
core_list tolcal_cores_of(tolcal_unit unit, tolcal_dtype dtype, tolcal_dtype acc);

/* The fewest terms that any of them adds in one step; 1 if there is none. */
int tolcal_shortest_block(const core_list *list);

/* The most that one block's result can lose, and the most that a block's terms can lose when they
 * are lined up, over the accumulator's value. */
static inline double result_loss(const tensor_core *core, tolcal_dtype acc)
{
    return acc == TOLCAL_F32 ? power_of_two(-core->result_bits) : unit_roundoff(format_of(acc));
}

static inline double alignment_loss(const tensor_core *core, double terms)
{
    return terms * power_of_two(-core->aligned_bits);
}

#endif
