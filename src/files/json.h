// Strict JSON (RFC 8259, in UTF-8), read one value at a time from a text that ends with a NUL.
// A function that fails leaves the reader where it stopped.
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "base/status.h"

typedef struct {
    const char *at;
} Json;

// Skips white space, and gives the next character.
char json_peek(Json *json);
// Moves past the character, if it is the next.
bool json_take(Json *json, char character);
// Checks any value, and moves past it.
Status json_skip(Json *json);
// Decodes a string, which must hold no U+0000.
Status json_string(Arena *arena, Json *json, const char **text);
// Whether the next value is a whole number that fits, written without a fraction or an exponent.
bool json_integer(Json *json, int64_t *value);
// A list of at most `most` of those.
Status json_integers(Arena *arena, Json *json, size_t most, const int64_t **values, size_t *count);
// Whether it is a string of exactly twice so many hexadecimal digits.
bool json_hex(Json *json, void *data, size_t bytes);
// Whether it is a number from 0 to under 10^12. Rounds it to millionths, a half upwards, but never
// to 0 unless it is 0.
bool json_millionths(Json *json, int64_t *value);

void json_put(Bytes *out, const char *format, ...) __attribute__((format(printf, 2, 3)));
void json_put_string(Bytes *out, const char *text);
// With no trailing zeros.
void json_put_millionths(Bytes *out, uint64_t value);
void json_put_integers(Bytes *out, const int64_t *values, size_t count);
// As a string.
void json_put_hex(Bytes *out, const void *data, size_t bytes);
