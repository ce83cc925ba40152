"""The part of the client's surface that reaches into a job's pods."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from subprocess import CompletedProcess
from typing import TYPE_CHECKING

from gryvia.client import colony_logs, logs, merged_logs
from gryvia.client.followed_logs import Follower, Sight
from gryvia.client.jobs import Job, at_home
from gryvia.client.link import Link
from gryvia.client.pods import running_pod
from gryvia.client.remote import RemoteCommand
from gryvia.schema.job import AIJob

if TYPE_CHECKING:  # these bring asyncio and tarfile, which few commands need
    from gryvia.client.forwarding import Forward
    from gryvia.client.transfers import Copied, OnProgress


class Reaching(ABC):
    _link: Link

    @abstractmethod
    def get(self, job: Job) -> AIJob: ...

    def logs(
        self,
        job: Job,
        *,
        replica: int = 0,
        attempt: int | None = None,
        tail: int | None = None,
        follow: bool = False,
        container: str | None = None,
    ) -> Iterator[str]:
        """The lines of one replica's log, without their line ends."""
        lines = self.raw_logs(
            job, replica=replica, attempt=attempt, tail=tail, follow=follow, container=container
        )
        return (line.decode(errors="replace").removesuffix("\n") for line in lines)

    def raw_logs(
        self,
        job: Job,
        *,
        replica: int = 0,
        attempt: int | None = None,
        tail: int | None = None,
        follow: bool = False,
        container: str | None = None,
        on_change: Callable[[AIJob], None] = lambda _: None,
    ) -> Iterator[bytes]:
        """The lines as they were written. While following, `on_change` sees the job change."""
        stored, choice = self.get(job), logs.Choice(attempt, tail, container)
        if stored.spec.colony:
            copied = colony_logs.lines(self._link, stored, replica, choice, follow, on_change)
            return (line.text for line in copied)
        if not follow:
            return logs.read(self._link, stored, replica, choice)
        logs.check(stored, replica, choice)
        sight = Sight(self._link, stored, container, on_change)
        return Follower(sight, replica, choice).lines()

    def all_logs(
        self,
        job: Job,
        *,
        attempt: int | None = None,
        tail: int | None = None,
        follow: bool = False,
        container: str | None = None,
        on_change: Callable[[AIJob], None] = lambda _: None,
    ) -> Iterator[merged_logs.LogLine]:
        """Every replica's lines as they were written, each with its rank. `tail` is per rank."""
        stored, choice = self.get(job), logs.Choice(attempt, tail, container)
        if stored.spec.colony:
            return colony_logs.lines(self._link, stored, None, choice, follow, on_change)
        if follow:
            return merged_logs.follow(self._link, stored, choice, on_change)
        return merged_logs.read(self._link, stored, choice)

    def exec(
        self,
        job: Job,
        command: Sequence[str],
        *,
        replica: int = 0,
        container: str | None = None,
        stdin: bytes = b"",
    ) -> CompletedProcess[bytes]:
        """Run a command in a replica, and return its exit code and output."""
        with self.start_command(job, command, replica=replica, container=container) as running:
            return running.communicate(stdin)

    def start_command(
        self,
        job: Job,
        command: Sequence[str],
        *,
        replica: int = 0,
        container: str | None = None,
        tty: bool = False,
    ) -> RemoteCommand:
        """Start a command in a replica, to stream its input and output."""
        pod = running_pod(self._link, at_home(self.get(job)), replica, container)
        return RemoteCommand(self._link, pod, command, tty=tty)

    def port_forward(
        self,
        job: Job,
        port: int | str | None = None,
        *,
        local_port: int | None = None,
        address: str = "127.0.0.1",
        replica: int | None = None,
    ) -> "Forward":
        """Lead a local port to one of the job's, by default its first, in a ready replica."""
        from gryvia.client.forwarding import Forward

        return Forward(self._link, at_home(self.get(job)), port, local_port, address, replica)

    def download(
        self,
        job: Job,
        source: str,
        destination: str | os.PathLike[str],
        *,
        replica: int = 0,
        container: str | None = None,
        on_progress: "OnProgress" = lambda _done, _total: None,
    ) -> "Copied":
        """Copy a file or folder out of a job, as `cp -r` would. The job need not be running."""
        from gryvia.client.transfers import Transfer

        transfer = Transfer(self._link, at_home(self.get(job)), replica, container, on_progress)
        return transfer.download(source, os.fspath(destination))

    def upload(
        self,
        job: Job,
        source: str | os.PathLike[str],
        destination: str,
        *,
        replica: int = 0,
        container: str | None = None,
        on_progress: "OnProgress" = lambda _done, _total: None,
    ) -> "Copied":
        """Copy a file or folder into a job, as `cp -r` would. The job need not be running."""
        from gryvia.client.transfers import Transfer

        transfer = Transfer(self._link, at_home(self.get(job)), replica, container, on_progress)
        return transfer.upload(os.fspath(source), destination)
