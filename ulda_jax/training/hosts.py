"""What the hosts of a run tell each other. With one host, none of this does anything.

The host that finds the newest checkpoint keeps the run folder, because a pod numbers its machines
anew at each start.
"""

import json
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import jax
import numpy as np
from flax import serialization

from ulda_jax._base.errors import UldaError
from ulda_jax._base.mailbox import Mailbox
from ulda_jax._base.types import Tree
from ulda_jax.training.devices import from_host


class Hosts:
    """The primary host alone reads and writes the run folder.

    It is the first that has the newest checkpoint, since a pod numbers its machines anew at
    every start.
    """

    def __init__(self, newest_step: Callable[[], int]) -> None:
        self.primary_host, self.alone = 0, jax.process_count() == 1
        if not self.alone:
            name = from_host(np.int32(secrets.randbits(31)), 0)  # a process may train many runs
            self._mailbox, self._rounds = Mailbox(str(name)), count()
            with self.together():
                self.send(f"step/{jax.process_index()}", newest_step())
            steps = [self.receive(f"step/{host}") for host in range(jax.process_count())]
            self.primary_host = steps.index(max(steps))
        self.is_primary = self.primary_host == jax.process_index()

    def send(self, topic: str, message: Any) -> None:
        if not self.alone:
            self._mailbox.put(topic, json.dumps(message).encode())

    def receive(self, topic: str) -> Any:
        return json.loads(self._mailbox.wait_for(topic))

    def share(self, topic: str, message: Any) -> Any:
        """The primary host's `message`, which must suit JSON."""
        if not self.is_primary:
            return self.receive(topic)
        self.send(topic, message)
        return message

    def share_arrays(self, topic: str, tree: Tree) -> Tree:
        """The primary host's small tree of NumPy arrays."""
        if self.alone:
            return tree
        leaves, layout = jax.tree.flatten(tree)
        if self.is_primary:
            self._mailbox.put(topic, serialization.to_bytes(leaves))
            return tree
        content = self._mailbox.wait_for(topic)
        return jax.tree.unflatten(layout, serialization.from_bytes(leaves, content))

    def broadcast(self, tree: Tree) -> Tree:
        """The primary host's large tree of NumPy arrays, over the devices. All hosts call it."""
        return tree if self.alone else from_host(tree, self.primary_host)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Wait for every host at the block's end. If it fails on one, it fails on all."""
        if self.alone:
            yield
            return
        topic = f"round{next(self._rounds)}"
        try:
            yield
        except Exception as error:
            self.send(f"{topic}/{jax.process_index()}", str(error) or repr(error))
            raise
        self.send(f"{topic}/{jax.process_index()}", "")
        for host in range(jax.process_count()):
            if failure := self.receive(f"{topic}/{host}"):
                raise UldaError(f"Host {host} failed: {failure}")
