"""Format 2 of the history file: its tables, and the views through which plain SQL reads it."""

import sqlite3

from mbt.monitor.records import HEAD
from mbt.monitor.times import NAIVE

FORMAT = 2
APPLICATION = int.from_bytes(b"mbtH")
# SQLite does not notice damaged values. So `seals` holds a sum of the checksums of these tables' rows, a
# point holds the checksum of its records, and a record that of its recording's details.
SEALED = ("points", "setups", "log", "limits")
REMOVED = 0  # the point of a recording that a person has removed

_TABLES = (
    """points (id INTEGER PRIMARY KEY, asset TEXT, point TEXT, asset_key TEXT, point_key TEXT,
        checksum INTEGER, latest INTEGER, future INTEGER, UNIQUE (asset_key, point_key))""",
    # `lines` is a JSON list of [source, hertz, shaft], one for each line of a record.
    """setups (id INTEGER PRIMARY KEY, axis TEXT, quantity TEXT, iso_class TEXT, lines TEXT,
        UNIQUE (axis, quantity, iso_class, lines))""",
    "chunks (id INTEGER PRIMARY KEY, point INTEGER, packed BLOB)",
    # A recording's record is `size` bytes of a chunk from `start`, and `digest` is that of its measured part.
    """recordings (id INTEGER PRIMARY KEY, point INTEGER, time INTEGER, offset INTEGER, setup INTEGER,
        chunk INTEGER, start INTEGER, size INTEGER, digest INTEGER, replaced INTEGER, path TEXT,
        source TEXT, channel TEXT, verdict TEXT, advice TEXT, notes TEXT, unit TEXT, fs REAL, rpm REAL,
        rms REAL, peak REAL, velocity_rms REAL, extras TEXT)""",
    "spectra (recording INTEGER PRIMARY KEY, spectra BLOB)",
    # What people did. Where a whole machine was moved or removed, `points` is a JSON list of its points.
    """log (number INTEGER PRIMARY KEY, verb TEXT, asset TEXT, point TEXT, time TEXT, text TEXT,
        to_asset TEXT, to_point TEXT, to_time TEXT, made TEXT, undone TEXT, points TEXT)""",
    # Where each recording was before an entry of the log moved or removed it
    """refiled (entry INTEGER, recording INTEGER, point INTEGER, time INTEGER, offset INTEGER,
        PRIMARY KEY (entry, recording)) WITHOUT ROWID""",
    "limits (id INTEGER PRIMARY KEY, asset_key TEXT UNIQUE, limits TEXT)",  # a machine's own, in JSON
    # The state of each point that was last announced, and when it will be overdue, in UTC
    "announced (point INTEGER PRIMARY KEY, state TEXT, count INTEGER, time INTEGER, due INTEGER)",
    "changes (number INTEGER PRIMARY KEY AUTOINCREMENT, line TEXT, to_print INTEGER, to_send INTEGER)",
    "former_axes (point INTEGER, name TEXT, profile TEXT, now_named TEXT, PRIMARY KEY (point, name))",
    "homes (asset_key TEXT PRIMARY KEY, path TEXT) WITHOUT ROWID",  # of machines that are named after a path
    "files (key TEXT PRIMARY KEY, state TEXT) WITHOUT ROWID",  # what need not be read again
    "seals (name TEXT PRIMARY KEY, checksum INTEGER) WITHOUT ROWID",
    "exponents (exponent INTEGER PRIMARY KEY, scale REAL)",  # of float32, since SQLite may lack pow()
)


def _float32(place: str) -> str:
    """SQL for the positive little-endian float32 at a byte of a record, counted from 1."""
    first, second, third, fourth = (
        f"(instr(X'{bytes(range(256)).hex()}', substr(packed, start + {place} + {byte}, 1)) - 1)"
        for byte in range(4)
    )
    scale = f"SELECT scale FROM exponents WHERE exponent = 2 * ({fourth} & 127) + ({third} >> 7)"
    return f"({first} + 256 * {second} + 65536 * ({third} | 128)) * ({scale})"


_VIEWS = (
    f"""measurements AS SELECT recordings.id AS recording, asset, points.point,
        strftime('%Y-%m-%dT%H:%M:%f', time / 1e6, 'unixepoch')
            || CASE offset WHEN {NAIVE} THEN '' ELSE 'Z' END AS time,
        axis, verdict, unit, fs, rpm, rms, peak, velocity_rms, iso_class, source, channel, advice, notes
        FROM points JOIN recordings ON recordings.point = points.id JOIN setups ON setups.id = setup
        WHERE NOT replaced""",
    f"""lines AS SELECT recording, asset, measurements.point, measurements.time, measurements.axis, quantity,
        json_extract(line.value, '$[0]') AS source, json_extract(line.value, '$[1]') AS hertz,
        json_extract(line.value, '$[2]') AS shaft,
        {_float32(f"{HEAD.itemsize + 1} + 8 * line.key")} AS amplitude,
        {_float32(f"{HEAD.itemsize + 5} + 8 * line.key")} AS floor
        FROM measurements JOIN recordings ON recordings.id = recording JOIN setups ON setups.id = setup
        JOIN chunks ON chunks.id = chunk
        JOIN json_each(setups.lines) AS line""",
)


def create(database: sqlite3.Connection) -> None:
    database.execute(f"PRAGMA application_id = {APPLICATION}")
    database.execute(f"PRAGMA user_version = {FORMAT}")
    for table in _TABLES:
        database.execute(f"CREATE TABLE {table}")
    database.execute("CREATE INDEX visits_of_points ON recordings (point, time)")
    database.execute("CREATE INDEX chunks_of_points ON chunks (point)")
    for view in _VIEWS:
        database.execute(f"CREATE VIEW {view}")
    database.executemany("INSERT INTO seals VALUES (?, 0)", [(name,) for name in SEALED])
    scales = [(exponent, 2.0 ** (exponent - 150) if exponent else 0.0) for exponent in range(256)]
    database.executemany("INSERT INTO exponents VALUES (?, ?)", scales)
