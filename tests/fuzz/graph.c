/* Any bytes as the calls that build a graph, and as the spec and the arrays that it validates. */
#include "fuzz.h"
#include "lib/graph/bind.h"
#include "lib/graph/walk.h"

#define MOST_ARRAYS 6
#define MOST_ELEMENTS 256 /* in any node, for the graph to be evaluated */

typedef struct {
    const uint8_t *next, *end;
} byte_source;

static int below(byte_source *s, int limit)
{
    return s->next < s->end ? *s->next++ % limit : 0;
}

static const char *some_text(byte_source *s, char text[NAME_SIZE])
{
    static const char *const usual[] = {"",     "n",  "m, n", "n, m", "3, n", "2, m, n",
                                        "1, 4", "-1", "0",    "0, 1", "1",    "block.x, n"};
    const int choice = below(s, COUNT_OF(usual) + 1);
    if (choice < COUNT_OF(usual))
        return usual[choice];
    memset(text, 0, NAME_SIZE);
    for (int i = below(s, NAME_SIZE) - 1; i >= 0; i--)
        text[i] = (char)below(s, 256);
    return text;
}

static double some_number(byte_source *s)
{
    static const double usual[] = {0, 1, -1, 0.5, 1e-6, 3, 1e30, 1e-320, -0x1p63, INFINITY, NAN};
    return usual[below(s, COUNT_OF(usual))];
}

static void add_other_node(tolcal_graph *g, byte_source *s, tolcal_node x, tolcal_node y,
                           const char *text)
{
    static const int64_t usual[] = {0, 1, 2, -1, -2, 3, INT64_MAX, INT64_MIN};
    const tolcal_node z = g->node_count - below(s, 8);
    const int axis = below(s, 7) - 3;
    const int word = below(s, tolcal_dtypes.count + 1);
    int64_t n[3];
    for (int i = 0; i < COUNT_OF(n); i++)
        n[i] = usual[below(s, COUNT_OF(usual))];
    switch (below(s, 20)) {
    case 0:
        tolcal_where(g, x, y, z);
        break;
    case 1:
        tolcal_clamp(g, x, some_number(s), 3);
        break;
    case 2:
        tolcal_transpose(g, x, axis, word % 3);
        break;
    case 3:
        tolcal_reshape(g, x, word % 2 ? text : "*, 1");
        break;
    case 4:
        tolcal_slice(g, x, axis, n[0], n[1], n[2]);
        break;
    case 5:
        tolcal_concatenate(g, x, y, axis);
        break;
    case 6:
        tolcal_pad(g, x, axis, n[0], n[1], some_number(s));
        break;
    case 7:
        tolcal_gather(g, x, axis, y);
        break;
    case 8:
        tolcal_scatter_add(g, x, axis, y, z);
        break;
    case 9:
        tolcal_iota(g, x, axis);
        break;
    case 10:
        tolcal_quantize(g, x, (tolcal_dtype)word);
        break;
    case 11:
        tolcal_cumsum(g, x, axis);
        break;
    case 12:
        tolcal_variance(g, x, text, word % 2, some_number(s));
        break;
    case 13:
        tolcal_convolution(g, x, y, word % 2 ? text : NULL, word % 3 ? "1" : text, NULL, n[0]);
        break;
    case 14:
        tolcal_argmax(g, x, axis);
        break;
    case 15:
        tolcal_top_k(g, x, axis, n[0]);
        break;
    case 16:
        tolcal_layer_norm(g, x, y, word % 2 ? z : 0, some_number(s));
        break;
    case 17:
        tolcal_cross_entropy(g, x, y);
        break;
    case 18:
        tolcal_attention(g, x, y, z, word % 3 ? 0 : x, word % 2, 0);
        break;
    default:
        tolcal_computed_with(g, x, (tolcal_dtype)word, (tolcal_unit)below(s, 16),
                             (tolcal_order)below(s, 5));
    }
}

static void add_node(tolcal_graph *g, byte_source *s)
{
    char buffer[NAME_SIZE];
    const int call = below(s, 10);
    const tolcal_node x = g->node_count - below(s, 8);
    const tolcal_node y = g->node_count - below(s, 8);
    const tolcal_op op = (tolcal_op)below(s, tolcal_ops.count + 1);
    const tolcal_dtype dtype = (tolcal_dtype)below(s, tolcal_dtypes.count + 1);
    const char *const text = some_text(s, buffer);
    if (call == 0 && g->input_count < MOST_ARRAYS)
        tolcal_input(g, "x", dtype, text);
    else if (call == 1)
        tolcal_scalar(g, some_number(s));
    else if (call == 2)
        tolcal_unary(g, op, x);
    else if (call == 3)
        tolcal_binary(g, op, x, y);
    else if (call == 4)
        tolcal_cast(g, x, dtype);
    else if (call == 5)
        tolcal_broadcast(g, x, text);
    else if (call == 6)
        tolcal_reduce(g, op, x, text, dtype % 2);
    else if (call == 7)
        tolcal_matmul(g, x, y);
    else if (call == 8)
        add_other_node(g, s, x, y, text);
    else if (g->output_count < MOST_ARRAYS)
        tolcal_output(g, "y", x);
}

static tolcal_spec some_spec(byte_source *s)
{
    tolcal_spec spec = {0};
    for (int i = below(s, 4); i > 0; i--) {
        const int field = below(s, 10);
        const int word = below(s, tolcal_dtypes.count + 1);
        spec.dtype = field == 0 ? (tolcal_dtype)word : spec.dtype;
        spec.acc = field == 1 ? (tolcal_dtype)word : spec.acc;
        spec.out = field == 2 ? (tolcal_dtype)word : spec.out;
        spec.order = field == 3 ? (tolcal_order)word : spec.order;
        spec.unit = field == 4 ? (tolcal_unit)word : spec.unit;
        spec.reference = field == 5 ? (tolcal_reference)word : spec.reference;
        spec.rule = field == 6 ? (tolcal_rule)word : spec.rule;
        spec.partial = field == 7 ? (tolcal_dtype)word : spec.partial;
        spec.split_k = field == 7 ? 4 : spec.split_k;
        spec.slack = field == 8 ? some_number(s) : spec.slack;
        spec.worst_case |= field == 9;
    }
    return spec;
}

static void shape_inputs(const tolcal_graph *g, byte_source *s, const void *data,
                         tolcal_array *inputs)
{
    const int64_t named[] = {below(s, 6), below(s, 6)};
    for (const graph_node *node = g->nodes + 1; node <= g->nodes + g->node_count; node++) {
        if (!node->op->is_input)
            continue;
        tolcal_array *const a = &inputs[node->input];
        *a = (tolcal_array){.data = data, .dtype = node->dtype, .rank = node->rank};
        for (int axis = 0; axis < node->rank; axis++)
            a->shape[axis] =
                node->extents[axis] < 0 ? named[node->extents[axis] & 1] : node->extents[axis];
    }
}

static bool has_product(const tolcal_graph *g)
{
    for (int i = 1; i <= g->node_count; i++)
        if (g->nodes[i].op->is_bilinear)
            return true;
    return false;
}

/* Every kind of trial works in the smallest slices too, and the reference is the same. */
static void compare_slices(const tolcal_graph *g, const view *shapes, const tolcal_array *outputs)
{
    const tolcal_spec spec = {.profile = tolcal_find_profile("portable")};
    walk walks[] = {{g, shapes, .slice_size = MAX_ELEMENTS},
                    {g, shapes, .expects_reruns = true, .slice_size = 1}};
    tolcal_trial trial = {.kind = TOLCAL_TRIAL_REFERENCE, .spec = &spec, .narrow = TOLCAL_BF16};
    bool works = true;
    for (int i = 0; i < 2; i++)
        works &= !tolcal_begin_walk(&walks[i], outputs) && !tolcal_walk(&walks[i], &trial);
    for (int i = 0; works && i < g->output_count; i++)
        for (int64_t at = 0; at < shapes[g->outputs[i].node].count; at++) {
            double y[2];
            for (int k = 0; k < 2; k++)
                tolcal_read(&walks[k].states[g->outputs[i].node].now.v, at, 1, &y[k]);
            /* A product in slices may add in another order. */
            require(!(fabs(y[0] - y[1]) > 1e-6 * fabs(y[0])) || has_product(g));
        }
    for (; works && trial.seed < 9; trial.seed++) {
        trial.kind = (tolcal_trial_kind)(TOLCAL_TRIAL_NOISY + trial.seed % 3);
        trial.site = (int64_t)trial.seed / 3;
        require(tolcal_walk(&walks[1], &trial) == TOLCAL_OK);
    }
    for (int i = 0; i < 2; i++)
        tolcal_end_walk(&walks[i]);
}

static void validate(const tolcal_graph *g, byte_source *s, const void *data)
{
    tolcal_array inputs[MOST_ARRAYS] = {0};
    tolcal_array outputs[MOST_ARRAYS] = {0};
    tolcal_run run = {inputs, (size_t)g->input_count, outputs, (size_t)g->output_count,
                      NULL,   {below(s, 4)},          {0}};
    char message[TOLCAL_MESSAGE_SIZE];
    int64_t size = 0;
    view *shapes = NULL;
    if (g->node_count)
        shape_inputs(g, s, data, inputs);
    const bool bound = tolcal_bind(g, &run, &shapes, message) == TOLCAL_OK;
    bool small = true;
    for (int i = 1; bound && i <= g->node_count; i++)
        small = small && shapes[i].count <= MOST_ELEMENTS;
    for (int i = 0; bound && i < g->output_count; i++) {
        const tolcal_array *const shape = &shapes[g->outputs[i].node].array;
        outputs[i] = tolcal_contiguous(data, (tolcal_dtype)below(s, tolcal_dtypes.count),
                                       shape->rank, shape->shape)
                         .array;
    }
    if (bound && small && g->output_count)
        compare_slices(g, shapes, outputs);
    free(shapes);
    require(tolcal_reduction_size(g, g->node_count, &run, &size, NULL) != TOLCAL_OK || size >= 0);
    if (!small)
        return;

    const tolcal_spec spec = some_spec(s);
    tolcal_report *report = NULL;
    run.expected = below(s, 4) ? NULL : outputs;
    const tolcal_status status = tolcal_validate(g, &spec, &run, NULL, &report);
    require(report && report->status == status && *report->text && *report->json == '{');
    tolcal_report_free(report);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t values[MOST_ELEMENTS * sizeof(double)] = {0};
    byte_source s = {data, data + size};
    tolcal_graph *const g = tolcal_graph_new();
    for (size_t i = 0; size && i < sizeof values; i++)
        values[i] = data[size - 1 - i % size];
    tolcal_input(g, "x", (tolcal_dtype)below(&s, tolcal_dtypes.count), "m, n");
    for (int calls = below(&s, 16); calls > 0; calls--)
        add_node(g, &s);
    tolcal_output(g, "last", g->node_count);
    if (g->output_count <= MOST_ARRAYS)
        validate(g, &s, values);
    tolcal_graph_free(g);
    return 0;
}
