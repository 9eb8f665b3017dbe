"""What the chart renders, and the values that it refuses."""

import json
import re

import pytest
from tools import CHART, DASHBOARD, EVERYTHING, ROOT, Failed, pod_of, render, run


def test_the_chart_passes_lint_and_has_the_projects_version():
    run("helm", "lint", "--strict", CHART)
    version = re.search(r"project\(gpureduce VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    assert pod_of(render({}))["containers"][0]["image"] == f"gpureduce:{version[1]}"


def test_by_default_a_replica_takes_one_gpu_and_a_rollout_no_spare_one():
    objects = render({})
    server = pod_of(objects)["containers"][0]
    assert set(objects) == {"Deployment", "Service", "PodDisruptionBudget"}
    assert "--backend=cuda" in server["args"]
    assert server["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert objects["Deployment"]["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == 0
    assert objects["Service"]["spec"]["clusterIP"] == "None"
    assert "--max-connection-age=300s" in server["args"]
    assert pod_of(objects)["enableServiceLinks"] is False


def test_the_cpu_form_neither_asks_for_a_gpu_nor_sees_one():
    objects = render({"backend": "cpu", "cpus": 6, "gpu": {"runtimeClassName": "nvidia"}})
    server = pod_of(objects)["containers"][0]
    assert {"--backend=cpu", "--cpu-threads=6"} <= set(server["args"])
    assert "nvidia" not in json.dumps(objects)
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"} in server["env"]
    assert objects["Deployment"]["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0


@pytest.mark.parametrize("backend", ["cuda", "cpu"])
def test_extra_variables_follow_the_charts_own(backend):
    def env(**values):
        return pod_of(render({"backend": backend, **values}))["containers"][0]["env"]

    assert env(extraEnv=EVERYTHING["extraEnv"]) == env() + EVERYTHING["extraEnv"]
    # `helm upgrade --reuse-values` brings no default for a value that the older chart lacked.
    assert env(extraEnv=None) == env()


def test_callers_add_only_the_flags_that_are_asked_for():
    def flags(callers):
        args = pod_of(render({"callers": callers}))["containers"][0]["args"]
        return {arg for arg in args if "caller" in arg}

    # None is what `helm upgrade --reuse-values` brings from a chart that had no callers.
    assert flags({}) == flags(None) == set()
    assert flags({"maxDatasetBytes": "2GiB", "maxStateBytes": "64MiB", "maxStreams": 8}) == {
        "--max-caller-dataset-bytes=2GiB",
        "--max-caller-state-bytes=64MiB",
        "--max-caller-streams=8",
    }


def test_the_image_looks_for_the_driver_where_gke_mounts_it():
    final_stage = (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    folders = re.search(r"^ENV LD_LIBRARY_PATH=(\S+)", final_stage, re.MULTILINE)[1]
    assert "/usr/local/nvidia/lib64" in folders.split(":")


def test_the_kubelet_waits_longer_than_the_server_drains():
    pod = pod_of(render({"drain": {"delaySeconds": 15, "graceSeconds": 300}}))
    assert {"--drain-delay=15s", "--shutdown-grace=300s"} <= set(pod["containers"][0]["args"])
    assert pod["terminationGracePeriodSeconds"] > 315


@pytest.mark.parametrize(
    ("backend", "base", "states", "datasets"), [("cuda", 1024, 2, 0), ("cpu", 256, 3, 1)]
)
def test_the_memory_limit_is_the_servers_documented_bound(backend, base, states, datasets):
    formula = "base + 2 * max-queue-bytes + 3 * max-state-bytes"
    formula += (
        " + max-streams * (8 MiB + 3 * max-message-bytes) + max-dataset-bytes + max-shared-bytes"
    )
    manual = (ROOT / "docs/operations.md").read_text().replace("\N{MULTIPLICATION SIGN}", "*")
    manual = re.sub(r"\n +\+", " +", manual)
    assert f" {formula}\n" in manual, "the bound has changed, and the chart must follow"
    limits = {"maxQueueBytes": "100MiB", "maxStateBytes": "3GiB", "maxMessageBytes": "5MiB"}
    limits |= {"maxStreams": 7, "maxDatasetBytes": "70GiB"}
    pod = pod_of(render({"backend": backend, "limits": limits}))
    assert "--max-dataset-bytes=70GiB" in pod["containers"][0]["args"]
    resources = pod["containers"][0]["resources"]
    bound = base + 2 * 100 + states * 3072 + 7 * (8 + 3 * 5) + datasets * 70 * 1024
    assert resources["limits"]["memory"] == resources["requests"]["memory"] == f"{bound}Mi"


@pytest.mark.parametrize("backend", ["cuda", "cpu"])
def test_the_manual_gives_the_default_memory_limit(backend):
    limit = pod_of(render({"backend": backend}))["containers"][0]["resources"]["limits"]["memory"]
    assert f"{int(limit.removesuffix('Mi')):,} MiB" in (ROOT / "docs/deployment.md").read_text()


def test_neither_the_server_nor_the_kubelet_may_write_to_the_data():
    pod = pod_of(render(EVERYTHING))
    assert {"name": "data", "mountPath": "/data", "subPath": "2024", "readOnly": True} in (
        pod["containers"][0]["volumeMounts"]
    )
    claim = {"claimName": "arrays", "readOnly": True}
    assert {"name": "data", "persistentVolumeClaim": claim} in pod["volumes"]


def test_an_autoscaled_deployment_leaves_its_size_to_the_autoscaler():
    objects = render({"autoscaling": {"enabled": True, "engineBusy": 0, "queueFill": "0.25"}})
    assert "replicas" not in objects["Deployment"]["spec"]
    [metric] = objects["HorizontalPodAutoscaler"]["spec"]["metrics"]
    assert metric["pods"]["metric"]["name"] == "gpureduce_queue_fill_ratio"
    assert metric["pods"]["target"]["averageValue"] == "0.25"


def test_a_port_without_peers_is_closed_not_open():
    policy = render({"networkPolicy": {"enabled": True, "scrapers": []}})["NetworkPolicy"]["spec"]
    assert policy["ingress"] == [{"ports": [{"port": "grpc"}], "from": [{"podSelector": {}}]}]


def test_the_dashboard_arrives_unchanged():
    assert render(EVERYTHING)["ConfigMap"]["data"] == {"gpureduce.json": DASHBOARD.read_text()}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicaCount": 2}, "replicaCount"),
        ({"backend": "gpu"}, "backend"),
        ({"tls": {"secret": "a"}}, "secret"),
        ({"limits": {"maxQueueBytes": "1G"}}, "maxQueueBytes"),
        ({"limits": {"maxDatasetBytes": "64G"}}, "maxDatasetBytes"),
        ({"data": {"subPath": "era5"}}, "needs data.claimName"),
        ({"tls": {"clientCaSecretName": "ca"}}, "needs tls.secretName"),
        ({"extraArgs": ["--max-streams", "9999"]}, "--max-streams, which the chart sets"),
        ({"extraArgs": ["--shutdown-grace=1h"]}, "--shutdown-grace=1h, which the chart sets"),
        ({"extraEnv": [{"name": "POD_IP", "value": "::"}]}, "POD_IP, which the chart sets"),
        ({"extraEnv": [{"name": "GPUREDUCE_MAX_STREAMS"}]}, "MAX_STREAMS, which the chart sets"),
        ({"extraEnv": [{"name": "THREADS", "value": 4}]}, "extraEnv/0/value"),
        ({"autoscaling": {"enabled": True, "engineBusy": 0}}, "above 0"),
        ({"autoscaling": {"enabled": True, "engineBusy": 70}}, "below 1"),
        ({"prometheusRule": {"enabled": True, "disabled": ["Slow"]}}, "the alerts are Gpureduce"),
        ({"prometheusRule": {"enabled": True, "thresholds": {"GpureduceDown": 1}}}, "no threshold"),
    ],
)
def test_a_mistake_in_the_values_is_named(values, message):
    with pytest.raises(Failed, match=message):
        render(values)
