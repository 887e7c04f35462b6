#include "ckks/seal/stream.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include "kernels/arith/scalar.h"

SealHeader seal_header(unsigned minor, SealCompression compression, size_t body_bytes) {
    return (SealHeader){SEAL_MAGIC,
                        sizeof(SealHeader),
                        SEAL_MAJOR,
                        (uint8_t)minor,
                        (uint8_t)compression,
                        0,
                        sizeof(SealHeader) + body_bytes};
}

Status seal_blame(const SealReader *reader, Status status) {
    if (status != STATUS_BAD_INPUT)
        return status;
    return FAIL(status, "%s, SEAL object %zu: %s", reader->path, reader->next, status_message());
}

static Status read_header(SealReader *reader, SealHeader *header) {
    reader->next++;
    if (fread(header, sizeof *header, 1, reader->file) != 1)
        return FAIL(STATUS_BAD_INPUT, "the file is cut short, inside a header");
    if (header->magic != SEAL_MAGIC || header->header_bytes != sizeof *header)
        return FAIL(STATUS_BAD_INPUT, "no SEAL header: the file is damaged, or is not SEAL's");
    if (header->major != SEAL_MAJOR)
        return FAIL(STATUS_BAD_INPUT, "it is from SEAL %u.%u; save it again with SEAL %d",
                    header->major, header->minor, SEAL_MAJOR);
    if (header->compression > SEAL_ZSTD || header->bytes < sizeof *header)
        return FAIL(STATUS_BAD_INPUT, "its header is damaged (compression %u, %" PRIu64 " bytes)",
                    header->compression, header->bytes);
    return STATUS_OK;
}

static Status cannot_read(const SealReader *reader) {
    return FAIL(STATUS_BAD_INPUT, "cannot read %s: %s", reader->path, strerror(errno));
}

Status seal_seek(SealReader *reader, size_t object) {
    struct stat facts;
    if (fstat(fileno(reader->file), &facts) != 0)
        return cannot_read(reader);
    if (!S_ISREG(facts.st_mode) || facts.st_size == 0)
        return FAIL(STATUS_BAD_INPUT, "%s is %s; name a file of SEAL objects", reader->path,
                    S_ISREG(facts.st_mode) ? "empty" : "not a file");
    reader->next = 0;
    for (off_t offset = 0; fseeko(reader->file, offset, SEEK_SET) == 0;) {
        if (reader->next == object || offset == facts.st_size)
            return STATUS_OK;
        SealHeader header;
        TRY(seal_blame(reader, read_header(reader, &header)));
        if (header.bytes > (uint64_t)(facts.st_size - offset))
            return seal_blame(reader, FAIL(STATUS_BAD_INPUT,
                                           "the file is cut short or damaged: the object claims "
                                           "%" PRIu64 " bytes, and %jd are left",
                                           header.bytes, (intmax_t)(facts.st_size - offset)));
        offset += (off_t)header.bytes;
    }
    return cannot_read(reader);
}

static void release(Bytes *bytes) {
    if (bytes->items)
        explicit_bzero(bytes->items, bytes->count); // it may be a secret key
    free(bytes->items);
}

static void close_reader(void *object) {
    SealReader *reader = object;
    fclose(reader->file);
    release(&reader->stored);
    release(&reader->body);
}

Status seal_open(Arena *arena, const char *path, SealReader **out) {
    SealReader *reader = *out = ARENA_ALLOC(arena, SealReader, 1);
    *reader = (SealReader){.path = path, .file = fopen(path, "rb")};
    if (!reader->file)
        return cannot_read(reader);
    arena_defer(arena, close_reader, reader);
    TRY(seal_seek(reader, SIZE_MAX));
    reader->count = reader->next;
    return seal_seek(reader, 0);
}

static void resize(Bytes *bytes, size_t count) {
    bytes->items = list_reserve(bytes->items, &bytes->capacity, count, 1);
    bytes->count = count;
}

// These two fill `to` or less, and say whether the stream was sound as far as they read it.
static bool inflate_zlib(Bytes *to, const Bytes *from) {
    uLongf written = to->count;
    uLong read = from->count;
    const int result = uncompress2(to->items, &written, from->items, &read);
    const bool full = written == to->count;
    to->count = written;
    return full || (result == Z_OK && read == from->count);
}

static bool inflate_zstd(Bytes *to, const Bytes *from) {
    ZSTD_DCtx *stream = ZSTD_createDCtx();
    ZSTD_outBuffer out = {to->items, to->count, 0};
    ZSTD_inBuffer in = {from->items, from->count, 0};
    const size_t result = stream ? ZSTD_decompressStream(stream, &out, &in) : 1;
    ZSTD_freeDCtx(stream);
    to->count = out.pos;
    return out.pos == out.size || (result == 0 && in.pos == in.size);
}

Status seal_next(SealReader *reader, size_t max_bytes, bool *whole) {
    SealHeader header;
    TRY(seal_blame(reader, read_header(reader, &header)));
    const bool compressed = header.compression != SEAL_UNCOMPRESSED;
    // Neither compressor doubles what it cannot shrink, so this much yields over `max_bytes`.
    const size_t stored_bytes = header.bytes - sizeof header, enough = 2 * max_bytes + (1 << 18);
    Bytes *stored = compressed ? &reader->stored : &reader->body;
    resize(stored, min_size(stored_bytes, enough));
    if (fread(stored->items, 1, stored->count, reader->file) != stored->count ||
        fseeko(reader->file, (off_t)(stored_bytes - stored->count), SEEK_CUR) != 0)
        return cannot_read(reader);
    if (compressed) {
        resize(&reader->body, max_bytes + 1);
        if (!(header.compression == SEAL_ZLIB ? inflate_zlib : inflate_zstd)(&reader->body, stored))
            return seal_blame(reader, FAIL(STATUS_BAD_INPUT, "its %s stream is damaged",
                                           header.compression == SEAL_ZLIB ? "zlib" : "zstd"));
    }
    *whole = reader->body.count <= max_bytes;
    return STATUS_OK;
}

static Status write_stored(SealWriter *writer, SealCompression compression, const void *body,
                           size_t bytes) {
    const SealHeader header = seal_header(writer->minor, compression, bytes);
    writer->count++;
    if (fwrite(&header, sizeof header, 1, writer->file) != 1 ||
        fwrite(body, 1, bytes, writer->file) != bytes || fflush(writer->file) != 0)
        return FAIL(STATUS_FAILED, "cannot write %s: %s", writer->path, strerror(errno));
    return STATUS_OK;
}

Status seal_write(SealWriter *writer, const Bytes *body) {
    if (!writer->zstd)
        return write_stored(writer, SEAL_UNCOMPRESSED, body->items, body->count);
    Bytes packed = {0};
    resize(&packed, ZSTD_compressBound(body->count));
    const size_t bytes =
        ZSTD_compress(packed.items, packed.count, body->items, body->count, ZSTD_CLEVEL_DEFAULT);
    const Status status = ZSTD_isError(bytes)
                              ? FAIL(STATUS_FAILED, "zstd: %s", ZSTD_getErrorName(bytes))
                              : write_stored(writer, SEAL_ZSTD, packed.items, bytes);
    release(&packed);
    return status;
}
