"""Named callers: their file, and the rotation of their tokens."""

import hashlib

import numpy as np
import pytest
from servers import Server
from wire import Code, bearer, eventually, fails, works


def test_a_caller_keeps_its_name_and_its_uploads_through_a_rotation(start, tmp_path):
    path = tmp_path / "callers"
    path.write_bytes("\ufeff# Zoë's team\r\n\r\n ada\tsecret-1  # old\r\nbob secret-2".encode())
    server, client = start("--callers-file", path, "--log-level", "debug")
    client.put("hers", np.arange(4.0), bearer("secret-1"))
    assert client.names(bearer("secret-2")) == []
    assert not works(client) and not works(client, bearer("ada"))

    path.write_text("ada secret-1\nada secret-3\n")
    eventually(lambda: works(client, bearer("secret-3")))
    assert client.names(bearer("secret-1")) == ["hers"] and not works(client, bearer("secret-2"))
    path.write_text("ada secret-3\n")
    eventually(lambda: not works(client, bearer("secret-1")))
    assert client.stats("hers", metadata=bearer("secret-3"))["sum"] == 6
    assert 'method="Put" caller="ada"' in server.log() and "secret" not in server.log()


def test_each_token_of_a_token_file_is_a_caller_unless_it_has_a_name(start, tmp_path):
    (tmp_path / "tokens").write_text("secret-1\nsecret-2\n")
    (tmp_path / "callers").write_text("bob secret-2\n")
    flags = ["--token-file", tmp_path / "tokens", "--callers-file", tmp_path / "callers"]
    server, client = start(*flags)
    digest = hashlib.sha256(b"secret-1").hexdigest()
    for token, name in [("secret-1", f"token-{digest[:16]}"), ("secret-2", "bob")]:
        with fails(Code.NOT_FOUND):
            client.delete("nothing", bearer(token))
        assert f'caller="{name}"' in server.log().splitlines()[-1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"# nobody yet\n", "holds no token"),
        (b"ada secret\nsecret-2\n", "line 2 is neither NAME TOKEN nor"),
        (b"ada secret admin\n", "line 1 is neither NAME TOKEN nor"),
        (b"ada operator\n", "line 1 has no token"),
        (b"ada secret\n\nbob secret\n", "line 3 gives an earlier line's token another name"),
        (b"secret" + b"0" * 58 + b" ada\n", "the name goes before the token"),
        ("ada secret".encode("utf-16"), "line 1 has a character that is not printable ASCII"),
    ],
)
def test_an_unusable_callers_file_stops_the_start(tmp_path, content, cause):
    (tmp_path / "callers").write_bytes(content)
    with pytest.raises(RuntimeError, match=cause) as caught:
        Server("--callers-file", tmp_path / "callers", "--backend", "cpu")
    assert "secret" not in str(caught.value).replace(str(tmp_path), "")
