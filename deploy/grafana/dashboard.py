"""The source of the Grafana dashboard. `./run test-deploy dashboard` writes it into the chart."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import TypeAlias, TypeVar

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, table
from grafana_foundation_sdk.builders import timeseries as series
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode, HeatmapColorScale
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = TypeVar("Panel", series.Panel, stat.Panel, heatmap.Panel, table.Panel)
AnyPanel: TypeAlias = series.Panel | stat.Panel | heatmap.Panel | table.Panel

SOURCE = style.DataSourceRef(type_val="prometheus", uid="${datasource}")
REPLICAS = 'job="$job", instance=~"$instance"'
JOBS = "request_duration_seconds"
STAGES = "stage_duration_seconds"
OK = 'code="OK"'
REDUCTIONS = 'method=~"Reduce|ReduceStream|Merge"'
DATASET_CALLS = 'method=~"Put|Get|List|Delete|ListFiles|GetGroup|Fetch"'
# What GpureduceErrors counts. A client that seeks an upload asks each replica in turn.
WORK = 'method!~"Get|List|Delete", code!="NOT_FOUND"'


def select(metric: str, *matchers: str) -> str:
    return f"gpureduce_{metric}{{{', '.join([REPLICAS, *matchers])}}}"


def rate(metric: str, *matchers: str, by: str = "") -> str:
    total = f"sum by ({by}) " if by else "sum"
    return f"{total}(rate({select(metric, *matchers)}[$__rate_interval]))"


def quantile(q: float, histogram: str, *matchers: str, by: str = "") -> str:
    buckets = rate(f"{histogram}_bucket", *matchers, by=f"{by}, le" if by else "le")
    return f"histogram_quantile({q}, {buckets})"


def mean(histogram: str, by: str = "") -> str:
    return f"{rate(f'{histogram}_sum', by=by)} / {rate(f'{histogram}_count', by=by)}"


def share_of_limit(gauge: str, resource: str) -> str:
    limit = select("limit", f'resource="{resource}"')
    return f"max_over_time({select(gauge)}[$__rate_interval]) / ignoring (resource) {limit}"


def query(expression: str, ref: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).ref_id(ref).expr(expression)


def describe(panel: Panel, title: str, description: str, unit: str) -> Panel:
    return panel.title(title).description(description).unit(unit).datasource(SOURCE)


def thresholds(*steps: tuple[float | None, str]) -> dashboard.ThresholdsConfig:
    colours = [model.Threshold(value=value, color=colour) for value, colour in steps]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(colours)


def number(title: str, description: str, unit: str, expression: str) -> stat.Panel:
    """The present value. An instant query shows nothing, not a stale number, once replicas go."""
    return (
        describe(stat.Panel(), title, description, unit)
        .with_target(query(expression).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(style.BigValueGraphMode.NONE)
        .thresholds(thresholds((None, "text")))
        .span(4)
        .height(4)
    )


def graph(title: str, description: str, unit: str, lines: dict[str, str]) -> series.Panel:
    """Lines over time. `lines` maps each legend to its expression."""
    panel = describe(series.Panel(), title, description, unit).span(8).height(8)
    if unit != "s":  # Times go on a logarithmic axis, which has no zero.
        panel.min(0)
    for index, (legend, expression) in enumerate(lines.items()):
        panel.with_target(query(expression, chr(ord("A") + index)).legend_format(legend).range())
    legend_options = common.VizLegendOptions().show_legend(True).calcs([])
    return (
        panel.legend(legend_options.placement(style.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI))
        .show_points(style.VisibilityMode.NEVER)
    )


def latency(title: str, description: str, lines: dict[str, str]) -> series.Panel:
    scale = common.ScaleDistributionConfig().type(style.ScaleDistribution.LOG).log(10)
    return graph(title, description, "s", lines).scale_distribution(scale)


def fill(title: str, description: str, expression: str, alert_at: float) -> series.Panel:
    """Each replica's use of something limited, with a line where its alert starts."""
    line = common.GraphThresholdsStyleConfig().mode(style.GraphThresholdsStyleMode.DASHED)
    return (
        graph(title, description, "percentunit", {"{{instance}}": expression})
        .thresholds(thresholds((None, "transparent"), (alert_at, "red")))
        .thresholds_style(line)
        .axis_soft_max(1)
        .span(6)
    )


def health() -> Iterator[AnyPanel]:
    jobs = f"{JOBS}_count"
    faultless = rate(jobs, WORK, 'code!~"INTERNAL|UNAVAILABLE|UNKNOWN|DATA_LOSS"')
    up = f"up{{{REPLICAS}}}"
    yield number(
        "Replicas up", "Replicas that answered the last scrape.", "none", f"sum({up})"
    ).thresholds(thresholds((None, "red"), (1, "green")))
    yield number(
        "Replicas down", "Replicas that are known but did not answer.", "none", f"sum(1 - {up})"
    ).thresholds(thresholds((None, "green"), (1, "red")))
    yield (
        number(
            "Server errors",
            "The share of jobs and uploads that fail through the server's fault.",
            "percentunit",
            f"1 - ({faultless} or vector(0)) / ({rate(jobs, WORK)} > 0)",
        )
        .thresholds(thresholds((None, "green"), (0.01, "red")))
        .no_value("idle")
    )
    yield number("Jobs", "Jobs answered, whatever the outcome.", "reqps", rate(jobs, REDUCTIONS))
    yield number("Input", "Bytes reduced, of datasets too.", "Bps", rate("input_bytes_total"))
    yield number(
        "Reduce p99",
        "The 99th percentile of successful unary calls, inside the server.",
        "s",
        quantile(0.99, JOBS, 'method="Reduce"', OK) + " >= 0",
    ).no_value("idle")
    yield graph(
        "Jobs by outcome",
        "A stream counts once for each of its jobs.",
        "reqps",
        {"{{method}} {{code}}": rate(jobs, REDUCTIONS, by="method, code") + " > 0"},
    ).span(12)
    yield graph(
        "Input by replica",
        "Uneven lines mean that clients do not spread their calls.",
        "Bps",
        {"{{instance}}": rate("input_bytes_total", by="instance")},
    ).span(12)


def speed() -> Iterator[AnyPanel]:
    yield latency(
        "Latency",
        "Successful jobs, inside the server. A streamed job includes the time to receive it.",
        {
            f"{{{{method}}}} {name}": quantile(q, JOBS, REDUCTIONS, OK, by="method") + " >= 0"
            for name, q in {"p50": 0.5, "p99": 0.99, "p99.9": 0.999}.items()
        },
    ).span(12)
    buckets = query(rate(f"{JOBS}_bucket", REDUCTIONS, OK, by="le")).format(PromQueryFormat.HEATMAP)
    colours = heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("Oranges")
    yield (
        describe(
            heatmap.Panel(),
            "Latency heat map",
            "Successful jobs a second, by duration. Separate bands are separate kinds of work.",
            "reqps",
        )
        .with_target(buckets.legend_format("{{le}}").range())
        .calculate(False)
        .color(colours.scale(HeatmapColorScale.EXPONENTIAL).exponent(0.5).steps(64))
        .filter_values(heatmap.FilterValueRange().le(1e-9))
        .y_axis(heatmap.YAxisConfig().unit("s"))
        .cell_values(heatmap.CellValues().unit("reqps"))
        .max_data_points(120)
        .span(12)
        .height(8)
    )


def stages() -> Iterator[AnyPanel]:
    yield (
        graph(
            "Mean time by stage",
            "receive: waiting for the client's input. queue: waiting for the engine. "
            "reduce: in the engine. respond: sending the answer.",
            "s",
            {"{{stage}}": mean(STAGES, by="stage")},
        )
        .stacking(common.StackingConfig().mode(style.StackingMode.NORMAL))
        .fill_opacity(30)
        .min(0)
        .span(12)
    )
    yield latency(
        "p99 by stage",
        "A rising queue stage means too little capacity; receive and respond point at clients.",
        {"{{stage}}": quantile(0.99, STAGES, by="stage")},
    ).span(12)


def batching() -> Iterator[AnyPanel]:
    yield graph(
        "Jobs in a batch",
        "No job waits for a batch to fill, so 1 is right under light load. It grows with load.",
        "short",
        {"mean": mean("batch_requests"), "p99": quantile(0.99, "batch_requests")},
    )
    yield graph(
        "Bytes in a batch",
        "Larger batches spread the engine's fixed cost over more input.",
        "bytes",
        {"mean": mean("batch_bytes"), "p99": quantile(0.99, "batch_bytes")},
    )
    yield graph(
        "Batches and kernel launches",
        "A resident kernel takes many batches for one launch. The CPU backend launches none.",
        "ops",
        {"batches": rate("batch_requests_count"), "launches": rate("kernel_launches_total")},
    )


def limits() -> Iterator[AnyPanel]:
    yield fill(
        "Engine busy",
        "The time that the engine has work. Read this, not GPU utilisation, which a resident "
        "kernel holds at 100%.",
        rate("engine_busy_seconds_total", by="instance"),
        alert_at=0.9,
    )
    yield fill(
        "Queue",
        "Input that waits for the engine, over --max-queue-bytes.",
        share_of_limit("queue_bytes", "queue_bytes"),
        alert_at=0.8,
    )
    yield fill(
        "Streams",
        "Open streams, over --max-streams.",
        share_of_limit("active_streams", "streams"),
        alert_at=0.8,
    )
    yield (
        graph(
            "State",
            "The records and results of jobs, over --max-state-bytes.",
            "percentunit",
            {"{{instance}}": share_of_limit("state_bytes", "state_bytes")},
        )
        .axis_soft_max(1)
        .span(6)
    )
    yield graph(
        "Refused",
        "Calls and jobs that the server turned away, by reason.",
        "reqps",
        {"{{reason}}": rate("rejected_total", by="reason")},
    ).span(24)


def callers() -> Iterator[AnyPanel]:
    def held(resource: str) -> dict[str, str]:
        usage = select("caller_usage", f'resource="{resource}"')
        return {"{{caller}}": f"max by (caller) (max_over_time({usage}[$__rate_interval]))"}

    yield (
        graph(
            "Engine by caller",
            "Each caller's engine time, where 100% is all of one replica's. An operator's "
            "`gpureduce jobs` lists what is running now.",
            "percentunit",
            {"{{caller}}": rate("caller_engine_seconds_total", by="caller")},
        )
        .stacking(common.StackingConfig().mode(style.StackingMode.NORMAL))
        .fill_opacity(30)
    )
    yield graph(
        "Jobs by caller",
        "Jobs and merges, whatever the outcome.",
        "reqps",
        {"{{caller}}": rate("caller_jobs_total", by="caller")},
    )
    yield graph(
        "Input by caller",
        "Bytes reduced, of datasets too.",
        "Bps",
        {"{{caller}}": rate("caller_input_bytes_total", by="caller")},
    )
    yield graph(
        "Uploads by caller",
        "On the replica where each has the most. --max-caller-dataset-bytes bounds it.",
        "bytes",
        held("dataset_bytes"),
    )
    yield graph(
        "State by caller",
        "On the replica where each has the most. --max-caller-state-bytes bounds it.",
        "bytes",
        held("state_bytes"),
    )
    yield graph(
        "Streams by caller",
        "On the replica where each has the most. --max-caller-streams bounds it.",
        "short",
        held("streams"),
    )


def datasets() -> Iterator[AnyPanel]:
    yield graph(
        "Dataset memory",
        "Uploads and cached files: GPU memory with cuda, host memory with cpu.",
        "bytes",
        {"{{instance}}": select("dataset_bytes")},
    )
    yield graph(
        "Dataset budget",
        "That memory, over --max-dataset-bytes. Cached files fill it by design, and make way for "
        "uploads. Refused shows the uploads that did not fit.",
        "percentunit",
        {"{{instance}}": share_of_limit("dataset_bytes", "dataset_bytes")},
    ).axis_soft_max(1)
    yield graph(
        "Dataset calls",
        "Queries are jobs, and not shown here. With several replicas NOT_FOUND is routine: a "
        "client that seeks an upload by name asks each in turn.",
        "reqps",
        {"{{method}} {{code}}": rate(f"{JOBS}_count", DATASET_CALLS, by="method, code") + " > 0"},
    )


def cache() -> Iterator[AnyPanel]:
    reads = "chunk_reads_total"
    hits = rate(reads, 'result="hit"', by="instance")
    yield graph(
        "Cached chunks",
        "The decoded chunks of NetCDF, HDF5 and Zarr. They count in the dataset budget, and the "
        "least recently used make way.",
        "bytes",
        {"{{instance}}": select("chunk_cache_bytes")},
    )
    yield graph(
        "Chunk reads",
        "hit: a query found the chunk in the cache. miss: it was read and decoded.",
        "ops",
        {"{{result}}": rate(reads, by="result")},
    )
    yield graph(
        "Cache hits",
        "The share of chunks found in the cache. If it stays low while the dataset budget is full, "
        "the stores in use are larger than --max-dataset-bytes.",
        "percentunit",
        {"{{instance}}": f"{hits} / ({rate(reads, by='instance')} > 0)"},
    ).axis_soft_max(1)


def backends() -> Iterator[AnyPanel]:
    columns = ["instance", "backend", "device", "version"]
    replicas = query(f"max by ({', '.join(columns)}) ({select('build_info')})")
    layout = {
        "excludeByName": {"Time": True, "Value": True},
        "indexByName": {column: index for index, column in enumerate(columns)},
    }
    yield (
        describe(table.Panel(), "Replicas", "All backends give the same bits.", "string")
        .with_target(replicas.instant().format(PromQueryFormat.TABLE))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=layout))
        .span(24)
        .height(6)
    )


def label_variable(label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def build() -> model.Dashboard:
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    instance = label_variable("instance", 'up{job="$job"}')
    everything = model.VariableOption(selected=True, text="All", value="$__all")
    board = (
        dashboard.Dashboard("gpureduce")
        .uid("gpureduce")
        .tags(["gpureduce"])
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(source)
        .with_variable(label_variable("job", "gpureduce_build_info"))
        .with_variable(instance.multi(True).include_all(True).all_value(".*").current(everything))
    )
    rows = {
        "Is it healthy?": health(),
        "How slow is it?": speed(),
        "Where does the time go?": stages(),
        "Is batching working?": batching(),
        "How near are the limits?": chain(limits(), datasets()),
        "Is the cache working?": cache(),
        "Who is using it?": callers(),
        "Which backend does each replica run?": backends(),
    }
    for question, panels in rows.items():
        board.with_row(dashboard.Row(question))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for index, entry in enumerate(built.panels or [], start=1):
        entry.id_val = index
    return built


if __name__ == "__main__":
    print(json.dumps(build(), cls=JSONEncoder, indent=1, sort_keys=True))
