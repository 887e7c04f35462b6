#pragma once

#include "kernels/tensor.h"

void cuda_matmul(Device *device, const MatmulJob *job);
