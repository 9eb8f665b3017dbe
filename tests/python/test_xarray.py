"""The accessor's bits, its own rules, and what it refuses."""

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from exact import PAIRS, STATISTICS, assert_same
from xarray.groupers import BinGrouper, SeasonGrouper, SeasonResampler, UniqueGrouper

import gpureduce.xarray

RANDOM = np.random.default_rng(0)
VALUES = RANDOM.standard_normal((24, 4, 6)) * 10.0 ** RANDOM.integers(-9, 9, (24, 4, 6))
CUBE = xr.DataArray(
    VALUES,
    {"time": pd.date_range("2020-01-01", periods=24, freq="MS"), "y": [3, 2, 1, 0]},
    ("time", "y", "x"),
    name="t",
)
MONTH = np.arange(24) % 12
ALL = [*STATISTICS, "rms", "count_nonzero", "count_inf", "count_nan"]
NAN = np.nan


def never(*_, **__):
    raise AssertionError("it was computed")


@pytest.fixture(params=["in memory", "lazy"])
def ask(request, gpu):
    """Gives the values of a question about an array, which stays lazy if it is."""

    def values(x, question):
        lazy = request.param == "lazy"
        x = x.copy(data=x.chunk({x.dims[0]: 5, x.dims[-1]: 3}).data) if lazy else x
        with dask.config.set(scheduler=never):
            result = question(x.gpureduce(gpu))
        results = result if isinstance(result, dict) else {"": result}
        (computed,) = dask.compute(results)
        for name, each in results.items():
            assert (each.chunks is not None, each.dtype) == (lazy, computed[name].dtype)
        arrays = {name: each.values for name, each in computed.items()}
        return arrays.get("", arrays)

    return values


def series(values, dates):
    return xr.DataArray(values, {"time": pd.to_datetime(dates)}, "time")


def spring(values):
    return series(values, ["2020-01-05", "2020-01-20", "2020-04-02", "2020-04-30"])


def test_the_bits_are_those_of_the_plain_client(gpu, ask):
    assert_same(ask(CUBE, lambda t: t.stats(ALL, "y", ddof=1)), gpu.stats(VALUES, ALL, 1, ddof=1))
    monthly = {"axis": 0, "groups": MONTH, "num_groups": 12}
    actual = ask(CUBE, lambda t: t.groupby("time.month").stats(ALL))
    assert_same(actual, gpu.stats(VALUES, ALL, **monthly))
    actual = ask(CUBE, lambda t: t.groupby("time.month").quantile([0.1, 0.7]))
    assert_same(actual, np.moveaxis(gpu.quantile(VALUES, [0.1, 0.7], **monthly), 0, -1))
    actual = ask(CUBE, lambda t: t.resample(time="YS").median(["time", "x"], result_dtype="f4"))
    assert_same(actual, gpu.median(VALUES, (0, 2), segment_size=12, result_dtype="f4"))


@pytest.mark.parametrize("shape", [(3, 4, 5, 6), (3, 2, 1, 20_000)])
def test_the_order_of_sending_does_not_show(gpu, shape):
    x = xr.DataArray(RANDOM.integers(0, 3, shape), dims=list("abcd"))
    keys = xr.DataArray([1, 0, 1], dims="a", name="k")
    actual = x.gpureduce(gpu).groupby(keys).sum(["a", "c"])
    assert actual.dims == ("k", "b", "d")
    assert_same(actual.values, gpu.sum(x.values, (0, 2), groups=keys.values, num_groups=2))
    at = x.gpureduce(gpu).argmax(["c", "a"])
    xr.testing.assert_identical(xr.Dataset(at), xr.Dataset(x.argmax(["c", "a"])))


def test_each_method_gives_its_own_statistic(gpu):
    x, y = CUBE.where(CUBE < 1e3).where(CUBE > -1e3, 0), CUBE[:, 0, 0].drop_vars("y")
    x[0, 0, 0] = np.inf
    expected = gpu.stats(x.values, ALL + PAIRS, 0, other=y.values, skipna=True, ddof=1)
    for name, values in expected.items():
        options = {"ddof": 1} if name in ("var", "std") else {}
        method = getattr(x.gpureduce(gpu), name)
        assert_same(method(*[y][: name in PAIRS], "time", **options).values, values)


def test_operands_and_keys_follow_their_labels(gpu, ask):
    area = xr.DataArray([1.0, 2.0, 4.0, 8.0], {"y": [0, 1, 2, 3]})
    land, other = CUBE[0].drop_vars("time") > 0, CUBE[::-1, 0, 0].drop_vars("y")[2:]
    actual = ask(
        CUBE,
        lambda t: (
            t.weighted(area)
            .groupby("time.month")
            .rms(..., where=land.T[:, ::-1], minus=other, absolute=True)
        ),
    )
    expected = gpu.rms(
        VALUES[:22],
        (0, 1, 2),
        groups=MONTH[:22],
        num_groups=12,
        weights=[[[8], [4], [2], [1]]],
        where=land.values[None],
        minus=VALUES[:22, :1, :1],
    )
    assert_same(actual, expected)


def test_keys_lend_their_labels_to_values_that_have_none(gpu):
    x = xr.DataArray([1, 10, 100], dims="x").gpureduce(gpu)
    keys = xr.DataArray([0, 0, 1], {"x": list("abc")}, name="k")
    weights = xr.DataArray([4, 2, 1], {"x": list("cba")})
    assert x.groupby(keys).weighted(weights).sum().values.tolist() == [21, 400]
    with pytest.raises(gpureduce.InvalidArgumentError, match="of each other"):
        x.groupby([keys, weights])


def test_keys_of_two_dimensions(gpu, ask):
    keys = np.arange(24 * 6).reshape(6, 24) % 5
    basin = xr.DataArray(keys, dims=("x", "time"), name="basin")
    weights = xr.DataArray(np.arange(6.0), dims="x")
    flat = VALUES.transpose(1, 2, 0).reshape(4, -1)
    groups = {"axis": 1, "groups": keys.ravel(), "num_groups": 5}
    expected = gpu.mean(flat, weights=np.repeat(weights.values, 24), **groups)
    assert_same(ask(CUBE, lambda t: t.groupby(basin).weighted(weights).mean()), expected)

    at = ask(CUBE, lambda t: t.groupby(basin).argmax())
    assert_same(VALUES[at["time"], np.arange(4)[:, None], at["x"]], gpu.max(flat, **groups))

    sums = CUBE.gpureduce(gpu).groupby(basin).sum("time")
    assert sums.dims == ("y", "x", "basin")
    assert_same(sums.values[:, 2], gpu.sum(VALUES[..., 2].T, 1, groups=keys[2], num_groups=5))


def test_lazy_keys_make_a_lazy_result(gpu):
    x = xr.DataArray([1, 2, 4, 8], {"k": ("x", dask.array.from_array([5, 3, 5, 9], 3))}, "x")
    with dask.config.set(scheduler=never):
        sums = x.gpureduce(gpu).groupby(k=UniqueGrouper(labels=np.array([5, 4, 3]))).sum()
    assert list(sums.k) == [5, 4, 3]
    assert_same(sums.values, np.array([5, NAN, 2]))


def test_an_empty_bin_is_nan_but_its_count_is_an_integer(ask):
    names = ["mean", "sum", "max", "norm", "count", "count_nan"]
    actual = ask(spring([1, 2, 7, 10]), lambda t: t.resample(time="MS").stats(names))
    expected = {
        "mean": [1.5, NAN, NAN, 8.5],
        "sum": [3, NAN, NAN, 17],
        "max": [2, NAN, NAN, 10],
        "norm": [5**0.5, NAN, NAN, 149**0.5],
        "count": [2, 0, 0, 2],
        "count_nan": [0, 0, 0, 0],
    }
    assert_same(actual, {name: np.array(values) for name, values in expected.items()})


def test_a_bin_of_nans_sums_to_zero_unless_min_count_is_given(ask):
    x = spring([NAN, NAN, 7, NAN])
    assert_same(ask(x, lambda t: t.resample(time="MS").sum()), np.array([0, NAN, NAN, 7]))
    actual = ask(x, lambda t: t.resample(time="MS").sum(min_count=1))
    assert_same(actual, np.array([NAN, NAN, NAN, 7]))


def test_integers_stay_whole_unless_an_output_can_be_empty(ask):
    x = spring([2**60 + 1, 2, 7, 10])
    actual = ask(x, lambda t: t.resample(time="QS").stats(["sum", "max"], min_count=2))
    assert_same(actual, {"sum": np.array([2**60 + 3, 17]), "max": np.array([2**60 + 1, 10])})
    assert_same(ask(x, lambda t: t.sum(min_count=5)), np.array(NAN))
    actual = ask(x, lambda t: t.resample(time="QS").min(missing=[7, 10]))
    assert_same(actual, np.array([2, NAN]))
    actual = ask(x > 5, lambda t: t.stats(["sum", "max"]))
    assert_same(actual, {"sum": np.array(3), "max": np.array(True)})


def test_the_position_of_nothing_is_an_error(ask):
    assert list(ask(spring([1, 2, 10, 7]), lambda t: t.resample(time="QS").argmax())) == [1, 2]
    with pytest.raises(ValueError, match="has no argmax"):
        ask(spring([1, 2, 7, 10]), lambda t: t.resample(time="MS").argmax())
    with pytest.raises(ValueError, match="has no argmin"):
        ask(spring([NAN] * 4), lambda t: t.argmin("time"))


def test_a_dataset_repeats_what_has_no_groups_and_warns_of_what_it_leaves_out(gpu):
    members = {"t": spring([1, 2, 7, 10]), "depth": ("y", [5, 6]), "note": ("time", list("abcd"))}
    dataset = xr.Dataset(members | {"source": "buoy"})
    quarters = dataset.gpureduce(gpu).resample(time="QS")
    with pytest.warns(UserWarning, match="'note' is left out") as caught:
        results = quarters.stats(["sum", "std"])
    assert caught[0].filename == __file__
    assert list(results["sum"]) == ["t", "depth", "source"]
    assert results["sum"].depth.values.tolist() == [[5, 6], [5, 6]]
    assert results["std"].depth.values.tolist() == [[0, 0], [0, 0]]
    assert quarters.count().note.values.tolist() == [2, 2]
    assert quarters.max("y").depth.values.tolist() == [6] * 4


def test_a_coordinate_of_the_weights_does_not_displace_a_variable(gpu):
    weights = xr.DataArray([1, 3], {"depth": 0}, "x")
    assert xr.Dataset({"depth": ("x", [4, 8])}).gpureduce(gpu).weighted(weights).mean().depth == 7


def test_variables_of_the_types_of_pandas(gpu):
    dataset = xr.Dataset({"t": spring([1, 2, 7, 10]), "kind": ("y", pd.Categorical(["a", None]))})
    quarters = dataset.gpureduce(gpu).resample(time="QS")
    with pytest.warns(UserWarning, match="'kind' is left out"):
        assert list(quarters.mean()) == ["t"]
    assert quarters.count(...).kind.values.tolist() == [1, 1]


def test_a_client_is_not_left_in_the_accessor_that_xarray_caches(server, monkeypatch):
    monkeypatch.setenv("GPUREDUCE_SERVER", server.address)
    x = xr.DataArray([1e100, 1.0, -1e100])
    with gpureduce.connect(server.address) as closed:
        accessor = x.gpureduce(closed)
    with pytest.raises(gpureduce.Error):
        accessor.sum()
    assert x.gpureduce.sum() == 1


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (lambda t: t.mean("tim"), "no dimension 'tim'"),
        (lambda t: t.mean(["x", "x"]), "'x' twice"),
        (lambda t: t.mean(axis=0), "unknown option 'axis'"),
        (lambda t: t.mean(ddof=1), "ddof is only for"),
        (lambda t: t.mean(min_count=1), "min_count is only for sum"),
        (lambda t: t.median(minus=CUBE), "unknown option 'minus'"),
        (lambda t: t.quantile(0.5, method="lower"), "only 'linear'"),
        (lambda t: t.stats(["cov", "var"], other=CUBE), "name one"),
        (lambda t: t.corr(VALUES), "y must be a DataArray"),
        (lambda t: t.slope(CUBE.time), "y holds times"),
        (lambda t: t.mean(where=CUBE[..., 1:] > 0), "cannot align where"),
        (lambda t: t.weighted(CUBE.where(CUBE > 0)), "missing values"),
        (lambda t: t.weighted(CUBE.where(CUBE > 0).chunk()).sum().compute(), "missing values"),
        (lambda t: t.weighted(CUBE).median(), "median takes no weights"),
        (lambda t: t.weighted(CUBE).weighted(CUBE), "weighted already"),
        (lambda t: t.groupby("y").groupby("x"), "grouped already"),
        (lambda t: t.groupby("zone"), "no variable or dimension 'zone'"),
        (lambda t: t.groupby(MONTH), "not ndarray"),
        (lambda t: t.groupby(CUBE.y[::-1]), "labels of the values"),
        (lambda t: t.groupby(CUBE.y.rename("x")).sum(), "two dimensions named 'x'"),
        (lambda t: t.groupby(["y", "y"]), "two keys are named 'y'"),
        (lambda t: t.groupby(squeeze=False), "squeeze=False is neither"),
        (lambda t: t.groupby(y=BinGrouper([8, 9])), "cannot group by 'y'"),
        (lambda t: t.groupby(time=SeasonGrouper(["DJFM", "MAMJ"])), "overlap"),
        (lambda t: t.resample(time="MS", skipna=True), "unknown option 'skipna'"),
        (lambda t: t.resample(time=SeasonResampler(["JF"]), closed="left"), "takes no closed"),
    ],
)
def test_refusals(gpu, question, message):
    with pytest.raises(gpureduce.InvalidArgumentError, match=message):
        question(CUBE.gpureduce(gpu))


def test_seasons_are_not_mislabelled_after_a_gap(gpu):
    x = series([1, 2, 4], ["2020-01-05", "2020-07-05", "2020-10-05"])
    seasons = SeasonResampler(["JFM", "AMJ", "JAS", "OND"], drop_incomplete=False)
    with pytest.raises(gpureduce.InvalidArgumentError, match="mislabel"):
        x.gpureduce(gpu).resample(time=seasons)
