// Loading several integers of a type that is known only at run time.
#pragma once

#include "kernels/arith/shard.h"

// Calls `use` with a pointer of the integers' type. The type is then tested once, and not between
// the loads, so that they overlap.
template <typename Use> static __device__ __forceinline__ void with_type(Values values, Use use) {
    if (values.type == VALUES_INT32)
        use((const int32_t *)values.data);
    else if (values.type == VALUES_INT16)
        use((const int16_t *)values.data);
    else
        use((const int64_t *)values.data);
}

// Elements first, first + step, ..., or the last of `length` for those past it.
template <typename Integer, unsigned COUNT, typename Index>
static __device__ __forceinline__ void load_strided(Integer (&to)[COUNT], Values from, Index first,
                                                    unsigned step, Index length) {
    with_type(from, [&](auto *data) {
#pragma unroll
        for (unsigned k = 0; k < COUNT; k++)
            to[k] = (Integer)__ldg(data + min(first + k * step, length - 1));
    });
}
