"""Short names for the rows of a table."""

import dataclasses
import os
from collections.abc import Sequence

from mbt.diagnosis import Diagnosis


def shortened(diagnoses: Sequence[Diagnosis]) -> tuple[str, list[str]]:
    """The folder that all the files share, and each recording's name without it."""
    sources = [diagnosis.source for diagnosis in diagnoses if diagnosis.source]
    shared = os.path.commonprefix(sources)
    folder = shared[: max(shared.rfind("/"), shared.rfind(os.sep)) + 1]
    relative = (
        dataclasses.replace(one, source=one.source and one.source[len(folder) :]) for one in diagnoses
    )
    return folder, [diagnosis.name for diagnosis in relative]
