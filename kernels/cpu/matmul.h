#pragma once

#include "kernels/tensor.h"

void cpu_matmul(Device *device, const MatmulJob *job);
