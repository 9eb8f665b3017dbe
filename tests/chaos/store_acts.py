"""The acts on chunked stores, on disk and in a bucket."""

import chunked
from wire import Code

import gpureduce


def _query(gpu, store, rows, part):
    values = gpu.dataset(store.name)[rows.start : rows.stop, chunked.COLUMNS[part]]
    return gpu.stats(values, chunked.STATISTICS, axis=1)


def _is_damage(error):
    return error.code == Code.INVALID_ARGUMENT and "damaged" in str(error)


def _read(user, gpu, store):
    for _ in range(4):
        rows = range(*sorted(user.random.sample(range(store.rows + 1), 2)))
        rows = user.random.choice([rows, rows[:5], range(store.rows)])
        part = user.random.randrange(len(chunked.COLUMNS))
        try:
            store.check(_query(gpu, store, rows, part), rows, part)
        except gpureduce.Error as error:
            if not _is_damage(error):
                raise
            user.tally["met_damage"] += 1
        else:
            yield


def _rewrite(user, gpu, store):
    """Nobody else writes meanwhile, so the server must see just what this client wrote last."""
    file, rows = user.random.choice(list(store.files.items()))
    versions = user.random.sample(range(chunked.VERSIONS), 2)
    with store.locked() as alone:
        if not alone:
            return
        store.replace(file, versions[0])
        store.check(_query(gpu, store, rows, 0), rows, 0, versions[:1])
        try:
            store.replace(file, versions[0], damaged=True)
            _query(gpu, store, rows, 0)
        except gpureduce.Error as error:
            if not _is_damage(error):
                raise
        else:
            raise AssertionError(f"{store.name} was answered, though {file} is damaged")
        finally:
            store.replace(file, versions[1])
        store.check(_query(gpu, store, rows, 0), rows, 0, versions[1:])
    yield


def read_store(user, gpu):
    return _read(user, gpu, user.random.choice(user.scene.on_disk))


def rewrite_store(user, gpu):
    return _rewrite(user, gpu, user.random.choice(user.scene.on_disk))


def read_bucket(user, gpu):
    return _read(user, gpu, user.random.choice(user.scene.in_bucket))


def rewrite_bucket(user, gpu):
    return _rewrite(user, gpu, user.random.choice(user.scene.in_bucket))
