// A claim's public inputs and outputs as datasets. Collective, as output/output.h is.
#pragma once

#include "output/output.h"
#include "verifier/claim.h"

// `/inputs/NAME`, unless they are private, and `/outputs/NAME`.
void write_public_ports(Output *output, const Claim *claim);

// A port's dataset in `group`, and `rows` samples for it from `first` on. The values are used up.
OutputArray write_declare_port(Output *output, const char *group, const Node *port, size_t samples);
Status write_port_rows(const OutputArray *array, const Node *port, size_t first, size_t rows,
                       int64_t *values);
