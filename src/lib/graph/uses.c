/* How each node of a graph is used. */
#include "lib/graph/uses.h"

#include <stdlib.h>

static bool rescales(const tolcal_graph *g, const graph_node *user, int k)
{
    if (user->function != TOLCAL_MUL && user->function != TOLCAL_DIV)
        return false;
    const graph_node *const factor = &g->nodes[user->operands[!k]];
    return factor->dtype || binade(factor->value) != fabs(factor->value);
}

static void use_at_the_end(node_use *use, bool is_in_its_type)
{
    use->is_final = (use->is_final || !use->last_user) && is_in_its_type;
    use->last_user = USED_AT_THE_END;
}

node_use *tolcal_find_uses(const tolcal_graph *g, const tolcal_array *stored)
{
    node_use *const uses = calloc((size_t)g->node_count + 1, sizeof *uses);
    if (!uses)
        return NULL;
    for (int i = 0; i < g->output_count; i++) {
        const graph_node *const node = &g->nodes[g->outputs[i].node];
        use_at_the_end(&uses[g->outputs[i].node], stored[i].dtype == node->dtype);
        if (node->op->is_ranking) /* it is judged by its operand's values */
            use_at_the_end(&uses[node->operands[0]], false);
    }
    for (int i = g->node_count; i > 0; i--) {
        const graph_node *const user = &g->nodes[i];
        for (int k = 0; uses[i].last_user && k < operands_read(user); k++) {
            node_use *const use = &uses[user->operands[k]];
            const bool is_first_seen = !use->last_user;
            use->is_only_picked = (use->is_only_picked || is_first_seen) && user->op->picks && !k;
            use->is_scaled |= rescales(g, user, k);
            use->is_final = false;
            if (is_first_seen)
                use->last_user = i;
        }
    }
    return uses;
}
