"""The server as a sidecar, and shared on a node."""

import os

import pytest
from servers import Server
from test_compose import services
from test_pod import start
from tools import pod_of, render, run

TRAINER = {"name": "trainer", "image": "trainer:1", "env": [{"name": "EPOCHS", "value": "3"}]}


def send_through(address, server):
    load = ["--stream", "--requests=1", "--values=1000000"]
    run("gpureduce", "bench", *load, env={**os.environ, "GPUREDUCE_SERVER": address})
    assert server.metric("input_bytes_total") > 0


def test_a_sidecars_clients_find_its_socket(tmp_path):
    values = {"backend": "cpu", "socket": {"containers": [TRAINER, TRAINER | {"name": "second"}]}}
    pod = pod_of(render(values))
    server, trainer, second = pod["containers"]
    assert {"name": "socket", "emptyDir": {}} in pod["volumes"]
    [mount] = trainer["volumeMounts"]
    assert {"name": "socket", "mountPath": mount["mountPath"]} in server["volumeMounts"]
    address, *own = trainer["env"]
    assert (address["name"], own) == ("GPUREDUCE_SERVER", TRAINER["env"])
    assert second == trainer | {"name": "second"}
    server["args"] = [
        arg.replace(f"={mount['mountPath']}", f"={tmp_path}") for arg in server["args"]
    ]
    with start({"containers": [server]}) as running:
        send_through(address["value"].replace(mount["mountPath"], str(tmp_path)), running)


def test_a_node_has_one_replica_even_in_a_rollout():
    field = "requiredDuringSchedulingIgnoredDuringExecution"
    own = {"topologyKey": "rack", "labelSelector": {"matchLabels": {"app": "database"}}}
    affinity = {"podAntiAffinity": {field: [own]}}
    objects = render({"backend": "cpu", "socket": {"hostPath": "/run/g"}, "affinity": affinity})
    pod, spec = pod_of(objects), objects["Deployment"]["spec"]
    assert {"name": "socket", "hostPath": {"path": "/run/g", "type": "Directory"}} in pod["volumes"]
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": spec["selector"]}
    assert pod["affinity"] == {"podAntiAffinity": {field: [own, apart]}}
    assert spec["strategy"]["rollingUpdate"]["maxSurge"] == 0


# None is what `helm upgrade --reuse-values` brings from a chart that had no socket.
@pytest.mark.parametrize("without", [{}, None])
def test_shared_memory_adds_to_the_limit_only_with_a_socket(without):
    def limit(socket):
        server = pod_of(render({"socket": socket}))["containers"][0]
        assert any("unix-socket" in arg for arg in server["args"]) == bool(socket)
        return int(server["resources"]["limits"]["memory"].removesuffix("Mi"))

    assert limit({"hostPath": "/run/g", "maxSharedBytes": "2GiB"}) == limit(without) + 2048


@pytest.mark.parametrize("on_host", [False, True])
def test_composes_load_goes_through_the_socket(tmp_path, on_host):
    variables = {"GPUREDUCE_SOCKET_DIR": str(tmp_path)} if on_host else {}
    everything = services("compose.socket.yaml", **variables)
    server, load = everything["server"], everything["load-large"]
    [volume] = load["volumes"]
    assert volume["source"] == (str(tmp_path) if on_host else "socket")
    assert [volume["target"]] == [
        each["target"] for each in server["volumes"] if each["source"] == volume["source"]
    ]
    path = server["environment"]["GPUREDUCE_UNIX_SOCKET"].replace(volume["target"], str(tmp_path))
    address = load["environment"]["GPUREDUCE_SERVER"].replace(volume["target"], str(tmp_path))
    with Server(
        env={**os.environ, **server["environment"], "GPUREDUCE_UNIX_SOCKET": path}
    ) as running:
        send_through(address, running)
