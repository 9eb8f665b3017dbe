"""The accessor against xarray's own methods, on random labelled arrays."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import seeded
from xarray.groupers import BinGrouper, SeasonGrouper, SeasonResampler, UniqueGrouper

import gpureduce.xarray  # noqa: F401

# xarray warns of outputs with too few values.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DIMS = ("time", "y", "x")
SHARED = ["count", "sum", "mean", "var", "std", "min", "max", "median", "quantile"]
GROUPINGS = {
    "month": lambda x: x.groupby("time.month"),
    "text": lambda x: x.groupby("zone"),
    "dimension": lambda x: x.groupby("y"),
    "bare dimension": lambda x: x.groupby("x"),
    "map": lambda x: x.groupby("basin"),
    "bins": lambda x: x.groupby(y=BinGrouper([0, 15, 16, 40])),
    "bins of a map": lambda x: x.groupby_bins("basin", [0, 1, 3], right=False),
    "seasons": lambda x: x.groupby(time=SeasonGrouper(["DJF", "MAM", "JJASON"])),
    "labels": lambda x: x.groupby(basin=UniqueGrouper(labels=np.array([2.0, 7.0, 0.0]))),
    "two on one dimension": lambda x: x.groupby(["time.year", "time.season"]),
    "two on two": lambda x: x.groupby(["zone", "time.season"]),
    "months": lambda x: x.resample(time="MS"),
    "quarters": lambda x: x.resample(time="QE", closed="left", label="right"),
    "whole seasons": lambda x: x.resample(
        time=SeasonResampler(["JFMAMJ", "JASOND"], drop_incomplete=False)
    ),
}


@st.composite
def cubes(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    calendar = draw(st.sampled_from(["standard", "noleap", "360_day"]))
    time = xr.date_range(
        "2000-11-20", periods=9, freq=draw(st.sampled_from(["9D", "47D"])), calendar=calendar
    )
    values = random.normal(0, 30, (9, 3, 4)).astype(draw(st.sampled_from(["f8", "f8", "i8"])))
    if values.dtype.kind == "f":
        values[random.random(values.shape) < draw(st.sampled_from([0, 0.1, 0.8]))] = np.nan
    basin = np.array([[0, 2, 2, np.nan], [1, 0, 2, 2], [0, 0, 1, np.nan]])
    coords = {
        "time": ("time", time, {"axis": "T"}),
        "y": ("y", [30, 20, 10], {"units": "degrees"}),
        "zone": ("y", ["warm", "cold", "warm"]),
        "basin": (("y", "x"), basin, {"source": "map"}),
        "height": 2.0,
    }
    cube = xr.DataArray(values, coords, DIMS, draw(st.sampled_from(["t", None])), {"units": "K"})
    return cube.transpose(*draw(st.permutations(DIMS)))


@st.composite
def calls(draw, names):
    name = draw(st.sampled_from(names))
    options = {"keep_attrs": draw(st.sampled_from([None, True, False]))}
    if name != "count":
        options["skipna"] = draw(st.sampled_from([None, None, True, False]))
    if name == "quantile":
        options["keep_attrs"] = None  # xarray's quantile keeps them even when told not to.
        options["q"] = draw(st.sampled_from([0.25, [0.9, 0.5], [0.1]]))
    return name, options


dims = st.one_of(
    st.sampled_from([None, ..., *DIMS]), st.lists(st.sampled_from(DIMS), min_size=1, unique=True)
)
rarely = st.sampled_from([False, False, False, True])


def ours(gpu, x, lazy):
    if lazy:  # The coordinates stay in memory, so that they can be keys.
        x = x.chunk(time=4, y=2).assign_coords(x.coords)
    return x.gpureduce(gpu)


def assert_agrees(actual, expected):
    actual = actual.compute()
    xr.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)
    xr.testing.assert_identical(xr.zeros_like(actual, float), xr.zeros_like(expected, float))


@settings(seeded, max_examples=60)
@given(cubes(), calls(SHARED), dims, rarely, rarely)
def test_reductions(gpu, x, call, dim, as_dataset, lazy):
    name, options = call
    if as_dataset:
        members = {"a": x, "b": x.isel(time=0, drop=True), "c": x.isel(y=0, x=0, drop=True)}
        x = xr.Dataset(members, attrs={"title": "three"})
    actual = getattr(ours(gpu, x, lazy), name)(dim=dim, **options)
    assert_agrees(actual, getattr(x, name)(dim=dim, **options))


@settings(seeded, max_examples=25)
@given(cubes(), calls(["argmin", "argmax"]), dims.filter(lambda dim: dim is not None), rarely)
def test_positions(gpu, x, call, dim, lazy):
    name, options = call
    x = (x // 40).fillna(0)  # Many ties
    actual = getattr(ours(gpu, x, lazy), name)(dim, **options)
    expected = getattr(x, name)(dim, **options)
    if isinstance(dim, str):
        actual, expected = {dim: actual}, {dim: expected}
    assert list(actual) == list(expected)
    for key in expected:
        xr.testing.assert_identical(actual[key].compute(), expected[key])


@pytest.mark.parametrize("grouping", GROUPINGS)
@settings(seeded, max_examples=8)
@given(cubes(), calls(SHARED), st.sampled_from([None, None, ...]), rarely, rarely)
def test_groups(gpu, grouping, x, call, dim, as_dataset, lazy):
    name, options = call
    if grouping in ("dimension", "bare dimension"):  # With flox, xarray trips over these.
        x = x.drop_vars(["zone", "basin"])
    if as_dataset:
        x = xr.Dataset({"a": x, "b": -x.transpose()}, attrs={"title": "two"})
    actual = getattr(GROUPINGS[grouping](ours(gpu, x, lazy)), name)(dim=dim, **options)
    # With flox, an empty bin of integers may be the least int64.
    expected = getattr(GROUPINGS[grouping](x.astype(float)), name)(dim=dim, **options)
    if options["keep_attrs"] is False:  # With flox, some coordinates lose their attributes too.
        for key in expected.coords.keys() & x.coords.keys():
            expected[key].attrs = x[key].attrs
    if name == "count":
        expected = expected.fillna(0)
    assert_agrees(actual, expected)


@st.composite
def companions(draw, x):
    """An array on some of the dimensions and some of the labels of `x`, in another order."""
    other = x.isel({dim: 0 for dim in draw(st.sets(st.sampled_from(DIMS), max_size=2))}, drop=True)
    other = other.isel(y=[2, 0], time=slice(None, 1, -1), missing_dims="ignore").transpose()
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    other = other.copy(data=random.random(other.shape)).rename(draw(st.sampled_from("tu")))
    return other.expand_dims(run=[1, 2]) if draw(rarely) else other


@settings(seeded, max_examples=40)
@given(cubes(), calls(["sum", "mean", "var", "std"]), dims, rarely, st.data())
def test_weights(gpu, x, call, dim, lazy, data):
    name, options = call
    weights = data.draw(companions(x))
    actual = getattr(ours(gpu, x, lazy).weighted(weights), name)(dim, **options)
    dim = None if dim is ... else dim  # xarray does not take both spellings here.
    assert_agrees(actual, getattr(x.weighted(weights), name)(dim, **options))


@settings(seeded, max_examples=30)
@given(cubes(), st.sampled_from(["cov", "corr"]), st.sampled_from([None, "time"]), st.data())
def test_pairs(gpu, x, name, dim, data):
    y = data.draw(companions(x).filter(lambda y: "time" in y.dims))
    y.attrs = data.draw(st.sampled_from([{}, {"units": "m"}, {"units": "K", "source": "buoy"}]))
    actual = getattr(ours(gpu, x, data.draw(rarely)), name)(y, dim)
    assert_agrees(actual, getattr(xr, name)(x, y, dim))
