"""The server's two callers. Each has a limit, so that neither can shut the other out."""

import wire

# One writes its own messages, and asks for far more than it may have.
RAW_TOKEN = "the-raw-clients-have-this-token"
# The other uses the Python package, whose acts take many calls that must all be admitted.
USER_TOKEN = "the-packages-users-have-this-token"
FILE = f"raw {RAW_TOKEN}\nuser {USER_TOKEN}\n"


class _Signed:
    """A gRPC method whose calls all have a token."""

    def __init__(self, method, token):
        self._method, self._token = method, wire.bearer(token)

    def __call__(self, sent, timeout, metadata=None):
        return self._method(sent, timeout, self._token + (metadata or []))

    def future(self, sent, timeout):
        return self._method.future(sent, timeout, self._token)


class Wire(wire.Client):
    """One connection of a caller."""

    def __init__(self, address, token=RAW_TOKEN):
        self._token = token
        super().__init__(address)
        self.drop = self._method("unary_unary", "Delete", wire.ds.DeleteResponse, wire.DATASETS)

    def _method(self, *description):
        return _Signed(super()._method(*description), self._token)
