/* Scores every rule on every case. Prints tolcal's mistakes, then the table. Exits 1 if tolcal
 * raises a false alarm, or if even its strict check misses over 0.5% of the broken kernels. */
#include <inttypes.h>

#include "score.h"

#define VISIBLE 10 /* times the correct f32 kernels' largest error, for a fault to count */

typedef struct {
    int kernels[2];               /* correct, broken */
    int mistakes[2][SCORE_RULES]; /* false alarms, misses */
} score;

static double beyond_rounding(const score_problem *p, const float *out)
{
    double largest = 0;
    for (int64_t i = 0; i < p->rows * p->columns; i++)
        largest = fmax(largest, isfinite(out[i]) ? fabs(out[i] - p->exact[i]) -
                                                       step_at(format_of(p->dtype), out[i]) / 2
                                                 : INFINITY);
    return largest;
}

/* An rtol below the unit roundoff would reject correct kernels, so none can catch such an error. */
static bool is_within_roundoff(const score_problem *p, const float *out, double atol)
{
    const number_format *const f = format_of(p->dtype);
    return all_close(p, out, atol + step_at(f, 0) / 2, unit_roundoff(f));
}

static void score_problem_once(const score_problem *p, score *s)
{
    double correct_error = 0;
    for (const score_kernel *k = score_kernels; k < score_kernels + score_kernel_count; k++) {
        const bool broken = k->fault != SOUND;
        const float *const out = run_kernel(p, k, p->dtype);
        if (!broken)
            correct_error = fmax(correct_error, largest_error(p, run_kernel(p, k, TOLCAL_F32)));
        const double excess = out ? beyond_rounding(p, out) : 0;
        if (broken && !(excess > 0 && excess >= VISIBLE * correct_error))
            continue;
        s->kernels[broken]++;
        for (int rule = 0; rule < SCORE_RULES; rule++) {
            const bool wrong = score_rules[rule].passes(p, k, out) == broken;
            s->mistakes[broken][rule] += wrong;
            if (wrong && rule < OWN_RULES)
                printf("%s %s: %s; %s %s, n = %" PRId64 ", %s; %s\n", score_rules[rule].name,
                       broken ? "missed" : "rejected", k->name, op_name(p->op),
                       dtype_name(p->dtype), p->n, p->data,
                       is_within_roundoff(p, out, VISIBLE * correct_error)
                           ? "within the output's unit roundoff"
                           : "beyond it");
        }
    }
}

static void print_table(const score scores[2])
{
    printf("\n| Rule | Sums: correct rejected (of %d) | broken passed (of %d) | Matrix products: "
           "correct rejected (of %d) | broken passed (of %d) |\n|---|--:|--:|--:|--:|\n",
           scores[0].kernels[0], scores[0].kernels[1], scores[1].kernels[0], scores[1].kernels[1]);
    for (int rule = 0; rule < SCORE_RULES; rule++) {
        printf("| %s |", score_rules[rule].name);
        for (const score *s = scores; s < scores + 2; s++)
            for (int broken = 0; broken < 2; broken++)
                printf(" %.1f%% |", 100.0 * s->mistakes[broken][rule] / s->kernels[broken]);
        putchar('\n');
    }
    putchar('\n');
}

int main(void)
{
    score scores[2] = {0};
    for (int number = 0; number < score_problem_count; number++) {
        score_problem p;
        if (make_problem(number, &p))
            score_problem_once(&p, &scores[p.op == TOLCAL_DOT]);
        free_scratch(NULL);
    }
    print_table(scores);
    for (int i = 0; i < 2; i++)
        if (scores[i].mistakes[0][0] || scores[i].mistakes[0][1] ||
            200 * scores[i].mistakes[1][0] > scores[i].kernels[1])
            return 1;
    return 0;
}
