// The HDF5 library's settings, errors and types.
#include <stdio.h>
#include <string.h>

#include "files/source.h"

hid_t hdf5_file_access(void) {
    H5dont_atexit(); // its exit handler crashes on a file that failed to close, as on a full disk
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_file_locking(access, false, true); // Lustre and NFS may refuse locks, or ignore them
    return access;
}

const char *store_library_version(Arena *arena) {
    unsigned major = 0, minor = 0, release = 0;
    H5get_libversion(&major, &minor, &release);
    return arena_printf(arena, "%u.%u.%u", major, minor, release);
}

static _Thread_local char cause[256];

static herr_t keep_innermost(unsigned depth, const H5E_error2_t *error, void *unused) {
    (void)unused;
    static const char system_marker[] = "error message = '";
    if (depth > 0 || !error->desc)
        return 0;
    const char *system = strstr(error->desc, system_marker);
    const char *text = system ? system + sizeof system_marker - 1 : error->desc;
    snprintf(cause, sizeof cause, "%.*s", (int)strcspn(text, system ? "'" : "\n"), text);
    return 0;
}

const char *hdf5_cause(void) {
    snprintf(cause, sizeof cause, "HDF5 gave no reason");
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, NULL);
    return cause;
}

hid_t hdf5_native_type(Element element) {
    const hid_t types[] = {H5T_NATIVE_UINT8,  H5T_NATIVE_UINT16, H5T_NATIVE_UINT32,
                           H5T_NATIVE_UINT64, H5T_NATIVE_INT8,   H5T_NATIVE_INT16,
                           H5T_NATIVE_INT32,  H5T_NATIVE_INT64,  H5T_NATIVE_FLOAT,
                           H5T_NATIVE_DOUBLE, H5T_NATIVE_LDOUBLE};
    return types[element];
}

// HDF5 converts by these bit positions without checking them against the size.
static bool fields_fit(hid_t type, size_t bits) {
    size_t sign, exponent, exponent_bits, mantissa, mantissa_bits;
    if ((size_t)H5Tget_offset(type) + H5Tget_precision(type) > bits || !H5Tget_precision(type))
        return false;
    return H5Tget_class(type) != H5T_FLOAT ||
           (H5Tget_fields(type, &sign, &exponent, &exponent_bits, &mantissa, &mantissa_bits) >= 0 &&
            sign < bits && exponent + exponent_bits <= bits && mantissa + mantissa_bits <= bits);
}

bool hdf5_classify(hid_t type, Element *element) {
    const H5T_class_t kind = H5Tget_class(type);
    const size_t bytes = H5Tget_size(type);
    if (kind == H5T_ENUM) { // h5py's bool
        const hid_t base = H5Tget_super(type);
        const bool known = H5Tget_class(base) == H5T_INTEGER && H5Tget_size(base) == bytes &&
                           hdf5_classify(base, element);
        H5Tclose(base);
        return known;
    }
    if (kind == H5T_FLOAT && bytes <= 16)
        *element = bytes <= 4 ? ELEMENT_F32 : bytes <= 8 ? ELEMENT_F64 : ELEMENT_LONG_DOUBLE;
    else if (kind == H5T_INTEGER && bytes <= 8)
        *element = (H5Tget_sign(type) == H5T_SGN_NONE ? ELEMENT_U8 : ELEMENT_I8) + (bytes > 1) +
                   (bytes > 2) + (bytes > 4);
    else
        return false;
    return fields_fit(type, 8 * bytes);
}

static void release_id(void *id) {
    H5Idec_ref(*(hid_t *)id);
}

hid_t hdf5_keep(Arena *arena, hid_t id) {
    if (id >= 0)
        arena_defer(arena, release_id, arena_copy(arena, &id, sizeof id));
    return id;
}
