#include "verifier/graph/graph.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "verifier/graph/attributes.h"
#include "verifier/lowering/operator.h"

static const Operator *const OPERATORS[] = {
#define OPERATOR(name) &name##_operator,
#include "verifier/lowering/operators.def"
#undef OPERATOR
};

// No input or output has a name that starts so, which leaves those to the canonical text.
#define ANONYMOUS ":"

enum { NAME_SLOTS = 2 * GRAPH_MAX_NODES };

typedef struct {
    Arena *arena;
    Graph *graph;
    ConstantReader read_constant;
    void *context;
    Node **by_spelling; // open addressing
    size_t constant_elements;
} Parser;

size_t node_elements(const Node *node) {
    size_t count = 1;
    for (int axis = 0; axis < node->rank; axis++)
        count *= (size_t)node->dims[axis];
    return count;
}

size_t nodes_elements(Nodes nodes) {
    size_t count = 0;
    for (size_t i = 0; i < nodes.count; i++)
        count += node_elements(nodes.at[i]);
    return count;
}

static Node **name_slot(const Parser *parser, const char *spelling) {
    uint32_t hash;
    const Digest digest = blake2s(spelling, strlen(spelling));
    memcpy(&hash, &digest, sizeof hash);
    for (;; hash++) {
        Node **slot = &parser->by_spelling[hash % NAME_SLOTS];
        if (!*slot || strcmp((*slot)->spelling, spelling) == 0)
            return slot;
    }
}

static Status decode_name(Arena *arena, Node *node) {
    const size_t length = strlen(node->spelling);
    if (length > GRAPH_MAX_NAME_BYTES)
        return FAIL(STATUS_BAD_INPUT, "a name has over %d bytes", GRAPH_MAX_NAME_BYTES);
    unsigned char *name = arena_alloc(arena, length + 1, 1);
    node->name = (const char *)name;
    for (const unsigned char *at = (const unsigned char *)node->spelling; *at; name++) {
        if (at[0] == '%' && isxdigit(at[1]) && isxdigit(at[2])) {
            *name = (unsigned char)strtol((char[]){(char)at[1], (char)at[2], 0}, NULL, 16);
            at += 3;
        } else if (isalnum(*at) || strchr("_.-:", *at)) {
            *name = *at++;
        }
        if (iscntrl(*name))
            return FAIL(STATUS_BAD_INPUT, "a name holds a control or an unescaped character");
    }
    return STATUS_OK;
}

static bool is_port(const Node *node) {
    return node_is_input(node) || node->op == &output_operator;
}

// A port's name becomes that of a dataset.
static Status check_port(const Node *port, Nodes earlier) {
    if (earlier.count == GRAPH_MAX_PORTS)
        return FAIL(STATUS_BAD_INPUT, "a model has at most %d of these", GRAPH_MAX_PORTS);
    if (strchr(port->name, '/') || port->name[0] == ANONYMOUS[0] || strcmp(port->name, ".") == 0)
        return FAIL(STATUS_BAD_INPUT, "its name cannot be that of a dataset");
    for (size_t i = 0; i < earlier.count; i++)
        if (strcmp(earlier.at[i]->name, port->name) == 0)
            return FAIL(STATUS_BAD_INPUT, "its name is taken");
    return STATUS_OK;
}

static Status check_result(const Node *node) {
    int64_t elements = 1;
    for (int axis = 0; axis < node->rank; axis++) {
        if (node->dims[axis] > INT32_MAX || (elements *= node->dims[axis]) > NODE_MAX_ELEMENTS)
            return FAIL(STATUS_BAD_INPUT, "it has over 2^32 elements, or 2^31 on an axis");
    }
    if (abs(node->scale) > NODE_MAX_SCALE)
        return FAIL(STATUS_BAD_INPUT, "its scale, %d, is past %d", node->scale, NODE_MAX_SCALE);
    return STATUS_OK;
}

static Status load_constant(Parser *parser, Node *node) {
    parser->constant_elements += node_elements(node);
    if (parser->constant_elements > GRAPH_MAX_CONSTANTS)
        return FAIL(STATUS_BAD_INPUT, "the constants have over %d elements", GRAPH_MAX_CONSTANTS);
    TRY(parser->read_constant(parser->context, node, &node->values));
    node->least = node->greatest = node->values[0];
    for (size_t i = node_elements(node); i-- > 0;) {
        node->least = node->values[i] < node->least ? node->values[i] : node->least;
        node->greatest = node->values[i] > node->greatest ? node->values[i] : node->greatest;
    }
    if (node->least < -((int64_t)1 << 61) || node->greatest >= (int64_t)1 << 61)
        return FAIL(STATUS_BAD_INPUT, "a value does not fit 62 bits");
    return STATUS_OK;
}

static void append(Nodes *nodes, Node *node) {
    nodes->at[nodes->count++] = node;
}

static Status enter_node(Parser *parser, Node *node) {
    Graph *graph = parser->graph;
    if (is_port(node)) {
        Nodes *ports = node_is_input(node) ? &graph->inputs : &graph->outputs;
        TRY(check_port(node, *ports));
        append(ports, node);
    } else if (node->op == &weight_operator) {
        append(&graph->weights, node);
    } else if (node->op == &constant_operator) {
        TRY(load_constant(parser, node));
        append(&graph->constants, node);
    }
    if (node->op != &output_operator) {
        Node **slot = name_slot(parser, node->spelling);
        if (*slot)
            return FAIL(STATUS_BAD_INPUT, "its name is taken");
        *slot = node;
    }
    if (node->op == &tokens_operator)
        graph->tokens = node;
    if (graph->tokens && graph->inputs.count > 1)
        return FAIL(STATUS_BAD_INPUT, "a graph with tokens has no other input");
    graph->first_format = (unsigned)max_size(graph->first_format, node->op->first_format);
    if (node->attributes.trainable == TRAINS_APART)
        graph->first_format = (unsigned)max_size(graph->first_format, 2);
    if (node->attributes.gradient.count || (node->op == &lookup_operator && node->operands[2]))
        graph->first_format = (unsigned)max_size(graph->first_format, 2);
    append(&graph->nodes, node);
    return STATUS_OK;
}

// `words` are those after the node's name.
static Status parse_node(Parser *parser, Node *node, char *const *words, int count) {
    const Operator *op = node->op;
    int operands = 0;
    while (operands < count && !strchr(words[operands], '='))
        operands++;
    if (operands < op->operands || operands > op->operands + op->optional_operands)
        return FAIL(STATUS_BAD_INPUT, "%s cannot take %d operands", op->name, operands);
    for (int i = 0; i < operands; i++) {
        node->operands[i] = *name_slot(parser, words[i]);
        if (!node->operands[i])
            return FAIL(STATUS_BAD_INPUT, "no earlier line makes \"%.80s\"", words[i]);
    }
    node->operand_count = operands;
    TRY(attributes_parse(parser->arena, op->signature, words + operands, count - operands,
                         &node->attributes));
    TRY(op->infer(node));
    TRY(check_result(node));
    return enter_node(parser, node);
}

static Status parse_line(Parser *parser, char *line) {
    char *words[LINE_MAX_WORDS];
    const int count = split_words(line, words);
    if (count == 0)
        return STATUS_OK;
    if (count < 2 || count > LINE_MAX_WORDS)
        return FAIL(STATUS_BAD_INPUT, "expected OPERATOR NAME OPERAND... KEY=VALUE...");
    if (parser->graph->nodes.count == GRAPH_MAX_NODES)
        return FAIL(STATUS_BAD_INPUT, "a graph has at most %d nodes", GRAPH_MAX_NODES);
    Node *node = ARENA_ALLOC(parser->arena, Node, 1);
    for (size_t i = 0; i < COUNT_OF(OPERATORS); i++)
        if (strcmp(OPERATORS[i]->name, words[0]) == 0)
            node->op = OPERATORS[i];
    if (!node->op)
        return FAIL(STATUS_BAD_INPUT, "unknown operator \"%.40s\"", words[0]);
    node->index = parser->graph->nodes.count;
    node->spelling = words[1];
    node->tokens = parser->graph->tokens;
    TRY(decode_name(parser->arena, node));
    const Status status = parse_node(parser, node, words + 2, count - 2);
    if (status != STATUS_OK)
        return FAIL(status, "%s \"%s\": %s", node->op->name, node->name, status_message());
    return STATUS_OK;
}

static Status parse_lines(Parser *parser, char *text) {
    for (size_t number = 1; text; number++) {
        const Status status = parse_line(parser, strsep(&text, "\n"));
        if (status != STATUS_OK)
            return FAIL(status, "line %zu of the graph: %s", number, status_message());
    }
    if (parser->graph->inputs.count == 0 || parser->graph->outputs.count == 0)
        return FAIL(STATUS_BAD_INPUT, "the graph needs an input and an output");
    return STATUS_OK;
}

static void find_base(Arena *arena, Graph *graph) {
    Graph *parts = ARENA_ALLOC(arena, Graph, 2); // by whether they train
    for (int i = 0; i < 2; i++) {
        parts[i] = *graph;
        parts[i].weights = (Nodes){ARENA_ALLOC(arena, Node *, graph->weights.count), 0};
    }
    bool trains_apart = false;
    for (size_t i = 0; i < graph->weights.count; i++) {
        Node *weight = graph->weights.at[i];
        trains_apart |= weight->attributes.trainable == TRAINS_APART;
        append(&parts[weight->attributes.trainable != 0].weights, weight);
    }
    if (trains_apart && parts[0].weights.count) {
        graph->base = &parts[0];
        graph->trained = &parts[1];
    }
}

Status graph_parse(Arena *arena, const char *text, size_t bytes, ConstantReader read, void *context,
                   Graph *graph) {
    if (bytes > GRAPH_MAX_TEXT_BYTES)
        return FAIL(STATUS_BAD_INPUT, "the graph has over %d bytes", GRAPH_MAX_TEXT_BYTES);
    char *copy = arena_alloc(arena, bytes + 1, 1);
    size_t lines = 1;
    for (size_t i = 0; i < bytes; i++) {
        copy[i] = text[i];
        lines += text[i] == '\n';
        if ((text[i] < ' ' || text[i] > '~') && (!text[i] || !strchr("\n\r\t", text[i])))
            return FAIL(STATUS_BAD_INPUT, "line %zu of the graph is not ASCII text", lines);
    }
    *graph = (Graph){.first_format = 1};
    Nodes *lists[] = {&graph->nodes, &graph->inputs, &graph->outputs, &graph->weights,
                      &graph->constants};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        *lists[i] = (Nodes){ARENA_ALLOC(arena, Node *, min_size(lines, GRAPH_MAX_NODES)), 0};
    Arena *own = arena_child(arena);
    Parser parser = {arena, graph, read, context, ARENA_ALLOC(own, Node *, NAME_SLOTS), 0};
    const Status status = parse_lines(&parser, copy);
    arena_free(own);
    if (status == STATUS_OK)
        find_base(arena, graph);
    return status;
}

const char *node_public_spelling(Arena *arena, const Node *node) {
    return is_port(node) ? node->spelling : arena_printf(arena, ANONYMOUS "%zu", node->index);
}

static void append_word(Bytes *text, const char *word) {
    bytes_append(text, " ", 1);
    bytes_append(text, word, strlen(word));
}

const char *graph_text(Arena *arena, const Graph *graph) {
    Bytes *text = arena_bytes(arena);
    Arena *names = arena_child(arena);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.at[i];
        bytes_append(text, node->op->name, strlen(node->op->name));
        append_word(text, node_public_spelling(names, node));
        for (int j = 0; j < node->operand_count; j++)
            append_word(text, node_public_spelling(names, node->operands[j]));
        attributes_print(text, node->op->signature, &node->attributes);
        bytes_append(text, "\n", 1);
    }
    bytes_append(text, "", 1);
    arena_free(names);
    return (const char *)text->items;
}

// An empty one adds nothing, so that a model without one has the id that it always had.
static void hash_lexicon(Blake2s *hash, const Lexicon *lexicon) {
    const uint64_t sizes[] = {lexicon->stop_count, lexicon->tokenizer_bytes,
                              lexicon->chat_template_bytes};
    if (!sizes[0] && !sizes[1] && !sizes[2])
        return;
    blake2s_update(hash, sizes, sizeof sizes);
    blake2s_update(hash, lexicon->stop_tokens, lexicon->stop_count * sizeof(int64_t));
    blake2s_update(hash, lexicon->tokenizer, lexicon->tokenizer_bytes);
    blake2s_update(hash, lexicon->chat_template, lexicon->chat_template_bytes);
}

Digest graph_digest(Arena *arena, const Graph *graph) {
    const char *text = graph_text(arena, graph);
    Blake2s hash = blake2s_begin();
    blake2s_update(&hash, text, strlen(text) + 1);
    for (size_t i = 0; i < graph->constants.count; i++) {
        const Node *constant = graph->constants.at[i];
        blake2s_update(&hash, constant->values, node_elements(constant) * sizeof(int64_t));
    }
    hash_lexicon(&hash, &graph->lexicon);
    return blake2s_end(&hash);
}
