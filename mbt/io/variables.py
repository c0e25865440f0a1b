"""Files of named arrays: MAT, NPY and NPZ."""

import io
import math
import re
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from mbt.io import headers, roles, settings
from mbt.io.channel import SHORTEST, Channel, Refusal, column, cut_short, library, within_limits
from mbt.io.source import Source, unzipped

_NAME_LISTS = {"columns", "name", "names", "channels", "channelnames", "label", "labels", "header", "axes"}
_PLAIN_ARRAYS = "MATLAB tables and objects must be saved as plain arrays."
_COMPRESSED = 15  # MAT element type


def read_npy(source: Source) -> list[Channel]:
    array = _npy(source.stream, source.size)
    if array is None:
        raise Refusal("holds pickled Python objects, which are never loaded: save a plain numeric array.")
    return from_variables(dict(_flattened("", array)))


def read_npz(source: Source) -> list[Channel]:
    import zipfile

    with zipfile.ZipFile(source.stream) as archive:
        members = archive.infolist()
        within_limits(size=sum(member.file_size for member in members), channels=len(members))
        arrays = {
            member.filename.removesuffix(".npy"): _npy(
                io.BytesIO(unzipped(archive, member)), member.file_size
            )
            for member in members
        }
    return from_variables(dict(_flattened("", arrays)), "Pickled Python objects are never loaded.")


def _npy(stream: Any, stored: int) -> np.ndarray | None:
    """The array, unless it is pickled. Its header is checked before any memory is asked for."""
    npy = np.lib.format
    header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = header(stream)
    if dtype.hasobject:
        return None
    size = math.prod(shape) * dtype.itemsize
    within_limits(size=size, channels=_channel_count(shape))
    if stream.tell() + size > stored:
        raise cut_short(f"it should hold {size:,} bytes of samples and has {stored - stream.tell():,}")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def read_mat(source: Source) -> list[Channel]:
    from scipy.io import loadmat

    within_limits(size=_unpacked_size(source))
    source.stream.seek(0)
    loaded = loadmat(source.stream, simplify_cells=True)
    # "None" is SciPy's name for a MATLAB object.
    variables = {name: value for name, value in loaded.items() if name[:2] != "__" and name != "None"}
    return from_variables(dict(_flattened("", variables)), _PLAIN_ARRAYS)


def _unpacked_size(source: Source) -> int:
    """The bytes that a version 5 file's variables declare, without unpacking them. Version 4 packs none."""
    size, stream = 0, source.stream
    order = {b"IM": "<II", b"MI": ">II"}.get(stream.read(128)[126:])
    while order and len(tag := stream.read(8)) == 8:
        element, length = struct.unpack(order, tag)
        end = stream.tell() + length
        if end > source.size:
            raise cut_short(f"it should have {end:,} bytes or more and has {source.size:,}")
        if element == _COMPRESSED:
            length = struct.unpack(order, zlib.decompressobj().decompress(stream.read(1024), 8))[1]
        size += length
        stream.seek(end)
    return size


def read_hdf5(source: Source) -> list[Channel]:
    """MAT version 7.3, or any HDF5 file of arrays."""
    h5py = library("h5py")
    with h5py.File(source.path or source.stream, "r") as file:
        datasets = {}
        variables: dict[str, Any] = {}

        def describe(prefix: str, owner: Any) -> None:
            for key in owner.attrs:
                if not key.startswith("MATLAB_") and owner.attrs.get_id(key).get_storage_size() < 4096:
                    variables[prefix + key] = owner.attrs[key]

        def collect(name: str, item: Any) -> None:
            # Links are not followed, and data kept in other files is left there.
            if isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual or name[0] == "#"):
                datasets[name.replace("/", ".")] = item
            if name[0] != "#":
                describe(f"{name.replace('/', '.')}.", item)

        describe("", file)
        file.visititems(collect)
        count = size = 0
        while datasets:
            size += sum((item.size or 0) * item.dtype.itemsize for item in datasets.values())
            widest = max(_channel_count(item.shape or ()) for item in datasets.values())
            count += len(datasets)
            within_limits(size=size, channels=max(widest, count))
            level, datasets = datasets, {}
            for name, item in level.items():
                matlab = item.attrs.get("MATLAB_class")
                if not item.size or item.attrs.get("MATLAB_empty") or "MATLAB_object_decode" in item.attrs:
                    continue
                if h5py.check_ref_dtype(item.dtype):  # A cell array, or a field of a struct array.
                    within_limits(channels=item.size)
                    owner, dot, field = (name, "", "") if matlab else name.rpartition(".")
                    for i, reference in enumerate(item[()].ravel()):
                        inner, target = f"{owner}[{i}]{dot}{field}", file[reference]
                        collect(inner, target)
                        if isinstance(target, h5py.Group):  # A struct in a cell
                            target.visititems(lambda key, part, inner=inner: collect(f"{inner}.{key}", part))
                    variables[name] = None
                elif matlab == b"char":
                    variables[name] = "".join(map(chr, item[()].ravel()[:64]))
                elif item.dtype.names == ("real", "imag"):
                    variables[name] = np.zeros(item.shape, np.complex64)
                else:  # MATLAB stores its arrays with the axes reversed.
                    variables |= _flattened(name, np.transpose(item[()]) if matlab else item[()])
    return from_variables(variables, _PLAIN_ARRAYS)


def _channel_count(shape: tuple[int, ...]) -> int:
    shape = tuple(length for length in shape if length != 1)
    if len(shape) != 2:
        return 1
    return shape[1] if time_is_first(shape) else shape[0]


def time_is_first(shape: tuple[int, ...]) -> bool:
    """Time is the last axis, unless that is too short to be a signal and the first is longer."""
    return shape[1] < min(256, shape[0])


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The leaves of structs, cells and record arrays, under dotted names."""
    if hasattr(value, "_fieldnames"):  # A struct in a cell array of two dimensions.
        value = {field: getattr(value, field) for field in value._fieldnames}
    elif isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _flattened(f"{name}.{field}" if name else field, inner)
    elif getattr(value, "dtype", None) == "O" and all(isinstance(v, str | bytes) for v in value.flat):
        yield name, np.array(value.tolist())  # A cell array of names or units
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype.hasobject):
        for i, inner in enumerate(value if isinstance(value, list) else value.ravel()):
            yield from _flattened(f"{name}[{i}]", inner)
    else:
        yield name, value


def from_variables(variables: dict[str, Any], hint: str = "") -> list[Channel]:
    """The arrays among some named values, with what the other values say about them."""
    channels: list[Channel] = []
    singles: list[settings.Setting] = []
    lists: list[tuple[str, list[Any]]] = []  # which may hold a setting for each channel of a matrix
    matrices: list[list[Channel]] = []
    for name, value in variables.items():
        array = np.asarray(value).squeeze()
        is_numeric = array.dtype.kind in "fiuc"
        if isinstance(value, Channel):
            channels.append(value)
        elif array.ndim == 0 and array.dtype.kind in "fiuUSM":
            singles.append((name, array.item() if is_numeric else _texts(array)[0]))
        elif array.ndim == 1 and array.dtype.kind in "US":
            lists.append((name, _texts(array)))
        elif array.ndim == 1 and array.dtype.kind in "fiucMm":
            channels.append(column(name or "0", array))
            if len(array) in range(1, SHORTEST):
                lists.append((name, array.tolist()))
        elif array.ndim == 2 and is_numeric:
            within_limits(channels=len(channels) + _channel_count(array.shape))
            rows = array.T if time_is_first(array.shape) else array
            matrices.append([column(f"{name}[{i}]" if name else str(i), row) for i, row in enumerate(rows)])
            channels += matrices[-1]
        elif is_numeric:
            hint = f"An array of shape {array.shape} is neither one channel nor a table of them."
    shortest = min(SHORTEST, max((len(one.samples) for one in channels), default=0)) or 1
    forms = {_form(one.name) for one in channels if len(one.samples) >= shortest}
    channels = [one for one in channels if _form(one.name) in forms or _is_kept_short(one)]
    if not channels or (hint.startswith("An array") and all(headers.kind(one.name) for one in channels)):
        raise Refusal(f"holds no array of samples. {hint}".strip())
    within_limits(channels=len(channels))
    cells = [one for one in channels if one.name.endswith("]")]
    for name, values in lists:
        field = name.rpartition(".")[2]
        field = "name" if "".join(headers.words(field)) in _NAME_LISTS else field
        fitting = [matrix for matrix in matrices or [cells] if len(matrix) == len(values)]
        struct = name.partition(".")[0]  # Of several matrices, it describes the one in its own struct.
        for matrix in [one for one in fitting if one[0].name.startswith(f"{struct}.")] or fitting:
            singles += [(f"{one.name}.{field}", value) for one, value in zip(matrix, values, strict=True)]
    settings.apply(singles, channels)
    return channels


def _form(name: str) -> str:
    """The same for "runs[0].x" and "runs[1].x". If one of them is a channel, so is one that broke off."""
    return re.sub(r"\[\d+\]\.", ".", name)


def _is_kept_short(channel: Channel) -> bool:
    """A column of text, or the times of a tacho's pulses."""
    is_tacho = roles.named_quantity(channel.name, swings=True) == roles.TACHO
    return channel.texts is not None or (is_tacho and len(channel.samples) > 4)


def _texts(array: np.ndarray) -> list[str]:
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "replace")
    return [text.strip() for text in array.astype(str).ravel().tolist()]
