"""The dashboard, and every query of deploy/, against a real Prometheus and a loaded server."""

import bisect
import contextlib
import json
import re
import sys
import time
import urllib.parse
import urllib.request
from functools import partial

import pytest
import yaml
from servers import Server
from tools import (
    ALERTS,
    DASHBOARD,
    DEPLOY,
    EVERYTHING,
    Failed,
    daemon,
    eventually,
    free_port,
    reduce_dataset,
    render,
    run,
)

BOARD = json.loads(DASHBOARD.read_text())
PANELS = {panel["title"]: panel for panel in BOARD["panels"] if panel["type"] != "row"}
QUERIES = {
    f"{title}: {target.get('legendFormat', '')}": target["expr"]
    for title, panel in PANELS.items()
    for target in panel["targets"]
}
SERVER_FLAGS = ["--backend=cpu", "--cpu-threads=1", "--max-outputs=2", "--max-dataset-bytes=4MiB"]


class Prometheus:
    """Answers over the whole run, as Grafana would ask: for now, or for the time given."""

    def __init__(self, port, **moment):
        self._port = port
        self._url = f"http://127.0.0.1:{port}/api/v1/query?"
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self._moment = moment

    def rows(self, expression):
        variables = {"$job": "gpureduce", "$instance": ".*", "$__rate_interval": "10m"}
        for variable, value in variables.items():
            expression = expression.replace(variable, value)
        parameters = urllib.parse.urlencode({"query": expression, **self._moment})
        with self._opener.open(self._url + parameters, timeout=30) as reply:
            result = json.load(reply)["data"]["result"]
        return [(row["metric"], float(row["value"][1])) for row in result]

    def value(self, expression, **labels):
        [value] = [value for row, value in self.rows(expression) if labels.items() <= row.items()]
        return value

    def after_next_scrape(self):
        """The view just after a scrape that succeeded, which a later timeout cannot blank."""
        newer = f"timestamp(gpureduce_build_info) > {time.time()}"
        [(_, scraped)] = eventually(lambda: self.rows(newer))
        return Prometheus(self._port, time=scraped + 0.002)


def bench(server, *flags):
    """So many slow jobs at once that nearly all of each one's time is spent in the server's queue.
    The server cannot see the rest, such as the client's copying and the transport."""
    load = ["--concurrency=200", "--dtype=float8_e4m3fn", "--values=250000"]
    # With this count no percentile falls between two requests, where rounding would pick one.
    load += ["--requests=2051", *flags]
    report = json.loads(run("gpureduce", "bench", "--server", server.address, "--json", *load))
    assert report["errors"] == report["wrong"] == 0
    return report


def upload_and_miss(server):
    command = ["gpureduce", "put", "-", "--name=ones", "--server", server.address]
    run(*command, stdin="1\n" * (1 << 17))
    with pytest.raises(Failed, match="NOT_FOUND"):
        reduce_dataset(server.address, "absent")


def read_a_store_twice(server, directory):
    """Its two chunks miss, and then hit."""
    store = directory / "store.zarr"
    store.mkdir()
    array = {"zarr_format": 2, "shape": [4], "chunks": [2], "dtype": "|u1", "order": "C"}
    array |= dict.fromkeys(["compressor", "fill_value", "filters"])
    (store / ".zarray").write_text(json.dumps(array))
    for chunk in "01":
        (store / chunk).write_bytes(b"\1\2")
    assert [reduce_dataset(server.address, store.name) for _ in range(2)] == [6, 6]


def refuse_a_job(server):
    with pytest.raises(Failed, match="outputs"):
        command = ["gpureduce", "reduce", "-", "--segment-size=1", "--server", server.address]
        run(*command, stdin="1\n2\n3\n")


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """Prometheus after the load; and for each method, Prometheus after its run and the load
    generator's report."""
    directory = tmp_path_factory.mktemp("prometheus")
    port = free_port()
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(Server(*SERVER_FLAGS, "--data-dir", directory))
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"]["scrape_interval"] = "1s"
        config["rule_files"] = [str(ALERTS)]
        [target] = config["scrape_configs"][0]["static_configs"]
        target["targets"] = [server.metrics_address]
        target["labels"] |= {"namespace": "science", "pod": "replica"}
        (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        flags = [f"--config.file={directory}/prometheus.yml", f"--storage.tsdb.path={directory}/db"]
        flags += [f"--web.listen-address=127.0.0.1:{port}"]
        stack.enter_context(daemon(directory / "log", "prometheus", *flags))
        prometheus = Prometheus(port)
        prometheus.after_next_scrape()
        runs = {}
        for method, flags in ("ReduceStream", ["--stream"]), ("Reduce", []):
            report = bench(server, *flags)
            runs[method] = (prometheus.after_next_scrape(), report)
        refuse_a_job(server)
        upload_and_miss(server)
        read_a_store_twice(server, directory)
        yield prometheus.after_next_scrape(), runs


def test_the_json_is_what_its_source_builds():
    built = run(sys.executable, DEPLOY / "grafana/dashboard.py")
    assert json.loads(built) == BOARD, "run `./run test-deploy dashboard`"


def test_each_panel_explains_itself_and_follows_the_variables():
    assert len(QUERIES) == sum(len(panel["targets"]) for panel in PANELS.values())
    for panel in PANELS.values():
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        assert panel["datasource"]["uid"] == "${datasource}"
    for query in QUERIES.values():
        assert all('instance=~"$instance"' in labels for labels in re.findall("{.*?}", query))


@pytest.mark.parametrize("name", QUERIES)
def test_each_query_returns_numbers(watched, name):
    prometheus, _ = watched
    # A fallback would hide a misspelt metric.
    rows = prometheus.rows(QUERIES[name].replace(" or vector(0)", ""))
    assert rows
    assert all(value >= 0 for _, value in rows)
    for label in re.findall("{{(.*?)}}", name):
        assert all(label in labels for labels, _ in rows)


def test_each_variable_has_a_value_to_offer(watched):
    prometheus, _ = watched
    source, *variables = BOARD["templating"]["list"]
    assert (source["name"], source["type"]) == ("datasource", "datasource")
    for variable in variables:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        [(labels, _)] = prometheus.rows(selector)
        assert labels[label]


def test_the_alerts_read_metrics_that_the_server_has(watched):
    prometheus, _ = watched
    [group] = yaml.safe_load(ALERTS.read_text())["groups"]
    for rule in group["rules"]:
        for metric in re.findall(r"gpureduce_\w+", rule["expr"]):
            assert prometheus.rows(metric), rule["alert"]
    for alert in "GpureduceSlow", "GpureduceNearLimit":
        [expression] = [rule["expr"] for rule in group["rules"] if rule["alert"] == alert]
        assert prometheus.rows(expression.rpartition(">")[0]), alert


def test_the_adapter_computes_the_metrics_that_the_autoscaler_reads(watched):
    prometheus, _ = watched
    rules = yaml.safe_load((DEPLOY / "prometheus/adapter-values.yaml").read_text())["rules"]
    rules = {rule["name"]["as"]: rule for rule in rules["custom"]}
    metrics = render(EVERYTHING)["HorizontalPodAutoscaler"]["spec"]["metrics"]
    assert {metric["pods"]["metric"]["name"] for metric in metrics} == rules.keys()
    for rule in rules.values():
        [(series, _)] = prometheus.rows(rule["seriesQuery"])
        fields = {"Series": series["__name__"], "LabelMatchers": 'pod="replica"', "GroupBy": "pod"}
        query = rule["metricsQuery"].replace("{", "{{").replace("}", "}}")
        query = query.replace("<<.", "{").replace(">>", "}").format(**fields)
        assert 0 <= prometheus.value(query, pod="replica") <= 1


def test_prometheus_counted_each_job_the_refusal_and_the_upload(watched):
    prometheus, runs = watched
    for method, (after, report) in runs.items():
        count = 'gpureduce_request_duration_seconds_count{code="OK"}'
        assert after.value(count, method=method) == report["requests"]
    assert prometheus.value(QUERIES["Refused: {{reason}}"], reason="too_large") > 0
    held = (1 << 20) + prometheus.value(QUERIES["Cached chunks: {{instance}}"])
    assert prometheus.value(QUERIES["Dataset memory: {{instance}}"]) == held
    assert prometheus.value(QUERIES["Dataset budget: {{instance}}"]) == held / (4 << 20)


def test_the_cache_row_shows_a_store_that_was_read_twice(watched):
    prometheus, _ = watched
    assert prometheus.value(QUERIES["Cached chunks: {{instance}}"]) >= 4
    assert prometheus.value(QUERIES["Cache hits: {{instance}}"]) == pytest.approx(0.5)


def test_the_callers_row_accounts_for_the_work(watched):
    prometheus, _ = watched

    def used(title):
        return prometheus.value(QUERIES[f"{title} by caller: {{{{caller}}}}"], caller="anonymous")

    assert used("Engine") == pytest.approx(
        prometheus.value(QUERIES["Engine busy: {{instance}}"]), 0.1
    )
    assert used("Input") == pytest.approx(prometheus.value(QUERIES["Input: "]), 0.1)
    assert used("Uploads") == 1 << 20


def test_dataset_calls_are_shown_apart_from_jobs(watched):
    prometheus, _ = watched

    def methods(name):
        return {labels["method"] for labels, _ in prometheus.rows(QUERIES[name])}

    assert methods("Dataset calls: {{method}} {{code}}") == {"Put", "Get"}
    for name in "Jobs by outcome: {{method}} {{code}}", "Latency: {{method}} p99":
        assert {"Reduce", "ReduceStream"} <= methods(name) <= {"Reduce", "ReduceStream", "Merge"}
    assert prometheus.value(QUERIES["Server errors: "]) == 0


@pytest.mark.parametrize("percentile", ["p50", "p99"])
@pytest.mark.parametrize("method", ["Reduce", "ReduceStream"])
def test_the_dashboards_latency_agrees_with_the_load_generators(watched, method, percentile):
    _, runs = watched
    prometheus, report = runs[method]
    buckets = prometheus.rows("sum by (le) (gpureduce_request_duration_seconds_bucket)")
    bucket = partial(bisect.bisect_left, sorted(float(labels["le"]) for labels, _ in buckets))
    shown = prometheus.value(QUERIES[f"Latency: {{{{method}}}} {percentile}"], method=method)
    measured = report[f"{percentile}_seconds"]
    print(f"dashboard {shown:.6f} s, client {measured:.6f} s")
    assert abs(bucket(shown) - bucket(measured)) <= 1
