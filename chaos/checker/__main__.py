"""Checks the records of an earlier run again."""

import argparse
import sys
from pathlib import Path

from chaos.checker import report
from chaos.checker.evidence import Evidence
from chaos.checker.records import RecordsError

parser = argparse.ArgumentParser(prog="python -m chaos.checker", description=__doc__)
parser.add_argument("folder", type=Path, help="what the run printed, or was given as --out")
try:
    sys.exit(0 if report.show(Evidence.read(parser.parse_args().folder)) else 1)
except RecordsError as error:
    parser.exit(2, f"{error}\n")
