"""Arrays as the command line names them: FILE.npy, FILE.h5, FILE.npz, or FILE.h5:/path.

src/files/search.c and views.c have the same rules, and tests/files/test_finding_arrays.py holds
both readers to them.
"""

import zipfile
import zlib
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np
from numpy.typing import NDArray

from tessera.errors import InputError
from tessera.touched import note_input

Array: TypeAlias = NDArray[Any]

_MOST_LINKS = 16  # HDF5's own limit
_MOST_UNWRITTEN_BYTES, _MOST_INFLATION = 1 << 32, 2048
_BOOKKEEPING = ("/run/", "/#refs#/", "/#subsystem#/")
_NETCDF_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


def dataset_name(onnx_name: str) -> str:
    return onnx_name.replace("/", "_")


def count_samples(samples: Mapping[str, Array]) -> int:
    return len(next(iter(samples.values())))


def read_inputs(
    source: str, names: Sequence[str], shapes: Mapping[str, Sequence[int]] | None = None
) -> dict[str, Array]:
    """One array for each of a model's inputs, all with the same number of samples.

    `shapes` has the shape of one sample, for the inputs where that is known.
    """
    path, inside = _split(source)
    if not note_input(path).is_file():
        raise InputError(f"{path}: no such file")
    if h5py.is_hdf5(path):
        arrays = _read_hdf5(path, inside or "/", names)
    elif _starts_with(path, b"PK"):
        arrays = _read_npz(path, inside, names)
    elif len(names) == 1 and not inside:
        arrays = [_read_npy(path)]
    else:
        raise InputError(
            f"{path}: holds one unnamed array at most; expected an HDF5 or .npz file with the "
            f"datasets {', '.join(names)}"
        )
    found = dict(zip(names, arrays, strict=True))
    found.update({name: _as_samples(found[name], shape) for name, shape in (shapes or {}).items()})
    for name, array in found.items():
        _check_values(array, f"{source}: input '{name}'")
    if len({len(array) for array in found.values()}) > 1:
        counts = ", ".join(f"'{name}' has {len(array)}" for name, array in found.items())
        raise InputError(f"{source}: the inputs differ in their number of samples: {counts}")
    return found


def _split(source: str) -> tuple[Path, str]:
    """A file's own name may hold a colon, so the file is the longest part that exists."""
    file = source
    while not Path(file).exists() and ":" in file:
        file = file.rpartition(":")[0]
    return (Path(file), source[len(file) + 1 :]) if Path(file).exists() else (Path(source), "")


def _as_samples(array: Array, shape: Sequence[int]) -> Array:
    """Axes of size 1 do not count, and a single sample may lack its first axis."""
    long_axes = [size for size in shape if size != 1]
    if array.ndim and [size for size in array.shape[1:] if size != 1] == long_axes:
        return array.reshape(len(array), *shape)
    if [size for size in array.shape if size != 1] == long_axes:
        return array.reshape(1, *shape)
    return array


def _starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(magic)) == magic


def _read_npy(path: Path) -> Array:
    if _starts_with(path, b"MATLAB"):
        raise InputError(f"{path}: is a MATLAB file before version 7.3; save it with -v7.3")
    if _starts_with(path, b"CDF"):
        raise InputError(f"{path}: is a classic netCDF file; convert it with `nccopy -k nc4`")
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OSError) as error:
        raise InputError(
            f"{path}: empty, truncated, or neither .npy nor HDF5 ({error}); "
            "save it again with numpy.save"
        ) from error


def _choose(file: Path, held: Mapping[str, Hashable], name: str, *, any_name: bool) -> str:
    """`held` maps each candidate's path to what it is, so that two links to one count once."""
    if not held:
        raise InputError(f"{file}: holds no dataset")
    matches = [path for path in held if _has_name(path, name)]
    if not matches and any_name:
        matches = list(held)
    if len({held[path] for path in matches}) != 1:
        raise InputError(
            f"{file}: expected one dataset named '{dataset_name(name)}', but the file holds "
            f"{', '.join(held)}; rename it, or name one, as in {file}:{next(iter(held))}"
        )
    return matches[0]


def _has_name(path: str, name: str) -> bool:
    """A name with slashes may have been saved with underscores, or as nested groups."""
    start = len(path) - len(name)
    return (
        start >= 0
        and "/" in (path[start], ("/" + path)[start])
        and all(a == b or (a, b) == ("_", "/") for a, b in zip(path[start:], name, strict=True))
    )


def _read_npz(path: Path, inside: str, names: Sequence[str]) -> list[Array]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            held = {"/" + key.lstrip("/"): key for key in archive.files}
            if inside.strip("/"):
                wanted = "/" + inside.strip("/")
                if wanted not in held:
                    raise InputError(f"{path}: has no {inside}; it holds {', '.join(held)}")
                held = {wanted: held[wanted]}
            chosen = [_choose(path, held, name, any_name=len(names) == 1) for name in names]
            return [np.asarray(archive[held[member]]) for member in chosen]
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: truncated, or holds more than plain arrays ({error}); save it again with "
            "numpy.savez"
        ) from error


def _read_hdf5(path: Path, inside: str, names: Sequence[str]) -> list[Array]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            held = _candidates(file, "/" + inside.strip("/"))
            ids = {key: getattr(item, "id", key) for key, item in held.items()}
            chosen = [_choose(path, ids, name, any_name=len(names) == 1) for name in names]
            return [_values(held[key], f"{path}:{key}") for key in chosen]
    except (OSError, KeyError, RuntimeError) as error:
        raise InputError(f"{path}: truncated or damaged ({error}); save it again") from error


def _open(group: h5py.Group, path: str, links: int = 0) -> h5py.HLObject | str | None:
    """The object, or why it cannot be opened, or None if there is no such name. h5py would follow
    a link out of the file, so the path is walked here.
    """
    item = group.file["/"] if path.startswith("/") else group
    for name in (part for part in path.split("/") if part not in ("", ".")):
        link = item.get(name, getlink=True) if isinstance(item, h5py.Group) else None
        if link is None:
            return None
        if isinstance(link, h5py.ExternalLink):
            return "is a link to another file, which is not followed; name that file"
        if isinstance(link, h5py.SoftLink):
            item = _open(item, link.path, links + 1) if links < _MOST_LINKS else None
            if item is None or isinstance(item, str):
                return "is a link to nothing, or to a dataset that cannot be read"
            continue
        try:
            item = item[name]
        except KeyError as error:
            return f'is damaged, or too new ({error}); save it again with libver="earliest"'
    return item


def _candidates(file: h5py.File, inside: str) -> dict[str, h5py.Dataset | str]:
    """Every name that is not known to be a group, whether or not it can be read."""
    top = _open(file, inside)
    if top is None:
        held = ", ".join(_candidates(file, "/")) or "no dataset"
        raise InputError(f"{file.filename}: has no {inside}; it holds {held}")
    if not isinstance(top, h5py.Group):
        return {inside: top}
    if "MATLAB_sparse" in top.attrs:
        raise InputError(
            f"{file.filename}:{inside} is a sparse MATLAB matrix; save it after full()"
        )
    members: list[bytes] = []
    top.id.links.visit(members.append)
    paths = [f"{inside.rstrip('/')}/{member.decode(errors='replace')}" for member in members]
    items = {p: _open(file, p) for p in paths if inside != "/" or not p.startswith(_BOOKKEEPING)}
    return {
        path: item
        for path, item in items.items()
        if isinstance(item, str)
        or (
            isinstance(item, h5py.Dataset) and not _text(item, "NAME").startswith(_NETCDF_DIMENSION)
        )
    }


def _text(dataset: h5py.Dataset, attribute: str) -> str:
    value = dataset.attrs.get(attribute, "")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _values(dataset: h5py.Dataset | str, where: str) -> Array:
    if not isinstance(dataset, h5py.Dataset):
        raise InputError(f"{where} {dataset if isinstance(dataset, str) else 'is no dataset'}")
    if dataset.is_virtual or dataset.external:
        raise InputError(f"{where} keeps its data in other files; save it as a plain dataset")
    if dataset.shape is None:
        raise InputError(f"{where} has no shape")
    room = max(_MOST_UNWRITTEN_BYTES, _MOST_INFLATION * dataset.file.id.get_filesize())
    if dataset.nbytes > room:
        raise InputError(
            f"{where} declares far more than its file holds: it has the shape "
            f"{list(dataset.shape)}, and was hardly written to"
        )
    as_saved = _from_matlab if "MATLAB_class" in dataset.attrs else _from_netcdf
    return as_saved(dataset, where)


def _from_matlab(dataset: h5py.Dataset, where: str) -> Array:
    kind = _text(dataset, "MATLAB_class")
    if not kind.startswith(("double", "single", "logical", "int", "uint")):
        raise InputError(f"{where} is a MATLAB {kind}, not a numeric array; save it after double()")
    if "MATLAB_empty" in dataset.attrs:
        raise InputError(f"{where} is an empty MATLAB array")
    return np.asarray(dataset[()]).T


def _from_netcdf(dataset: h5py.Dataset, where: str) -> Array:
    """A dataset without netCDF's attributes is left as it is."""
    if "_Unsigned" in dataset.attrs:
        raise InputError(
            f"{where} has netCDF's _Unsigned attribute; save it in an unsigned type, without that"
        )
    stored: Array = np.asarray(dataset[()])
    if stored.dtype.kind not in "biuf":
        return stored
    for name in {"_FillValue", "missing_value"} & set(dataset.attrs):
        marks = _numbers(dataset, name, where)
        missing = np.isin(stored, marks.astype(stored.dtype) if stored.dtype.kind == "f" else marks)
        if missing.any():
            raise InputError(
                f"{where}: sample {np.argwhere(np.atleast_1d(missing))[0][0]} has a missing value "
                "(its _FillValue or missing_value); fill it in, or leave the sample out"
            )
    factors = {
        name: _numbers(dataset, name, where, most=1)
        for name in {"scale_factor", "add_offset"} & set(dataset.attrs)
    }
    scale, offset = factors.get("scale_factor", [1])[0], factors.get("add_offset", [0])[0]
    if (scale, offset) == (1, 0):
        return stored
    is_single = np.can_cast(stored.dtype, np.float32) and all(
        factor.dtype.kind == "f" and factor.itemsize <= 4 for factor in factors.values()
    )
    real: Any = np.float32 if is_single else np.float64
    return np.asarray(stored.astype(real) * real(scale) + real(offset))


def _numbers(dataset: h5py.Dataset, name: str, where: str, most: int = 4) -> Array:
    values = np.ravel(dataset.attrs[name])
    if values.dtype.kind not in "iuf" or not 0 < values.size <= most:
        raise InputError(f"{where}: the attribute '{name}' is not a number")
    return values


def _check_values(array: Array, where: str) -> None:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{where} has the type {array.dtype}; save it as real numbers")
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{where} has the shape {list(array.shape)}, which holds no samples")
    finite = np.isfinite(array).reshape(len(array), -1).all(axis=1)
    if not finite.all():
        raise InputError(f"{where} has NaN or infinity in sample {np.argmin(finite)}")
