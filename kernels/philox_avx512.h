/* Philox for 16 trials at once, as philox_avx2.h has it, in vectors of twice the width. */
#ifndef TOLCAL_PHILOX_AVX512_H
#define TOLCAL_PHILOX_AVX512_H

#include <immintrin.h>

#include "lanes.h"

#define SETS 2           /* of eight trials: the even ones, and the odd ones */
#define BLOCKS_AT_ONCE 2 /* so that four sets hide the latency of each other's products */
#define XOR_OF_THREE 0x96
#define ODD_LANES 0xaaaa

/* Eight counters, with each word in the low half of a 64-bit lane. */
typedef struct {
    __m512i word[4];
} eight_counters;

HOST_DEVICE __m512i times(__m512i words, uint32_t multiplier)
{
    return _mm512_mul_epu32(words, _mm512_set1_epi64(multiplier));
}

HOST_DEVICE __m512i high_halves(__m512i products)
{
    return _mm512_shuffle_epi32(products, _MM_PERM_CDAB);
}

HOST_DEVICE eight_counters philox_round(eight_counters c, __m512i k0, __m512i k1)
{
    const __m512i p0 = times(c.word[0], PHILOX_MULTIPLIER_0);
    const __m512i p1 = times(c.word[2], PHILOX_MULTIPLIER_1);
    return (eight_counters){
        {_mm512_ternarylogic_epi32(high_halves(p1), c.word[1], k0, XOR_OF_THREE), p1,
         _mm512_ternarylogic_epi32(high_halves(p0), c.word[3], k1, XOR_OF_THREE), p0}};
}

HOST_DEVICE __m512i round_key(uint32_t half, uint32_t step, int round)
{
    return _mm512_set1_epi32((int)(half + (uint32_t)round * step));
}

/* words[4 * i + j][lane] is word j of philox(key, block + i, trial + lane). The blocks share their
 * high word, and so do the trials. Blocks are written up to the next even count, which a tile has
 * room for. */
HOST_DEVICE void philox_lanes(uint64_t key, int64_t trial, int64_t block, int blocks,
                              uint32_t words[][LANES])
{
    const uint32_t key0 = (uint32_t)key;
    const uint32_t key1 = (uint32_t)(key >> 32);
    /* In the first two rounds, each product depends on the trial alone or on the block alone. So
     * half of them are done here, and the other half in scalars. */
    __m512i first[SETS];
    __m512i second[SETS];
    for (int set = 0; set < SETS; set++) {
        const __m512i trials =
            _mm512_set1_epi64(trial + set) + _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14);
        first[set] = times(trials, PHILOX_MULTIPLIER_1);
        second[set] =
            times(high_halves(first[set]) ^ _mm512_set1_epi64(block >> 32) ^ round_key(key0, 0, 0),
                  PHILOX_MULTIPLIER_0);
    }
    for (int i = 0; i < blocks; i += BLOCKS_AT_ONCE) {
        eight_counters sets[BLOCKS_AT_ONCE * SETS];
#pragma GCC unroll 4
        for (int k = 0; k < COUNT_OF(sets); k++) {
            const uint64_t p0 = (uint64_t)PHILOX_MULTIPLIER_0 * (uint32_t)(block + i + k / SETS);
            const uint64_t p1 = (uint64_t)PHILOX_MULTIPLIER_1 *
                                ((uint32_t)(p0 >> 32) ^ (uint32_t)(trial >> 32) ^ key1);
            const __m512i into_0 =
                _mm512_set1_epi32((int)((uint32_t)(p1 >> 32) ^ (key0 + PHILOX_KEY_STEP_0)));
            const __m512i into_2 =
                _mm512_set1_epi32((int)((uint32_t)p0 ^ (key1 + PHILOX_KEY_STEP_1)));
            sets[k] = (eight_counters){{first[k % SETS] ^ into_0, _mm512_set1_epi32((int)p1),
                                        high_halves(second[k % SETS]) ^ into_2, second[k % SETS]}};
        }
#pragma GCC unroll 10
        for (int round = 2; round < PHILOX_ROUNDS; round++)
#pragma GCC unroll 4
            for (int k = 0; k < COUNT_OF(sets); k++)
                sets[k] = philox_round(sets[k], round_key(key0, PHILOX_KEY_STEP_0, round),
                                       round_key(key1, PHILOX_KEY_STEP_1, round));
#pragma GCC unroll 8
        for (int j = 0; j < 4 * BLOCKS_AT_ONCE; j++) {
            const eight_counters *const pair = &sets[(ptrdiff_t)(j / 4) * SETS];
            _mm512_storeu_si512(words[4 * i + j],
                                _mm512_mask_shuffle_epi32(pair[0].word[j % 4], ODD_LANES,
                                                          pair[1].word[j % 4], _MM_PERM_CDAB));
        }
    }
}

#endif
