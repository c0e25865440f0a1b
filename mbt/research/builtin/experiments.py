"""The built-in model's two experiments, in the harness's form."""

from collections.abc import Iterable

from mbt.core.outputs import check_outputs, is_model
from mbt.research.builtin import table, training
from mbt.research.lab import Lab
from mbt.research.outcome import Outcome, Table


def _table(name: str, caption: str, measures: Iterable[table.Row]) -> Table:
    rows = [
        {"Measure": row["measure"], "Result": "not run: no such recordings"}
        if row["of"] == 0
        else {
            "Measure": row["measure"],
            "Result": row["value"],
            "Of": row["of"],
            "Target": row["target"],
            "Met": {True: "yes", False: "no"}.get(row["met"]),
        }
        for row in measures
    ]
    return Table(name, caption, rows)


def accuracy(lab: Lab) -> Outcome:
    """How often the built-in model is right, on real and simulated recordings."""
    lab.data.cases()  # for their checksums
    bench, count = table.Bench(lab.data.folder, lab.rigs), max(1, round(1000 * lab.effort.share))
    tables = [
        _table("rigs", "Real recordings, each with its rig left out of the calibration.", bench.rigs()),
        _table("sensors", "The same, with a sensor's axes judged together.", bench.sensors()),
        _table("replays", "The clear faults that are named as recorded, replayed.", bench.replayed(lab.seed)),
        Table(
            "ablation",
            "What the network and the calibration add.",
            [row for row in bench.ablation() if row["Of"]],
        ),
        _table("simulated", "Simulated machines.", table.simulated(count, lab.seed)),
        _table(
            "promises", "Machines made without the simulator.", table.promised(max(1, count // 2), lab.seed)
        ),
    ]
    return Outcome(tables)


def weights(lab: Lab) -> Outcome:
    """Make the built-in model anew. In the full mode it is the one that is shipped."""
    lab.data.cases()  # for their checksums
    path = lab.out / "weights.mbt"
    check_outputs([path], force=False, own=is_model)
    records = max(20, round(training.RECORDS * lab.effort.share))
    epochs = lab.effort.epochs or training.EPOCHS
    model = training.make(lab.data.folder, lab.rigs, records=records, epochs=epochs, progress=lab.progress)
    model.save(path)
    rows = [
        {"Term": name, "Weight": round(weight, 3)} for name, weight in model.calibration._asdict().items()
    ]
    return Outcome([Table("calibration", f"The calibration of the model in {path.name}.", rows)])
