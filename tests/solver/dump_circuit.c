// Lowers a claim as the verifier does, and prints its circuit as JSON for the solver test.
//
// usage: dump_circuit GRAPH_TEXT claim=KIND format=N [SETTING=NUMBER...] [@NODE=INTEGER,...]...
//            [requests=JSON_LINES]
//        dump_circuit        lists the operators, those that have a gradient, and the losses
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "files/requests.h"
#include "verifier/circuit/parts.h"
#include "verifier/claim.h"
#include "verifier/lowering/operator.h"
#include "verifier/private_prompt.h"

typedef struct {
    Arena arena;
    char **words; // ends with NULL
} Arguments;

// What follows "PREFIXkey=", or an empty string.
static char *find(Arguments *arguments, const char *prefix, const char *key) {
    const char *start = arena_printf(&arguments->arena, "%s%s=", prefix, key);
    for (char **word = arguments->words; *word; word++)
        if (strncmp(*word, start, strlen(start)) == 0)
            return *word + strlen(start);
    return "";
}

static size_t setting(Arguments *arguments, const char *key) {
    return strtoul(find(arguments, "", key), NULL, 10);
}

static Status read_values(const void *arguments, const Node *node, size_t first, size_t count,
                          int64_t *values) {
    const bool is_state = strchr(node->spelling, '/');
    char *text = find((Arguments *)arguments, "@", is_state ? node->spelling : node->name);
    for (size_t i = 0; i < first + count; i++) {
        if (!*text)
            return FAIL(STATUS_BAD_INPUT, "too few values of %s", node->name);
        const int64_t value = strtoll(text + (*text == ','), &text, 10);
        if (i >= first)
            values[i - first] = value;
    }
    return STATUS_OK;
}

static Status read_constant(void *arguments, const Node *node, const int64_t **values) {
    int64_t *read = ARENA_ALLOC(&((Arguments *)arguments)->arena, int64_t, node_elements(node));
    *values = read;
    return read_values(arguments, node, 0, node_elements(node), read);
}

static Status read_ports(Arguments *arguments, Ports *ports, size_t samples) {
    for (size_t i = 0; i < ports->nodes.count; i++) {
        const size_t count = samples * node_elements(ports->nodes.at[i]);
        ports->values[i] = ARENA_ALLOC(&arguments->arena, int64_t, count);
        TRY(read_values(arguments, ports->nodes.at[i], 0, count, ports->values[i]));
    }
    return STATUS_OK;
}

static void read_tuning(Arguments *arguments, Claim *claim) {
    for (OptimiserKind kind = 0; kind < OPTIMISERS; kind++)
        if (strcmp(find(arguments, "", "optimizer"), OPTIMISER_NAMES[kind]) == 0)
            claim->tuning = tuning_default(kind);
    claim->tuning.weight_decay = strtod(find(arguments, "", "weight_decay"), NULL);
    claim->tuning.clip = strtod(find(arguments, "", "clip"), NULL);
    claim->tuning.steps_before = setting(arguments, "steps_before");
    claim->bindings[ROLE_STATE].present = claim->tuning.steps_before > 0;
    claim->bindings[ROLE_NEW_STATE].present = claim->tuning.present;
    claim->state = claim->weights;
    const Line line = {1, (uint32_t)setting(arguments, "answer")}; // of the one sample
    if (line.answer) {
        claim->lines = arena_copy(&arguments->arena, &line, sizeof line);
        claim->labelled = false;
    }
}

// `tag_error` is added to the first tag of each private prompt.
static Status read_requests(Arguments *arguments, const char *lines, Claim *claim) {
    Requests requests;
    TRY(requests_parse(&arguments->arena, "requests", lines, strlen(lines), &requests));
    claim_set_requests(claim, requests);
    claim->within = setting(arguments, "within");
    claim->bindings[ROLE_DATA].present = requests_count_private(requests) > 0;
    for (size_t i = 0; i < requests.count; i++)
        if (requests.at[i].is_private) {
            prompt_tags(claim, prompts_challenge(claim), i, &requests.at[i], requests.at[i].tags);
            requests.at[i].tags[0] += (int64_t)setting(arguments, "tag_error");
        }
    return STATUS_OK;
}

static Status read_claim(Arguments *arguments, const Graph *graph, Claim *claim) {
    const char *name = find(arguments, "", "claim");
    const ClaimKind kind = strcmp(name, "range") == 0      ? CLAIM_RANGE
                           : strcmp(name, "renewal") == 0  ? CLAIM_RENEWAL
                           : strcmp(name, "training") == 0 ? CLAIM_TRAINING
                                                           : CLAIM_INFERENCE;
    const Format *format = format_of((unsigned)setting(arguments, "format"));
    if (setting(arguments, "min_split_cells")) { // so that even tiny nodes are sliced
        Format *changed = arena_copy(&arguments->arena, format, sizeof *format);
        changed->min_split_cells = setting(arguments, "min_split_cells");
        format = changed;
    }
    *claim = claim_about(format, kind, graph, (Digest){{0}}, (Binding){0});
    claim->weights = claim->data = (Secrets){read_values, arguments};
    claim->labelled = kind == CLAIM_TRAINING;
    claim->bindings[ROLE_NEW_MODEL].present = kind == CLAIM_TRAINING || kind == CLAIM_RENEWAL;
    claim->bindings[ROLE_DATA].present = claim->labelled || setting(arguments, "private");
    claim->samples = setting(arguments, "samples");
    claim->batch = setting(arguments, "batch");
    if (setting(arguments, "segment_cells"))
        claim->segment_cells = setting(arguments, "segment_cells");
    claim->steps = setting(arguments, "steps");
    claim->learning_rate = strtod(find(arguments, "", "rate"), NULL);
    for (size_t loss = 0; loss < COUNT_OF(LOSS_NAMES); loss++)
        if (strcmp(find(arguments, "", "loss"), LOSS_NAMES[loss]) == 0)
            claim->loss = (Loss)loss;
    read_tuning(arguments, claim);
    if (*find(arguments, "", "requests"))
        return read_requests(arguments, find(arguments, "", "requests"), claim);
    if (setting(arguments, "prompt"))
        TRY(claim_set_prompt(&arguments->arena, claim, setting(arguments, "prompt"),
                             setting(arguments, "generated")));
    if (claim->generated) {
        TRY(read_ports(arguments, &claim->outputs, claim->samples));
        claim->continuation = claim->outputs.values[0];
    }
    return read_ports(arguments, &claim->inputs, claim->samples);
}

// Prints a member that is not its object's first.
#define PRINT_LIST(key, count, i, element)                                                         \
    do {                                                                                           \
        printf(",\"%s\":[", key);                                                                  \
        for (size_t i = 0; (i) < (size_t)(count); (i)++)                                           \
            printf("%s%" PRId64, (i) ? "," : "", (int64_t)(element));                              \
        printf("]");                                                                               \
    } while (0)

static void print_view(const View *view, int source_rank) {
    PRINT_LIST("drives", view->shape.rank, i, view->axes[i].source_axis);
    PRINT_LIST("strides", view->shape.rank, i, view->axes[i].stride);
    printf(",\"sources\":[");
    for (int axis = 0; axis < source_rank; axis++) {
        printf("%s{\"offset\":%" PRId64, axis ? "," : "", view->source[axis].offset);
        if (view->source[axis].index)
            PRINT_LIST("index", view->source[axis].index_count, i, view->source[axis].index[i]);
        printf("}");
    }
    printf("]");
}

static Status print_private(Arena *arena, const TensorInfo *info) {
    const size_t count = shape_elements(&info->shape);
    int64_t *values = ARENA_ALLOC(arena, int64_t, count);
    TRY(info->as.loader.load(info->as.loader.context, 0, count, values));
    PRINT_LIST("values", count, i, values[i]);
    return STATUS_OK;
}

static Status print_kind(Arena *arena, const Circuit *circuit, const TensorInfo *info) {
    static const char *const hints[] = {[HINT_QUOTIENT] = "quotient",
                                        [HINT_ROOT] = "root",
                                        [HINT_LESS] = "less",
                                        [HINT_GREATER] = "greater"};
    switch (info->kind) {
    case TENSOR_PUBLIC:
        printf("\"%s\"", info->input_count ? "output" : "public");
        if (!info->input_count)
            PRINT_LIST("values", shape_elements(&info->shape), i, info->as.values[i]);
        break;
    case TENSOR_PRIVATE:
        printf("\"private\"");
        return print_private(arena, info);
    case TENSOR_CELLS:
        printf("\"cells\",\"stack\":%d,\"shift\":%u,\"masked\":%d", info->stack,
               info->as.digit.shift, info->as.digit.masked);
        break;
    case TENSOR_COUNTS:
        printf("\"counts\"");
        break;
    case TENSOR_LINEAR:
        printf("\"linear\",\"constant\":%" PRId64, info->as.linear.constant);
        PRINT_LIST("coefficients", info->input_count, i, info->as.linear.coefficients[i]);
        break;
    case TENSOR_REMAINDER:
        printf("\"linear\",\"constant\":0,\"coefficients\":[1]");
        break;
    case TENSOR_VIEW:
        printf("\"view\"");
        print_view(info->as.view, circuit_shape(circuit, info->inputs[0]).rank);
        break;
    case TENSOR_PRODUCT:
        printf("\"product\",\"batch\":%d,\"summed\":%d,\"summed_first\":[%d,%d]",
               info->as.contraction.batch_axes, info->as.contraction.summed_axes,
               info->as.contraction.a_transposed, !info->as.contraction.b_transposed);
        break;
    case TENSOR_PAIR_HINT:
        printf("\"%s\"", hints[info->as.hint]);
        break;
    case TENSOR_MAXIMUM_HINT:
        printf("\"%s\",\"axis\":%d", info->as.maximum.position ? "position" : "maximum",
               info->as.maximum.axis);
        break;
    case TENSOR_CUTOFF_HINT:
        printf("\"cutoff\"");
        break;
    case TENSOR_RESHAPE_HINT:
        printf("\"reshape\"");
        break;
    case TENSOR_NOTE:
        return FAIL(STATUS_BAD_INPUT, "a verifier's circuit has no notes");
    case TENSOR_TABLE_HINT:
        printf("\"rows\"");
        break;
    }
    return STATUS_OK;
}

static Status print_tensors(Arena *arena, const Circuit *circuit) {
    for (size_t tensor = 1; tensor < circuit->tensors.count; tensor++) {
        const TensorInfo *info = &circuit->tensors.items[tensor];
        printf("{\"tensor\":%zu,\"label\":%d,\"kind\":", tensor, info->label);
        TRY(print_kind(arena, circuit, info));
        printf(",\"bounds\":[%" PRId64 ",%" PRId64 "]", info->bounds.low, info->bounds.high);
        PRINT_LIST("shape", info->shape.rank, i, info->shape.dims[i]);
        PRINT_LIST("inputs", info->input_count, i, info->inputs[i]);
        printf("}\n");
    }
    return STATUS_OK;
}

static void print_relations(const Segment *segment) {
    for (size_t i = 0; i < segment->zeros.count; i++)
        printf("{\"relation\":\"zero\",\"key\":%d}\n", segment->zeros.items[i]);
    for (size_t i = 0; i < segment->lookups.count; i++) {
        const Lookup *lookup = &segment->lookups.items[i];
        const Table *table = &segment->tables.items[lookup->table];
        printf("{\"relation\":\"%s\",\"key\":%d,\"offset\":%" PRId64 ",\"rows\":%" PRId64
               ",\"table\":%d,\"value\":%d}\n",
               table->values ? "lookup" : "range", lookup->key, lookup->key_offset, table->rows,
               table->values, lookup->value);
    }
}

// Labels that only name another axis share their text, and are marked as going on.
static void print_labels(const Circuit *circuit) {
    const Label *labels = circuit->labels.items;
    for (size_t i = 0; i < circuit->labels.count; i++) {
        printf("{\"goes_on\":%d,\"name\":\"", i > 0 && labels[i].name == labels[i - 1].name);
        for (const char *letter = labels[i].name; *letter; letter++)
            if (*letter != '"')
                putchar(*letter);
        printf("\"}\n");
    }
}

static Status dump(Arguments *arguments, const char *text) {
    Graph graph;
    Claim claim;
    Lowered lowered;
    TRY(graph_parse(&arguments->arena, text, strlen(text), read_constant, arguments, &graph));
    TRY(read_claim(arguments, &graph, &claim));
    TRY(claim_lower(&arguments->arena, &claim, &lowered));
    const Circuit *circuit = lowered.statement.circuit;
    static const char *const roles[ROLES] = {
        [ROLE_MODEL] = "model", [ROLE_NEW_MODEL] = "new model", [ROLE_DATA] = "data",
        [ROLE_BASE] = "model",  [ROLE_STATE] = "state",         [ROLE_NEW_STATE] = "new state"};
    for (int role = 0; role < ROLES; role++)
        if (claim.bindings[role].present)
            printf("{\"commitment\":%d,\"role\":\"%s\"}\n", claim_commitment(&claim, (Role)role),
                   roles[role]);
    print_labels(circuit);
    for (size_t i = 0; i < circuit->segments.count; i++)
        print_relations(&circuit->segments.items[i]);
    return print_tensors(&arguments->arena, circuit);
}

static void list_rules(void) {
#define OPERATOR(name) &name##_operator,
    static const Operator *const operators[] = {
#include "verifier/lowering/operators.def"
    };
#undef OPERATOR
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        printf("operator %s\n", operators[i]->name);
        if (operators[i]->backward)
            printf("gradient %s\n", operators[i]->name);
    }
    for (size_t i = 0; i < COUNT_OF(LOSS_NAMES); i++)
        printf("loss %s\n", LOSS_NAMES[i]);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        list_rules();
        return 0;
    }
    Arguments arguments = {.words = argv + 2};
    const Status status = dump(&arguments, argv[1]);
    if (status != STATUS_OK)
        (void)fprintf(stderr, "%s\n", status_message());
    arena_free(&arguments.arena);
    return (int)status;
}
