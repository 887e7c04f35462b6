// The KEY=VALUE words of a graph's line. A `signature` lists an operator's keys with spaces
// between, each with its default if it has one, as in "scale bits integer=0".
#pragma once

#include "verifier/graph/graph.h"

enum { LINE_MAX_WORDS = 16 };

// Splits `line` in place. Returns the count of words, or LINE_MAX_WORDS + 1 if there are more.
int split_words(char *line, char *words[LINE_MAX_WORDS]);

Status attributes_parse(Arena *arena, const char *signature, char *const *words, int count,
                        Attributes *attributes);
// Appends " KEY=VALUE" for every key, in the signature's order.
void attributes_print(Bytes *text, const char *signature, const Attributes *attributes);
