"""The life of a service's process: it stands by, leads, and stops cleanly.

Each term as leader gets a new controller and a new connection to the bus, so nothing that was
believed in an earlier term is believed again.
"""

import asyncio
import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from selectors import BaseSelector
from typing import Generic, Protocol, TypeVar

import structlog

from gryvia.kubeconfig.errors import ConfigError
from gryvia.runtime import metrics
from gryvia.runtime.batching import BatchingSelector
from gryvia.runtime.bus import Bus, BusError
from gryvia.runtime.kube import Kube
from gryvia.runtime.leader import Lease, LeaseLostError
from gryvia.runtime.logs import configure_logging
from gryvia.runtime.probes import serving_probes
from gryvia.runtime.settings import ProcessSettings, Settings, SettingsError
from gryvia.runtime.tasks import Work, run_together
from gryvia.schema.names import Service

C = TypeVar("C", bound=Settings)
P = TypeVar("P", bound=ProcessSettings)
log = structlog.get_logger()


@dataclass(frozen=True)
class Context:
    kube: Kube
    """Refuses to write once the lease has run out."""
    bus: Bus
    settings: Settings


class Controller(Protocol):
    @property
    def is_ready(self) -> bool: ...

    async def run(self) -> None: ...


def serve(service: Service, settings: type[C], build: Callable[[Context, C], Controller]) -> None:
    """A service's whole `main`."""
    selector = BatchingSelector()

    async def run(chosen: C) -> None:
        process = _Process(service, chosen, build)
        selector.may_batch = process.is_at_work  # reading the cluster takes many round trips
        await process.run()

    run_program(service, settings, run, selector)


def run_program(
    name: str, settings: type[P], run: Callable[[P], Work], selector: BaseSelector | None = None
) -> None:
    """Reads the settings, runs, and turns any failure into a log line and an exit code."""
    _spare_the_collector()
    configure_logging(name)
    try:
        chosen = settings.from_environment(os.environ)
        configure_logging(name, chosen.log_level)
        with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
            runner.run(run(chosen))
    except (SettingsError, ConfigError, OSError) as error:
        log.error("cannot start", error=str(error))
        sys.exit(2)
    except Exception:
        log.exception("crashed")
        sys.exit(1)


def _spare_the_collector() -> None:
    """Nearly all that a service keeps has no cycles, and a full search of it stalls the loop."""
    gc.freeze()  # the modules and the models
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)  # or the exit would search it all once more


def stop_signal() -> asyncio.Event:
    """Set when the process is asked to end."""
    stop = asyncio.Event()
    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, stop.set)
    return stop


async def _wind_down(stop: asyncio.Event, lease: Lease, kube: Kube) -> None:
    await stop.wait()
    lease.resign()
    # A write must not land after the next leader has read the cluster.
    while kube.writes_in_flight:  # noqa: ASYNC110 - each ends with the lease at the latest
        await asyncio.sleep(0.01)


class _Process(Generic[C]):
    def __init__(
        self, service: Service, settings: C, build: Callable[[Context, C], Controller]
    ) -> None:
        self._service = service
        self._settings = settings
        self._build = build
        self._term: tuple[Context, Controller] | None = None

    def is_at_work(self) -> bool:
        return self._term is not None and self._term[1].is_ready

    async def run(self) -> None:
        settings, stop = self._settings, stop_signal()
        async with Kube.connect(self._service, served=settings.namespaces) as kube:
            lease = Lease(
                kube,
                settings.system_namespace,
                self._service,
                settings.identity,
                settings.lease_seconds,
            )
            fenced = kube.fenced(lease.seconds_left)
            async with serving_probes(settings.http_address, lambda: self._readiness(lease)):
                await run_together(
                    self._lead_when_elected(lease, fenced),
                    _wind_down(stop, lease, fenced),
                    until_first_ends=True,
                )
            await lease.release()
        log.info("stopped")

    async def _lead_when_elected(self, lease: Lease, kube: Kube) -> None:
        while True:
            await lease.acquire()
            log.info("leading", identity=self._settings.identity)
            keeps_stream = self._service is Service.AI_OPERATOR
            bus = Bus(self._service, self._settings, keeps_stream=keeps_stream)
            context = Context(kube, bus, self._settings)
            controller = self._build(context, self._settings)
            self._term = context, controller
            metrics.LEADER.set(1)
            try:
                await run_together(lease.keep(), context.bus.run(), controller.run())
            except (LeaseLostError, BusError) as error:
                log.warning("no longer leading", reason=str(error))
            finally:
                self._term = None
                metrics.LEADER.set(0)
            await asyncio.sleep(1)

    def _readiness(self, lease: Lease) -> tuple[bool, str]:
        if self._term is None:
            return (
                lease.standing_by,
                "standing by" if lease.standing_by else "cannot take the lease",
            )
        context, controller = self._term
        if not context.bus.up.is_set():
            return False, "leading, but NATS cannot be reached"
        return controller.is_ready, "leading" if controller.is_ready else "reading the cluster"
