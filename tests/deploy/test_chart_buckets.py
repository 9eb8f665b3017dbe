"""The chart hands the server its buckets, and one kind of credentials."""

import os

import pytest
from servers import Server
from tools import Failed, pod_of, render

BUCKETS = {"era5": "s3://weather/era5/v2", "all": "s3://models"}
ROLE = "arn:aws:iam::123456789012:role/reader"


def server_of(s3, **values):
    pod = pod_of(render({"s3": s3} | values))
    [container] = pod["containers"]
    variables = {each["name"]: each for each in container["env"] if each["name"].startswith("AWS_")}
    return pod, container, variables


@pytest.mark.parametrize("s3", [{}, None])
def test_there_are_none_by_default(s3):
    _, container, variables = server_of(s3)
    assert not variables and not [flag for flag in container["args"] if flag.startswith("--s3")]


def test_the_server_takes_the_flags_and_the_endpoint():
    settings = {"buckets": BUCKETS, "region": "eu-west-1", "endpoint": "http://127.0.0.1:9"}
    _, container, variables = server_of(settings)
    flags = [flag for flag in container["args"] if flag.startswith("--s3")]
    assert flags == ["--s3=all=s3://models", "--s3=era5=s3://weather/era5/v2"]
    env = {name: each["value"] for name, each in variables.items()}
    assert env == {"AWS_REGION": "eu-west-1", "AWS_ENDPOINT_URL_S3": "http://127.0.0.1:9"}
    with Server(*flags, env=env | {"PATH": os.environ["PATH"]}) as server:  # It connects on demand.
        assert server.stop() == 0


def test_keys_come_from_a_secret():
    _, _, variables = server_of({"buckets": BUCKETS, "secretName": "keys"})
    assert {name: each["valueFrom"]["secretKeyRef"] for name, each in variables.items()} == {
        name: {"name": "keys", "key": name}
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    }


def test_a_role_gets_a_token_that_is_good_for_nothing_else():
    pod, container, variables = server_of({"roleArn": ROLE}, serviceAccountName="reader")
    assert variables["AWS_ROLE_ARN"]["value"] == ROLE
    folder, file = os.path.split(variables["AWS_WEB_IDENTITY_TOKEN_FILE"]["value"])
    [mount] = [each for each in container["volumeMounts"] if each["mountPath"] == folder]
    [volume] = [each for each in pod["volumes"] if each["name"] == mount["name"]]
    token = {"serviceAccountToken": {"audience": "sts.amazonaws.com", "path": file}}
    assert volume["projected"]["sources"] == [token]
    assert (pod["serviceAccountName"], pod["automountServiceAccountToken"]) == ("reader", False)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"s3": {"secretName": "keys", "roleArn": ROLE}}, "set one"),
        ({"s3": {"buckets": {"era5": "https://weather"}}}, "does not match"),
        ({"s3": {"buckets": BUCKETS}, "networkPolicy": {"enabled": True}}, "networkPolicy.egress"),
        ({"s3": {"region": "a"}, "extraEnv": [{"name": "AWS_REGION"}]}, "which the chart sets"),
    ],
)
def test_refusals(values, message):
    with pytest.raises(Failed, match=message):
        render(values)
