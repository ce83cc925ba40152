"""`python -m gryvia.local.autoscaler STATE_FOLDER`"""

import sys
from pathlib import Path

from gryvia.local.autoscaler.main import serve
from gryvia.local.daemon import run_until_signalled
from gryvia.local.state import Layout, State
from gryvia.runtime.logs import configure_logging

layout = Layout(Path(sys.argv[1]))
configure_logging("autoscaler")
run_until_signalled(serve(layout, State.load(layout)))
