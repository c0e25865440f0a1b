"""The drive-end records of the Case Western Reserve University Bearing Data Center."""

import csv
import functools
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mbt.core.atomic import replacing
from mbt.core.bearing import CATALOGUE
from mbt.core.errors import InputError, MbtError
from mbt.core.recording import Recording
from mbt.io import read

PUBLISHER = "https://engineering.case.edu/sites/default/files/"
BEARING = CATALOGUE["6205"]


class Record(NamedTuple):
    number: int
    variable: str  # of the drive-end channel. Some files carry another record's number, or two records.
    fs: int  # No file states it, and the healthy records are at 48 kHz.
    rpm: int
    load_hp: int
    label: str
    defect_mils: int  # the defect's diameter in thousandths of an inch
    sha256: str  # of the publisher's file; empty where it is not known

    @property
    def file(self) -> str:
        return f"{self.number}.mat"

    @property
    def is_ntn(self) -> bool:
        """Records 3001-3008 are of NTN bearings, not SKF. `BEARING`'s orders are unverified for them."""
        return self.defect_mils == 28

    @property
    def specimen(self) -> str:
        """The publisher does not say which records share a bearing; those of one defect are taken to."""
        return f"{self.label}-{self.defect_mils:03d}" if self.defect_mils else self.label


@functools.cache
def records() -> dict[int, Record]:
    with Path(__file__).with_suffix(".csv").open(encoding="ascii", newline="") as stream:
        _, *rows = csv.reader(stream)
    listed = (Record(int(a), b, int(c), int(d), int(e), f, int(g), h) for a, b, c, d, e, f, g, h in rows)
    return {record.number: record for record in listed}


def record(number: int) -> Record:
    if number not in records():
        raise InputError(f"{number!r} is not a known record. They are {', '.join(map(str, records()))}.")
    return records()[number]


def locate(folder: str | os.PathLike[str], number: int) -> Path:
    name = record(number).file
    for path in (Path(folder, "cwru", name), Path(folder, name)):
        if path.is_file():
            return path
    raise InputError(
        f"{folder} holds neither cwru/{name} nor {name}. `mbt fetch cwru --data FOLDER` downloads it."
    )


def load(folder: str | os.PathLike[str], number: int) -> Recording:
    """A record's drive-end channel, with its true rate, its speed and its bearing."""
    facts, path = record(number), locate(folder, number)
    samples = read(path, channel=facts.variable).samples
    return Recording(
        samples, facts.fs, rpm=facts.rpm, bearing=BEARING, source=str(path), channel=facts.variable
    )


def checksum(path: str | os.PathLike[str]) -> str:
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def fetch(
    folder: str | os.PathLike[str], numbers: Iterable[int] | None = None, *, url: str = PUBLISHER
) -> Iterator[tuple[Record, str]]:
    """Download into `folder`/cwru, and yield each record with "downloaded", "present" or "differs".

    A record whose checksum is not known has only to hold its channel, and its outcome says so.
    A file that differs from the publisher's may be the user's own work, so it is left as it is.
    """
    import pooch

    wanted = [record(number) for number in (records() if numbers is None else numbers)]
    pooch.get_logger().setLevel("WARNING")
    download = pooch.HTTPDownloader(timeout=60)
    for each in wanted:
        path, address = Path(folder, "cwru", each.file), f"{url.rstrip('/')}/{each.file}"
        there = path.exists()
        try:
            if not there:
                pooch.retrieve(address, each.sha256 or None, each.file, path.parent, downloader=download)
            genuine = checksum(path) == each.sha256 if each.sha256 else _holds_channel(path, each)
        except (OSError, ValueError) as error:  # from the network, and from a wrong hash
            raise MbtError(f"Cannot fetch {address}: {error}") from error
        if not genuine and not there:
            path.unlink()
            raise MbtError(f"Cannot fetch {address}: what it sent does not hold {each.variable}.")
        outcome = ("present" if there else "downloaded") + ("" if each.sha256 else ", no checksum known")
        yield each, outcome if genuine else "differs"


def _holds_channel(path: Path, facts: Record) -> bool:
    try:
        read(path, channel=facts.variable)
    except InputError:
        return False
    return True


def write_manifest(folder: str | os.PathLike[str]) -> Path | None:
    """List the records that `folder` holds, unless a manifest with rows of the user's own is there."""
    path = Path(folder, "manifest.csv")
    header = "file,channel,rig,label,fs,rpm,bearing,load,specimen"
    rows = {
        r.file: f"cwru/{r.file},{r.variable},cwru,{r.label},{r.fs},{r.rpm},6205,{r.load_hp} hp,{r.specimen}"
        for r in records().values()
    }
    if path.exists() and not set(path.read_text("utf-8", "replace").splitlines()) <= {header, *rows.values()}:
        return None
    held = [row for name, row in rows.items() if Path(folder, "cwru", name).is_file()]
    with replacing(path) as stream:
        stream.write("\n".join([header, *held, ""]).encode())
    return path
