"""One user of the Python package in the chaos run. An act yields once for each right answer."""

import threading
from collections import Counter

import array_acts
import journal
import store_acts
import table_acts
from acts import HANG, TOO_SLOW
from callers import USER_TOKEN
from wire import Code

import gpureduce


def accumulate(user, gpu):
    """Sends each part twice. Journal.audit finds any that did not count exactly once."""
    notes, total = user.scene.journal, journal.open_total(gpu)
    for _ in range(3):
        id = notes.next_id()
        notes.note("sent", id)
        notes.note("added" if total.add(journal.part(id), id=id) else "known", id)
        assert not total.add(journal.part(id), id=id)
        yield


def shares(scene):
    """Each act, with its right answers for each one that the raw clients get."""
    in_bucket = {store_acts.read_bucket: 1 / 500, store_acts.rewrite_bucket: 1 / 4000}
    return {
        array_acts.paged_dataset: 1 / 800,
        array_acts.paged_array: 1 / 800,
        array_acts.shared_memory: 1 / 500,
        store_acts.read_store: 1 / 250,
        store_acts.rewrite_store: 1 / 1000,
        table_acts.table: 1 / 500,
        table_acts.resident_table: 1 / 500,
        accumulate: 1 / 250,
    } | (in_bucket if scene.in_bucket else {})


class User:
    """Its acts raise on a wrong answer. `tally` has the right ones under the name of each act."""

    def __init__(self, scene, name, seed, random):
        self.scene, self.name, self.seed, self.random = scene, name, seed, random
        self.tally = Counter()

    def perform(self, act):
        """With a client of its own, which may have too little time, or be closed in mid-call."""
        near = act is array_acts.shared_memory or self.random.random() < 0.5
        address = self.scene.socket_address if near else self.scene.address
        fate = self.random.choice([Code.DEADLINE_EXCEEDED, Code.CANCELLED, *[None] * 6])
        soon = self.random.uniform(0.001, 0.06)
        timeout = soon if fate == Code.DEADLINE_EXCEEDED else HANG
        with gpureduce.connect(address, USER_TOKEN, timeout, retry_for=HANG, connections=1) as gpu:
            closer = threading.Timer(soon, gpu.close)
            if fate == Code.CANCELLED:
                closer.start()
            try:
                for _ in act(self, gpu):
                    self.tally[act.__name__] += 1
            except gpureduce.Error as error:
                if error.code == fate:
                    self.tally[f"user_{fate.name.lower()}"] += 1
                elif any(text in str(error) for text in TOO_SLOW):
                    self.tally["stalled"] += 1
                else:
                    raise
            finally:
                closer.cancel()
