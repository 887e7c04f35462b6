// Numbers that look random, for benchmarks and tests. They are not for secrets.
#pragma once

#include <stdint.h>

// Output `index` of SplitMix64, seeded with zero.
static inline uint64_t splitmix64(uint64_t index) {
    uint64_t z = (index + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}
