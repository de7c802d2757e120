"""Time `fit` as a Python call, excluding imports. Usage: fit_call.py [OPTION ...]"""

import io
import json
import sys
import tempfile
import time
from contextlib import redirect_stdout

from feedlight.cli import FeedlightCLI
from feedlight.utilities.warning_filters import suppress_lightning_warnings

start = time.perf_counter()
with (
    suppress_lightning_warnings(),
    tempfile.TemporaryDirectory() as directory,
    redirect_stdout(io.StringIO()),
):
    cli = FeedlightCLI(["fit", *sys.argv[1:], f"--trainer.default_root_dir={directory}"])
print(json.dumps(cli.results["test"] | {"seconds_after_imports": time.perf_counter() - start}))
