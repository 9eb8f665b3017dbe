"""A process of clients: crowd.py SEED CLIENTS. The first line of stdin names a pickled Scene.

For each later number, the raw clients go on until they have had that many right answers, and the
users until each of their acts has had its share. It then prints their tally as JSON. After a 0 it
prints as soon as it has added a part, and goes on until it is killed. It exits with 1 at the first
wrong answer, and with 0 when stdin closes.
"""

import json
import math
import os
import pickle
import sys
import threading
import time
import traceback
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

import acts
import buffer_acts
import dataset_acts
import users
from cases import Repertoire

USERS = 4
RAW_ACTS = acts.ACTS | dataset_acts.ACTS | buffer_acts.ACTS


def exit_with_traceback(failure):
    traceback.print_exception(failure.exc_value)
    os._exit(1)


class Crowd:
    def __init__(self, scene, seed, count):
        random = Random(seed)
        repertoire, own = Repertoire(random), random.getrandbits(32)
        self.raw = [acts.Client(scene, repertoire, Random(f"{seed}/{i}")) for i in range(count)]
        names = [f"{seed}/user{i}" for i in range(USERS)]
        self.users = [users.User(scene, name, own, Random(name)) for name in names]
        self.shares = users.shares(scene)
        self._under_way = []

    def run_round(self, quota):
        self._run(partial(self._run_raw, quota), partial(self._run_user, quota))
        everyone = self.raw + self.users
        tally = sum((each.tally for each in everyone), Counter())
        for each in everyone:
            each.tally.clear()
        for client in self.raw:
            client.hoarded = None
        return tally

    def run_until_killed(self):
        """One user only adds, so that the kill is likely to come in the middle of an add."""

        def run_user(user):
            if user is not self.users[0]:
                while True:
                    user.perform(user.random.choice(list(self.shares)))
            while not user.tally["accumulate"]:
                user.perform(users.accumulate)
            print("{}", flush=True)
            while True:
                user.perform(users.accumulate)

        self._run(partial(self._run_raw, math.inf), run_user)

    def _run(self, run_raw, run_user):
        threads = [threading.Thread(target=run_raw, args=[client]) for client in self.raw]
        threads += [threading.Thread(target=run_user, args=[user]) for user in self.users]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def _right(self):
        return sum(client.tally["right"] for client in self.raw)

    def _run_raw(self, quota, client):
        while self._right() < quota:
            client.take_turn(RAW_ACTS)

    def _behind(self, right):
        """The acts that have not had their share of so many answers, if those under way get one."""
        return [
            act
            for act, share in self.shares.items()
            if self._under_way.count(act) + sum(user.tally[act.__name__] for user in self.users)
            < share * right
        ]

    def _run_user(self, quota, user):
        """It keeps a little ahead of the raw clients, so that its acts meet theirs throughout."""
        fruitless = Counter()
        while self._behind(quota):
            if not (behind := self._behind(min(quota, self._right() + quota / 10))):
                time.sleep(0.1)
                continue
            act = user.random.choice(behind)
            before, began = user.tally[act.__name__], time.monotonic()
            self._under_way.append(act)
            user.perform(act)
            self._under_way.remove(act)
            if user.tally[act.__name__] > before:
                del fruitless[act]
                continue
            time.sleep(0.1)
            fruitless[act] += time.monotonic() - began
            assert fruitless[act] < acts.HANG, f"{act.__name__} gives no answer"


def main(seed, count):
    threading.excepthook = exit_with_traceback
    crowd = Crowd(pickle.loads(Path(input()).read_bytes()), seed, int(count))
    print("{}", flush=True)
    for quota in map(int, sys.stdin):
        print(json.dumps(crowd.run_round(quota) if quota else crowd.run_until_killed()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
