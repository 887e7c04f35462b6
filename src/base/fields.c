#include "base/fields.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fields_put_text(Bytes *bytes, const char *text) {
    bytes_append(bytes, text, strlen(text) + 1);
}

void fields_put_number(Bytes *bytes, int64_t number) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    fields_put_text(bytes, text);
}

Fields fields_of(const Bytes *bytes) {
    return (Fields){.next = (const char *)bytes->items, .bytes_left = bytes->count};
}

const char *fields_text(Fields *fields) {
    const char *text = fields->next;
    const size_t length = fields->bytes_left ? strnlen(text, fields->bytes_left) : 0;
    if (length == fields->bytes_left) {
        fields->overrun = true;
        return "";
    }
    fields->next += length + 1;
    fields->bytes_left -= length + 1;
    return text;
}

int64_t fields_number(Fields *fields) {
    return strtoll(fields_text(fields), NULL, 10);
}
