"""Writes the files that the checker reads."""

import json
import shutil
import threading
import time
from pathlib import Path
from typing import Any

from chaos.checker.records import FORMAT, Source


class Journals:
    """One file of JSON lines for each source, with the time of writing in every line."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()  # the subscriber writes from a thread
        self._files = {source: source.path(folder).open("w", buffering=1) for source in Source}
        for source in Source:
            self.note(source, "header", format=FORMAT)

    def note(self, source: Source, what: str, /, **facts: Any) -> None:
        with self._lock:
            if not (file := self._files[source]).closed:
                line = {"what": what, "at": time.time(), **facts}
                file.write(json.dumps(line, separators=(",", ":")) + "\n")

    def branch(self, folder: Path) -> None:
        """Leave the files as they are, and go on in copies of them."""
        folder.mkdir()
        with self._lock:
            for source, file in self._files.items():
                file.close()
                shutil.copy(source.path(self._folder), folder)
                self._files[source] = source.path(folder).open("a", buffering=1)
            self._folder = folder

    def close(self) -> None:
        with self._lock:
            for file in self._files.values():
                file.close()
