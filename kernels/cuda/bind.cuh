// Binding an axis of a tensor, in bind.cu.
#pragma once

#include "kernels/proof.h"

void cuda_bind(Device *device, const BindJob *job);
void cuda_bind_many(Device *device, const BindJob *jobs, size_t count);
