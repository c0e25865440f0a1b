"""WAV, FLAC and the other lossless sound formats, through libsndfile."""

import io
import re
import struct

import numpy as np
import soundfile

from mbt.core import units
from mbt.io import settings
from mbt.io.channel import Channel, Refusal, cut_short, within_limits, within_packing
from mbt.io.source import Source

_STREAMED = 0x7FFF0000  # A recorder that streams leaves at least this in place of a size.
_ENDLESS = b"\x7f\xff\xff\x7f"  # a size beyond the end, in either byte order
_UNFINISHED = "Its recorder never wrote the sizes into its header, so it is read to the end of the file."
# Digiducer's CAL1 chunk: the format 1, a serial number, each track's 24-bit counts per m/s², and a date
_CALIBRATION = re.compile(rb"1\d{6}(\d{5})(\d{5})\d{6}(?!\d)")


def read_sound(source: Source) -> list[Channel]:
    chunks = _chunks(source)
    stream, notes = source.stream, tuple[str, ...]()
    start, size = chunks.get(b"data", (source.size, 0))
    if start + size > source.size and size < _STREAMED:
        raise cut_short(f"it should have {start + size:,} bytes and has {source.size:,}")
    if start < source.size and (size == 0 or start + size > source.size):
        stream.seek(0)
        content = bytearray(stream.read())
        content[4:8] = content[start - 4 : start] = _ENDLESS
        stream, notes = io.BytesIO(content), (_UNFINISHED,)
    stream.seek(0)
    if (head := stream.read(28)).startswith(b"RF64") and int.from_bytes(head[20:], "little") > source.size:
        raise cut_short(f"it has {source.size:,} bytes, and its header states more")
    stream.seek(0)
    with soundfile.SoundFile(source.path if source.path and not notes else stream) as file:
        if not file.subtype.startswith(("PCM", "FLOAT", "DOUBLE", "ALAC")):
            raise Refusal(f"is lossy audio ({file.subtype}), which smears impacts: record it as WAV or FLAC.")
        fs = float(file.samplerate)
        within_limits(channels=file.channels)
        within_packing(2 * file.frames * file.channels, source.size)
        # Full scale is 1, so that 16 and 24 bits read alike. NumPy scales integers faster than the library.
        stored = {"PCM_16": "int16", "FLOAT": "float32", "DOUBLE": "float64"}.get(file.subtype, "int32")
        tracks = file.read(dtype=stored, always_2d=True).T
        if tracks.shape[1] < file.frames:
            raise cut_short(f"it should have {file.frames:,} samples and has {tracks.shape[1]:,}")
        stated = settings.in_lines(file.comment.splitlines())
        if ":" in file.date:  # A bare day would hide the time in the file's name.
            stated.append(("date", file.date))
    if tracks.dtype.kind == "i":
        tracks = np.multiply(tracks, 2.0 ** (1 - 8 * tracks.itemsize), dtype=np.float32, order="C")
        stated = [(name, value) for name, value in stated if not units.parse(value)]  # A share has no unit.
    channels = [Channel(str(i), track, fs=fs, notes=notes) for i, track in enumerate(tracks)]
    settings.apply(stated, channels)
    if b"CAL1" in chunks:
        stream.seek(chunks[b"CAL1"][0])
        if not (calibration := _CALIBRATION.search(stream.read(chunks[b"CAL1"][1]))):
            raise Refusal("states a calibration in a CAL1 chunk of an unknown form: save it again without.")
        for channel, counts in zip(channels, calibration.groups(), strict=False):
            channel.unit, channel.scale = "g", 2**23 / int(counts) / units.GRAVITY
    return channels


def _chunks(source: Source) -> dict[bytes, tuple[int, int]]:
    """The start and declared size of a WAV file's chunks. The library shows neither, nor a missing end."""
    order = {b"RIFF": "<", b"RIFX": ">"}.get(source.stream.read(12)[:4])
    chunks: dict[bytes, tuple[int, int]] = {}
    while order and len(tag := source.stream.read(8)) == 8 and tag[:4] not in chunks and len(chunks) < 99:
        name, size = struct.unpack(f"{order}4sI", tag)
        chunks[name] = source.stream.tell(), size
        source.stream.seek(size + size % 2, io.SEEK_CUR)
    return chunks
