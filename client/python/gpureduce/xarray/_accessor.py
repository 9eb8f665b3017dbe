"""The accessor's public methods."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypedDict

import xarray as xr
from numpy.typing import ArrayLike, DTypeLike

from gpureduce import _filters
from gpureduce._client import Client
from gpureduce._errors import check_options, invalid
from gpureduce._question import Statistics, statistic_names
from gpureduce.xarray import _grouping, _objects
from gpureduce.xarray._grouping import Grouping
from gpureduce.xarray._objects import Dims
from gpureduce.xarray._variables import Reduction

if TYPE_CHECKING:
    from typing_extensions import Unpack


class QuantileOptions(TypedDict, total=False):
    skipna: bool | None
    keep_attrs: bool | None
    where: xr.DataArray | None
    missing: ArrayLike | None
    valid_range: Sequence[float] | None
    result_dtype: DTypeLike | None


class Options(QuantileOptions, total=False):
    ddof: int
    min_count: int | None
    minus: xr.DataArray | None
    other: xr.DataArray | None
    absolute: bool


_WEIGHTED = ("count", "sum", "mean", "var", "std", "rms")
_ONLY_FOR = {"ddof": ("var", "std", "cov"), "min_count": ("sum",)}


@dataclass(frozen=True, eq=False, repr=False)
class Accessor:
    """Exact reductions of a `DataArray`, or of each variable of a `Dataset`, with their labels.

    The statistics are those of `Client`, with `dim` in place of `axis`. By default that is every
    dimension, or after `groupby` and `resample` those of the keys. They take these options:
        skipna: Leaves out NaNs. By default it is set if there are floats.
        keep_attrs: As in xarray.
        ddof: For var, std and cov. By default 0, but 1 for cov.
        min_count: A sum of fewer values is NaN.
        where, minus, other: DataArrays, which are aligned and broadcast as in xarray's arithmetic.
        absolute, missing, valid_range, result_dtype: As in `Client`.
    """

    _object: xr.DataArray | xr.Dataset
    _client: Client | None = None
    _grouping: Grouping | None = None
    _weights: xr.DataArray | None = None

    def __call__(self, client: Client) -> Accessor:
        """A new accessor that asks this client, rather than one from `connect()`."""
        if not isinstance(client, Client):
            raise invalid(f"expected a gpureduce.Client, not {type(client).__name__}")
        return replace(self, _client=client)

    def groupby(self, group: Any = None, **groupers: Any) -> Accessor:
        """Groups by a name, a DataArray or a list of those, or by names with xarray's groupers."""
        return self._grouped(_grouping.by_keys(self._object, group, groupers))

    def groupby_bins(self, group: Any, bins: Any, **options: Any) -> Accessor:
        """Groups by intervals of a name or a DataArray. The options are xarray's `BinGrouper`'s."""
        return self._grouped(_grouping.by_bins(self._object, group, bins, options))

    def resample(self, indexer: Mapping[Hashable, Any] | None = None, **options: Any) -> Accessor:
        """Groups by periods, as in `resample(time="MS")`, or by one of xarray's resamplers.

        It takes xarray's `closed`, `label`, `offset` and `origin`.
        """
        return self._grouped(_grouping.by_periods(self._object, indexer, options))

    def weighted(self, weights: xr.DataArray) -> Accessor:
        """Weights sum, mean, var, std and rms. It combines with `groupby` and `resample`."""
        if self._weights is not None:
            raise invalid("it is weighted already: multiply the weights, and give them at once")
        return replace(self, _weights=_objects.checked_weights(weights))

    def stats(
        self, statistics: Statistics, dim: Dims = None, **options: Unpack[Options]
    ) -> dict[str, Any]:
        """Any set of statistics from one pass, by name."""
        names = list(dict.fromkeys(statistic_names(statistics)))
        check_options(options, Options.__annotations__)
        for option, takers in _ONLY_FOR.items():
            if option in options and not set(takers).intersection(names):
                raise invalid(f"{option} is only for {', '.join(takers)}")
        given: dict[str, Any] = dict(options)
        if "cov" in names and "ddof" not in given:
            if {"var", "std"}.intersection(names):
                raise invalid("ddof is 1 by default for cov, but 0 for var and std: name one")
            given["ddof"] = 1
        return self._reduce(Reduction(names, given, self._client), dim)

    def quantile(
        self,
        q: ArrayLike,
        dim: Dims = None,
        *,
        method: str = "linear",
        **options: Unpack[QuantileOptions],
    ) -> Any:
        """Exact quantiles, with q as the coordinate "quantile"."""
        if method != "linear":
            raise invalid(f"method is {method!r}, but only 'linear' is supported")
        _filters.fractions(q)  # A worker would find a bad one only once it is computed.
        return self._selected("quantile", q, dim, options)

    def median(self, dim: Dims = None, **options: Unpack[QuantileOptions]) -> Any:
        """The quantile 0.5, without that coordinate."""
        return self._selected("median", 0.5, dim, options)

    def count(self, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The number of values used, which is an integer even for an empty bin."""
        return self.stats("count", dim, **options)["count"]

    def sum(self, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The total."""
        return self.stats("sum", dim, **options)["sum"]

    def mean(self, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The arithmetic mean."""
        return self.stats("mean", dim, **options)["mean"]

    def var(self, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The variance."""
        return self.stats("var", dim, **options)["var"]

    def std(self, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The standard deviation."""
        return self.stats("std", dim, **options)["std"]

    def norm(self, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The Euclidean norm."""
        return self.stats("norm", dim, **options)["norm"]

    def rms(self, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The root mean square."""
        return self.stats("rms", dim, **options)["rms"]

    def min(self, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The least value."""
        return self.stats("min", dim, **options)["min"]

    def max(self, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The greatest value."""
        return self.stats("max", dim, **options)["max"]

    def argmin(self, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The position of the least value; for a list of dimensions, a dict of positions."""
        return self.stats("argmin", dim, **options)["argmin"]

    def argmax(self, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The position of the greatest value; for a list of dimensions, a dict of positions."""
        return self.stats("argmax", dim, **options)["argmax"]

    def count_nonzero(self, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The number of values used that are not zero."""
        return self.stats("count_nonzero", dim, **options)["count_nonzero"]

    def count_inf(self, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The number of infinite values."""
        return self.stats("count_inf", dim, **options)["count_inf"]

    def count_nan(self, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The number of NaNs, with or without skipna."""
        return self.stats("count_nan", dim, **options)["count_nan"]

    def cov(self, y: xr.DataArray, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The covariance with `y`."""
        return self._paired("cov", y, dim, options)

    def corr(self, y: xr.DataArray, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """Pearson's correlation with `y`."""
        return self._paired("corr", y, dim, options)

    def slope(self, y: xr.DataArray, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The least-squares slope of these values against `y`."""
        return self._paired("slope", y, dim, options)

    def intercept(self, y: xr.DataArray, dim: Dims = None, **options: Unpack[Options]) -> Any:
        """The value of that line where `y` is 0."""
        return self._paired("intercept", y, dim, options)

    def _paired(self, name: str, y: xr.DataArray, dim: Dims, options: Options) -> Any:
        if "other" in options:
            raise invalid(f"{name} takes its second array as y, so it takes no other")
        options["other"] = _objects.checked_operand("y", y)
        if y.dtype.kind in "MmO" and hasattr(y, "dt"):
            raise invalid("y holds times: give numbers in the unit that you want, as y.dt.year is")
        return self.stats(name, dim, **options)[name]

    def _selected(self, name: str, q: ArrayLike, dim: Dims, options: QuantileOptions) -> Any:
        check_options(options, QuantileOptions.__annotations__)
        return self._reduce(Reduction([name], dict(options), self._client, q), dim)[name]

    def _grouped(self, grouping: Grouping) -> Accessor:
        if self._grouping is not None:
            raise invalid("it is grouped already: give groupby all the keys at once")
        return replace(self, _grouping=grouping)

    def _reduce(self, reduction: Reduction, dim: Dims) -> dict[str, Any]:
        if self._weights is not None:
            for name in reduction.statistics:
                if name not in _WEIGHTED:
                    raise invalid(f"{name} takes no weights: only {', '.join(_WEIGHTED)} do")
            reduction = replace(reduction, options=reduction.options | {"weights": self._weights})
        return _objects.reduce(self._object, reduction, dim, self._grouping)
