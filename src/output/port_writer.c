#include "output/port_writer.h"

#include "files/proved_requests.h"
#include "files/samples.h"

static Element port_element(const Node *port) {
    return port->attributes.integer ? ELEMENT_I64 : ELEMENT_F64;
}

OutputArray write_declare_port(Output *output, const char *group, const Node *port,
                               size_t samples) {
    Arena arena = {0};
    size_t dims[ARRAY_MAX_RANK];
    const unsigned rank = port_dims(port, samples, dims);
    const OutputArray array = output_declare(
        output, arena_printf(&arena, "%s/%s", group, port->name), port_element(port), rank, dims);
    arena_free(&arena);
    return array;
}

Status write_port_rows(const OutputArray *array, const Node *port, size_t first, size_t rows,
                       int64_t *values) {
    const size_t length = node_elements(port);
    port_dequantise(port, values, rows * length);
    return output_write(array, first * length, rows * length, values);
}

static void write_ports(Output *output, const char *group, const Ports *ports, size_t samples) {
    for (size_t i = 0; i < ports->nodes.count; i++) {
        const Node *port = ports->nodes.at[i];
        const size_t count = output_is_written_here(output) ? samples * node_elements(port) : 0;
        Arena arena = {0};
        size_t dims[ARRAY_MAX_RANK];
        const unsigned rank = port_dims(port, samples, dims);
        int64_t *values = arena_copy(&arena, ports->values[i], count * sizeof *values);
        port_dequantise(port, values, count);
        output_put(output, arena_printf(&arena, "%s/%s", group, port->name), port_element(port),
                   rank, dims, values);
        arena_free(&arena);
    }
}

static void write_requests(Output *output, const Claim *claim) {
    Arena arena = {0};
    Bytes *lines = arena_bytes(&arena);
    proved_requests_put(lines, claim->requests);
    output_put_vector(output, PROVED_REQUESTS, ELEMENT_U8, lines->count, lines->items);
    output_integer(output, PROVED_REQUESTS, "within_millionths", (int64_t)claim->within);
    if (requests_count_private(claim->requests))
        output_put_vector(output, "/nonce", ELEMENT_U8, sizeof claim->nonce, &claim->nonce);
    arena_free(&arena);
}

void write_public_ports(Output *output, const Claim *claim) {
    if (claim->requests.count)
        write_requests(output, claim);
    if (!claim->bindings[ROLE_DATA].present)
        write_ports(output, "/inputs", &claim->inputs, claim->samples);
    write_ports(output, "/outputs", &claim->outputs, claim->samples);
}
