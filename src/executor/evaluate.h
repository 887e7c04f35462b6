// Computing this rank's share of one tensor from its shares of the inputs. Where the operation
// crosses ranks, one input is gathered for its duration.
#pragma once

#include "executor/shares.h"
#include "verifier/circuit/parts.h"

// Any tensor but a sum, a digit, counts, or one that comes from the host. `inputs` match the
// tensor's. A prover that cheats has no `misfit_record`.
void evaluate_tensor(Cluster *cluster, const Circuit *circuit, Tensor tensor, const Values *inputs,
                     Values out, uint64_t *misfit_record);
void evaluate_contraction(Cluster *cluster, const Circuit *circuit, const TensorInfo *info,
                          const Values inputs[2], Values out);
