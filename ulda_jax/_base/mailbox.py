"""Messages between hosts, through JAX's coordinator."""

import json
from itertools import count
from typing import Any

# The coordinator ends every wait if a host dies. So a wait may be long, unlike one in a collective
# or at the barrier of JAX's own shutdown.
_PATIENCE_MS = 365 * 24 * 3600 * 1000


class Mailbox:
    """Hosts that give the same `name` share one. A topic is written once."""

    def __init__(self, name: str) -> None:
        from orbax.checkpoint import multihost  # slow to import

        self._coordinator, self._prefix = multihost.get_jax_distributed_client(), f"ulda_jax/{name}"

    def put(self, topic: object, content: bytes) -> None:
        self._coordinator.key_value_set_bytes(f"{self._prefix}/{topic}", content)

    def wait_for(self, topic: object) -> bytes:
        key = f"{self._prefix}/{topic}"
        return self._coordinator.blocking_key_value_get_bytes(key, _PATIENCE_MS)

    def discard(self, topic: object) -> None:
        self._coordinator.key_value_delete(f"{self._prefix}/{topic}")


class Connection:
    """Messages that suit JSON, in order, between two hosts. Each is held only until it is read."""

    def __init__(self, me: int, other: int) -> None:
        self._out, self._in = Mailbox(f"{me}-{other}"), Mailbox(f"{other}-{me}")
        self._sent, self._received = count(), count()

    def send(self, message: Any) -> None:
        self._out.put(next(self._sent), json.dumps(message).encode())

    def receive(self) -> Any:
        content = self._in.wait_for(number := next(self._received))
        self._in.discard(number)
        return json.loads(content)
