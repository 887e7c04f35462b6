// For the Python package alone, which is always of the library's own version. Nothing here is part
// of the public API.
#pragma once

#include "base/memory.h"
#include "tessera.h"

#pragma GCC visibility push(default)

// Answers the questions of files/request_text.h. The reply lasts until the next question; NULL
// means that the service failed.
typedef const char *(*BindingText)(const char *question, size_t question_bytes,
                                   size_t *reply_bytes);
void tessera_binding_serve_text(BindingText service);
// As `tessera_claim`, with the JSON of `verify --show`.
TesseraStatus tessera_binding_shown_claim(const TesseraCheck *check, TesseraClaim **claim);

#pragma GCC visibility pop
