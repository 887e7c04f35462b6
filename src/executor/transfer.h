// Moving tensors between dense arrays on the host and shares on the device. Collective.
#pragma once

#include "executor/shares.h"
#include "verifier/circuit/parts.h"

// A public or private tensor. Each rank reads its part of a large one, a bounded piece at a time,
// and deals that out. The status is this rank's loader's; after a failure it reads no more.
void transfer_upload(Cluster *cluster, const TensorInfo *info, Values share, Status *status);
// Every rank gets the whole.
void transfer_download(Cluster *cluster, Values share, const Shape *shape, int64_t *values);
