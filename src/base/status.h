// How a call ended. The numbers are the program's exit statuses.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    STATUS_OK = 0,
    STATUS_REJECTED = 1,    // a proof does not verify
    STATUS_BAD_INPUT = 2,   // wrong usage, or an unreadable or unusable file
    STATUS_FAILED = 3,      // device, ranks, memory or disk
    STATUS_CHECKPOINT = 75, // stopped on request, ready to resume
} Status;

enum { STATUS_MESSAGE_BYTES = 2048 };

// This thread's last message. The arguments of `status_describe` may point into it.
const char *status_message(void);
void status_describe(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Records the message and evaluates to `status`.
#define FAIL(status, ...) (status_describe(__VA_ARGS__), (Status)(status))

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const Status tried_ = (call);                                                              \
        if (tried_ != STATUS_OK)                                                                   \
            return tried_;                                                                         \
    } while (0)

#define REQUIRE(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return FAIL(STATUS_BAD_INPUT, __VA_ARGS__);                                            \
    } while (0)

#define ACCEPT_IF(condition, ...)                                                                  \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return FAIL(STATUS_REJECTED, __VA_ARGS__);                                             \
    } while (0)

// Once a file is known to be a proof, whatever is wrong inside it rejects it.
static inline Status as_rejection(Status status) {
    return status == STATUS_BAD_INPUT ? STATUS_REJECTED : status;
}

#ifdef __cplusplus
}
#endif
