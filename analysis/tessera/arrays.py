"""Arrays as the command line names them: FILE.npy, FILE.h5 or FILE.h5:/path."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np
from numpy.typing import NDArray

from tessera.errors import InputError

Array: TypeAlias = NDArray[Any]


def dataset_name(onnx_name: str) -> str:
    return onnx_name.replace("/", "_")


def count_samples(samples: Mapping[str, Array]) -> int:
    return len(next(iter(samples.values())))


def read_inputs(source: str, names: Sequence[str]) -> dict[str, Array]:
    """One array for each of a model's inputs, all with the same number of samples."""
    file, separator, inside = source.rpartition(":/")
    path, inside = (Path(file), "/" + inside) if separator else (Path(source), "/")
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if h5py.is_hdf5(path):
        arrays = _read_hdf5(path, inside, names)
    elif len(names) == 1 and not separator:
        arrays = [_read_npy(path)]
    else:
        raise InputError(f"{path}: expected an HDF5 file with the datasets {', '.join(names)}")
    for name, array in zip(names, arrays, strict=True):
        _check_values(array, f"{source}: input '{name}'")
    if len({len(array) for array in arrays}) > 1:
        counts = ", ".join(f"'{n}' has {len(a)}" for n, a in zip(names, arrays, strict=True))
        raise InputError(f"{source}: the inputs differ in their number of samples: {counts}")
    return dict(zip(names, arrays, strict=True))


def _read_npy(path: Path) -> Array:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OSError) as error:
        raise InputError(
            f"{path}: empty, truncated, or neither .npy nor HDF5 ({error}); "
            "save it again with numpy.save"
        ) from error


def _read_hdf5(path: Path, inside: str, names: Sequence[str]) -> list[Array]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            if inside not in file:
                raise InputError(f"{path}: has no {inside}")
            datasets = _datasets_under(file[inside])
            return [np.asarray(_find(datasets, name, len(names), path)[()]) for name in names]
    except (OSError, KeyError, RuntimeError) as error:
        raise InputError(f"{path}: truncated or damaged ({error}); save it again") from error


def _datasets_under(top: h5py.Group | h5py.Dataset) -> list[h5py.Dataset]:
    items = [top]
    if isinstance(top, h5py.Group):
        top.visititems(lambda _, item: items.append(item))
    return [i for i in items if isinstance(i, h5py.Dataset) and not i.name.startswith("/run/")]


def _find(datasets: list[h5py.Dataset], name: str, input_count: int, path: Path) -> h5py.Dataset:
    if input_count == 1 and len(datasets) == 1:
        return datasets[0]
    # Given a name with slashes, h5py makes nested groups.
    endings = ("/" + dataset_name(name), "/" + name.strip("/"))
    matches = [dataset for dataset in datasets if dataset.name.endswith(endings)]
    if len(matches) != 1:
        held = ", ".join(dataset.name for dataset in datasets) or "nothing"
        raise InputError(
            f"{path}: expected one dataset named '{dataset_name(name)}', but the file holds "
            f"{held}; rename it, or write FILE.h5:/path"
        )
    return matches[0]


def _check_values(array: Array, where: str) -> None:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{where} has the type {array.dtype}; save it as real numbers")
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{where} has the shape {list(array.shape)}, which holds no samples")
    finite = np.isfinite(array).reshape(len(array), -1).all(axis=1)
    if not finite.all():
        raise InputError(f"{where} has NaN or infinity in sample {np.argmin(finite)}")
