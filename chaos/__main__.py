"""Runs jobs under faults on a local cluster of its own, and checks the invariants."""

import argparse
import signal
import sys
import tempfile
import traceback
from pathlib import Path

from chaos import plants
from chaos.checker import report
from chaos.checker.evidence import Evidence
from chaos.checker.invariants import verify
from chaos.run import Size, run


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000, help="besides those that faults submit")
    parser.add_argument("--faults", type=int, default=120, help="each 20 have every kind")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--nats-servers", type=int, choices=(1, 3), default=3)
    parser.add_argument("--out", type=Path, help="a new folder for the records and logs")
    options = parser.parse_args()
    if min(options.jobs, options.faults) < 1:
        parser.error("--jobs and --faults must be at least 1")
    try:
        if options.out:
            options.out.mkdir(parents=True)
    except OSError as error:
        parser.error(f"cannot make {options.out}: {error.strerror}. Give --out a new folder.")
    return options


def _cause(error: BaseException) -> BaseException:
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def main() -> int:
    options = _arguments()
    folder = options.out or Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"The records and logs go to {folder}.", flush=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
    for signum in (signal.SIGTERM, signal.SIGHUP):  # to stop the cluster, as Ctrl-C does
        signal.signal(signum, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        run(Size(options.jobs, options.faults, options.seed, options.nats_servers), folder)
    except KeyboardInterrupt:
        print("Interrupted. The cluster is stopped.", file=sys.stderr)
        return 130
    except Exception as error:
        (folder / "logs").mkdir(exist_ok=True)
        (folder / "logs" / "traceback.log").write_text(traceback.format_exc())
        print(f"The run broke off: {_cause(error)!r}. See {folder / 'logs'}.", file=sys.stderr)
        return 2

    is_clean = report.show(Evidence.read(folder))
    found = plants.found(verify(Evidence.read(folder / plants.PLANTED)))
    for plant, was_found in found.items():
        print(f"Planted afterwards, {plant}: {'found' if was_found else 'NOT FOUND'}")
    return 0 if is_clean and all(found.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
