#include "base/guard.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/signals.h"

static _Thread_local jmp_buf *innermost;

Status guarded(Status (*work)(void *), void *context) {
    jmp_buf *const outer = innermost, own;
    Status status;
    innermost = &own;
    if (setjmp(own) == 0)
        status = work(context);
    else
        status = STATUS_FAILED;
    innermost = outer;
    return status;
}

void fatal(const char *format, ...) {
    char message[STATUS_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    status_describe("%s", message);
    if (innermost)
        longjmp(*innermost, 1);
    fprintf(stderr, "tessera: %s\n", message);
    temporary_remove_all();
    _Exit(STATUS_FAILED);
}
