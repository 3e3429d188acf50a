"""Messages between hosts, through JAX's coordinator."""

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
