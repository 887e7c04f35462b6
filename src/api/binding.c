#include "api/binding.h"

#include "files/request_text.h"

static BindingText installed;

static Status ask_binding(Arena *arena, const Bytes *question, Bytes *reply) {
    (void)arena;
    size_t bytes = 0;
    const char *answered = installed((const char *)question->items, question->count, &bytes);
    if (!answered)
        return FAIL(STATUS_FAILED, "the Python package could not handle the text");
    bytes_append(reply, answered, bytes);
    return STATUS_OK;
}

void tessera_binding_serve_text(BindingText service) {
    installed = service;
    text_use_service(ask_binding);
}
