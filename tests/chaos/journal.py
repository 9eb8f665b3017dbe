"""The accumulator that all clients add to, and their own notes of what they did to it."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import cases
import numpy as np
from wire import scattered

STATISTICS = ["count", "sum", "min"]


def open_total(gpu):
    return gpu.accumulator("total", STATISTICS, axis=0)


def part(id):
    return scattered(int(id), (5, 3), "float64")


@dataclass
class Journal:
    """Each note is one appended line, so that it outlives a client that is killed."""

    path: Path

    def next_id(self):
        """It changes only every few notes, so clients often race to add the same part."""
        return str(self.path.stat().st_size // 50)

    def note(self, event, id):
        with self.path.open("a") as file:
            file.write(f"{event} {id}\n")

    def _ids(self, *events):
        notes = map(str.split, self.path.read_text().splitlines())
        return Counter(id for event, id in notes if event in events)

    def audit(self, gpu):
        """Adds the parts whose senders never had an answer, and checks the total of all."""
        total, sent, answered = open_total(gpu), self._ids("sent"), self._ids("added", "known")
        assert answered.keys() <= set(total.ids()) <= sent.keys()
        for id in sent.keys() - answered.keys():
            self.note("added" if total.add(part(id), id=id) else "known", id)
        assert [id for id, times in self._ids("added").items() if times > 1] == []
        results = {name: column.tolist() for name, column in total.result().items()}
        assert results == cases.answer_of(np.concatenate(list(map(part, sent))), STATISTICS, 0)
        return len(sent)
