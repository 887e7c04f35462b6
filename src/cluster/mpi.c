// The MPI transport. Every wait polls, so that it has a deadline and leaves the core to others.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for sched_getaffinity
#include <errno.h>
#include <math.h>
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/signals.h"
#include "cluster/transport.h"
#include "kernels/arith/scalar.h"

static const double DEFAULT_DEADLINE_S = 1800;
// How long a failed rank waits for the others, and then for word of a lower rank that failed.
static const double GRACE_S = 3, ELECTION_S = 1;
// Sleeping costs a wake-up's latency, which only a wait this long makes negligible.
static const double SPIN_S = 0.002;
enum { PARCEL_TAG, NOTICE_TAG };
enum { MAX_SLEEP_US = 1000, EAGER_BYTES = 4096, MAX_MESSAGE_BYTES = 1 << 30 };

// Ranks conclude on a communicator of their own, where no pending collective can match theirs.
static MPI_Comm world, conclusion;

static Status describe_error(int error) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    if (error == MPI_SUCCESS)
        return STATUS_OK;
    MPI_Error_string(error, text, &length);
    return FAIL(STATUS_FAILED, "%s", text);
}

// Sleeps for a small part of the time waited so far.
static void doze(double waited) {
    usleep((useconds_t)fmin(MAX_SLEEP_US, 1e6 * waited / 32));
}

static bool completes_within(MPI_Request *request, double seconds) {
    const double start = clock_seconds();
    int done = 0;
    while (MPI_Test(request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done &&
           clock_seconds() - start < seconds)
        doze(clock_seconds() - start);
    return done;
}

// The lowest of the ranks that failed speaks for the job.
static _Noreturn void mpi_abort(Cluster *cluster, Status status) {
    cluster = cluster->transport->whole;
    MPI_Request request;
    for (int rank = cluster->rank + 1; rank < cluster->size; rank++) {
        MPI_Isend(NULL, 0, MPI_BYTE, rank, 0, conclusion, &request);
        MPI_Request_free(&request);
    }
    MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, conclusion, &request);
    temporary_remove_all();
    if (completes_within(&request, ELECTION_S))
        sleep(10); // the speaker's abort ends this rank first
    cluster_sign_message(cluster);
    log_failure();
    MPI_Abort(MPI_COMM_WORLD, (int)status);
    _Exit((int)status);
}

Status mpi_conclude(Cluster *cluster, Status status) {
    MPI_Request request;
    MPI_Ibarrier(conclusion, &request);
    while (!completes_within(&request, GRACE_S))
        if (status != STATUS_OK)
            mpi_abort(cluster, status);
    return cluster_agree(cluster, status);
}

static void check(Cluster *cluster, int error) {
    if (describe_error(error) != STATUS_OK)
        mpi_abort(cluster, FAIL(STATUS_FAILED, "MPI: %s", status_message()));
}

static void transport_idle(Cluster *cluster, double start, bool may_sleep) {
    const double waited = clock_seconds() - start;
    if (waited > cluster->transport->deadline_s)
        mpi_abort(cluster, FAIL(STATUS_FAILED,
                                "an exchange did not end in %g s: another rank or a link is stuck; "
                                "if the job is only slow, raise TESSERA_DEADLINE",
                                cluster->transport->deadline_s));
    if (may_sleep && waited > SPIN_S)
        doze(waited);
    else
        sched_yield();
}

static void await(Cluster *cluster, MPI_Request *request, bool may_sleep) {
    const double start = clock_seconds();
    for (int done = 0;; transport_idle(cluster, start, may_sleep)) {
        check(cluster, MPI_Test(request, &done, MPI_STATUS_IGNORE));
        if (done)
            return;
    }
}

static MPI_Comm communicator_of(const Cluster *cluster) {
    return *(MPI_Comm *)cluster->transport->communicator;
}

// The same stretch of every block: MPI counts in `int`, so long blocks go in several.
static void exchange_stretch(Cluster *cluster, const Exchange *exchange, size_t start, int bytes) {
    char *to = (char *)exchange->to + start;
    const char *from = (const char *)exchange->from + start;
    MPI_Datatype stretch, strided;
    MPI_Request request;
    MPI_Type_contiguous(bytes, MPI_BYTE, &stretch);
    MPI_Type_create_resized(stretch, 0, (MPI_Aint)exchange->bytes, &strided);
    MPI_Type_commit(&strided);
    int error;
    if (exchange->pattern == EXCHANGE_ALL_GATHER)
        error =
            MPI_Iallgather(from, 1, strided, to, 1, strided, communicator_of(cluster), &request);
    else if (exchange->pattern == EXCHANGE_ALL_TO_ALL)
        error = MPI_Ialltoall(from, 1, strided, to, 1, strided, communicator_of(cluster), &request);
    else
        error = MPI_Ibcast(to, bytes, MPI_BYTE, 0, communicator_of(cluster), &request);
    check(cluster, error);
    // A long message moves only while both ends poll.
    await(cluster, &request, bytes <= EAGER_BYTES);
    MPI_Type_free(&strided);
    MPI_Type_free(&stretch);
}

static void mpi_trade(Cluster *cluster, const Exchange *exchange) {
    const size_t most = cluster->transport->max_message_bytes;
    LIST(MPI_Request) requests = {0};
    for (size_t i = 0; i < exchange->parcel_count; i++) {
        const Parcel *parcel = &exchange->parcels[i];
        for (size_t start = 0; start < parcel->bytes; start += most) {
            char *memory = (char *)parcel->memory + start;
            const int bytes = (int)min_size(most, parcel->bytes - start);
            MPI_Request request;
            check(cluster, parcel->is_sent
                               ? MPI_Isend(memory, bytes, MPI_BYTE, parcel->peer, PARCEL_TAG,
                                           communicator_of(cluster), &request)
                               : MPI_Irecv(memory, bytes, MPI_BYTE, parcel->peer, PARCEL_TAG,
                                           communicator_of(cluster), &request));
            LIST_PUSH(requests, request);
        }
    }
    for (size_t i = 0; i < requests.count; i++)
        await(cluster, &requests.items[i], false);
    free(requests.items);
}

// So short a message is sent at once, whatever its receiver is doing.
static void mpi_notify(Cluster *cluster, Notice notice) {
    MPI_Request request;
    check(cluster, MPI_Isend(notice.words, sizeof notice.words, MPI_BYTE, notice.peer, NOTICE_TAG,
                             communicator_of(cluster), &request));
    await(cluster, &request, true);
}

static bool mpi_take_notice(Cluster *cluster, Notice *notice) {
    int has_come;
    MPI_Message message;
    MPI_Status status;
    check(cluster, MPI_Improbe(MPI_ANY_SOURCE, NOTICE_TAG, communicator_of(cluster), &has_come,
                               &message, &status));
    if (!has_come)
        return false;
    notice->peer = status.MPI_SOURCE;
    check(cluster, MPI_Mrecv(notice->words, sizeof notice->words, MPI_BYTE, &message, &status));
    return true;
}

static void mpi_meet(Cluster *cluster, Errand errand) {
    MPI_Request request;
    check(cluster, MPI_Ibarrier(communicator_of(cluster), &request));
    const double start = clock_seconds();
    for (int done = 0;; transport_idle(cluster, start, true)) {
        check(cluster, MPI_Test(&request, &done, MPI_STATUS_IGNORE));
        if (done)
            return;
        if (errand.run)
            errand.run(errand.context);
    }
}

static void mpi_exchange(Cluster *cluster, const Exchange *exchange) {
    if (exchange->pattern == EXCHANGE_TRADE)
        mpi_trade(cluster, exchange);
    if (exchange->bytes > EAGER_BYTES) // early ranks sleep here, instead of polling below
        mpi_meet(cluster, (Errand){0});
    const size_t most = cluster->transport->max_message_bytes;
    for (size_t start = 0; start < exchange->bytes; start += most)
        exchange_stretch(cluster, exchange, start, (int)min_size(most, exchange->bytes - start));
}

static Status mpi_file_open(const char *path, void **file) {
    MPI_File handle;
    TRY(describe_error(MPI_File_open(world, path, MPI_MODE_WRONLY, MPI_INFO_NULL, &handle)));
    *file = handle;
    return STATUS_OK;
}

static Status mpi_file_write(void *file, uint64_t offset, const void *data, size_t bytes) {
    for (size_t start = 0; start < bytes; start += MAX_MESSAGE_BYTES) {
        const int count = (int)min_size(MAX_MESSAGE_BYTES, bytes - start);
        int written = 0;
        MPI_Status result;
        errno = 0;
        const int error = MPI_File_write_at(file, (MPI_Offset)offset + (MPI_Offset)start,
                                            (const char *)data + start, count, MPI_BYTE, &result);
        const int cause = errno;
        // On a full disk Open MPI 5 reports an unknown error, and 4.1 success with a short count.
        if (error != MPI_SUCCESS && cause != ENOSPC && cause != EDQUOT && cause != EFBIG)
            return describe_error(error);
        if (error == MPI_SUCCESS)
            MPI_Get_count(&result, MPI_BYTE, &written);
        if (written != count)
            return FAIL(STATUS_FAILED, "%s", strerror(cause ? cause : ENOSPC));
    }
    return STATUS_OK;
}

static Status mpi_file_close(void *file, bool keep) {
    MPI_File handle = file;
    const int synced = keep ? MPI_File_sync(handle) : MPI_SUCCESS;
    const int closed = MPI_File_close(&handle);
    return keep ? describe_error(synced != MPI_SUCCESS ? synced : closed) : STATUS_OK;
}

// The cores that this rank may run on, divided among the ranks that may run on any of them.
static int share_of_cores(MPI_Comm host, int local_size) {
    cpu_set_t mine, common, *all = HOST_ALLOC(cpu_set_t, (size_t)local_size);
    CPU_ZERO(&mine);
    sched_getaffinity(0, sizeof mine, &mine);
    MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all, sizeof mine, MPI_BYTE, host);
    int rivals = 0;
    for (int rank = 0; rank < local_size; rank++) {
        CPU_AND(&common, &mine, &all[rank]);
        rivals += CPU_COUNT(&common) > 0;
    }
    free(all);
    return rivals && CPU_COUNT(&mine) > rivals ? CPU_COUNT(&mine) / rivals : 1;
}

static void survey_host(Transport *transport) {
    MPI_Comm host;
    MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &transport->local_rank);
    MPI_Comm_size(host, &transport->local_size);
    transport->cores = share_of_cores(host, transport->local_size);
    MPI_Comm_free(&host);
}

Status mpi_start(Cluster *cluster, int expected_size) {
    static Transport transport = {.host_exchange = mpi_exchange,
                                  .notify = mpi_notify,
                                  .take_notice = mpi_take_notice,
                                  .meet = mpi_meet,
                                  .idle = transport_idle,
                                  .abort = mpi_abort,
                                  .file_open = mpi_file_open,
                                  .file_write = mpi_file_write,
                                  .file_close = mpi_file_close,
                                  .max_message_bytes = MAX_MESSAGE_BYTES};
    const char *deadline = getenv("TESSERA_DEADLINE");
    transport.deadline_s = deadline ? strtod(deadline, NULL) : DEFAULT_DEADLINE_S;
    if (!(transport.deadline_s > 0))
        return FAIL(STATUS_BAD_INPUT, "TESSERA_DEADLINE must be a positive number of seconds");

#ifdef OPEN_MPI // only some builds of version 4 speak PMI-2, and the others abort below
    if (!getenv("PMIX_RANK"))
        log_warning("the launcher offers no PMIx; if MPI cannot start, use srun --mpi=pmix");
#endif
    // Until the handler is changed below, MPI itself ends the job on any error.
    int provided, size;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size != expected_size) {
        MPI_Finalize();
        return FAIL(STATUS_BAD_INPUT,
                    "%d tasks were started, but MPI sees %d; use srun --mpi=pmix, or the mpirun of "
                    "the MPI that this program was built with",
                    expected_size, size);
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &world);
    MPI_Comm_dup(MPI_COMM_WORLD, &conclusion);
    survey_host(&transport);
    *cluster = cluster_dry(NULL, size);
    cluster->transport = &transport;
    transport.whole = cluster;
    transport.communicator = (void *)&world;
    MPI_Comm_rank(world, &cluster->rank);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    return STATUS_OK;
}

void mpi_connect_part(Cluster *whole, int colour, Cluster *part) {
    part->transport = HOST_ALLOC(Transport, 1);
    *part->transport = *whole->transport;
    part->transport->parts = NULL;
    part->transport->nccl = NULL;
    part->transport->communicator = host_alloc(1, sizeof(MPI_Comm));
    check(whole, MPI_Comm_split(world, colour, part->rank, part->transport->communicator));
}

void mpi_disconnect_part(Cluster *part) {
    MPI_Comm_free(part->transport->communicator);
    free(part->transport->communicator);
    free(part->transport);
}

void mpi_stop(Cluster *cluster) {
    MPI_Comm_free(&world);
    MPI_Comm_free(&conclusion);
    MPI_Finalize();
    cluster->transport = NULL;
}

void mpi_version(char *text, size_t bytes) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    snprintf(text, bytes, "%.*s", (int)strcspn(version, ",\n"), version);
}
