#pragma once

#include "kernels/decode.h"

void cuda_decode_multiply(Device *device, const Pass *pass, const ProductJob *job);
