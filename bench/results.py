"""What the gates measured: the latest run's in results/, and those on the pages in bench/published/."""

import json
from pathlib import Path

ROOT = Path(__file__).parents[1]
_HARDWARE = "processor", "threads", "vector unit", "gpu"


def latest(device):
    return ROOT / "results" / f"{device}.json"


def published(device):
    return ROOT / "bench/published" / f"{device}.json"


def read(path):
    return json.loads(path.read_text()) if path.exists() else None


def write(path, results):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(results, indent=1) + "\n")


def merged(earlier, machine, gates):
    """One table holds one machine's timings, so those of another are dropped."""
    if earlier and all(earlier["machine"][name] == machine[name] for name in _HARDWARE):
        gates = earlier["gates"] | gates
    return {"machine": machine, "gates": gates}


def without(results, files):
    """A file that is run again may have lost or renamed some gates."""
    gates = {name: row for name, row in results["gates"].items() if row["file"] not in files}
    return results | {"gates": gates}
