"""What it costs to record sketches, graph logs and costs: `python benchmarks/recording.py RUN_ARGUMENTS...`.

The time is that of the sketches, with the further eager runs that they ask for. The worker's notes on graph
breaks are not timed apart.
"""

import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from msgspec.structs import replace

from torchcase import cli
from torchcase.judge.engine import Engine
from torchcase_reports.formats.results_file import read_results, write_results


def main(arguments):
    seconds, sketch = [], Engine.sketch

    def timed(engine, planned):
        started = time.monotonic()
        made = sketch(engine, planned)
        seconds.append(time.monotonic() - started)
        return made

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Engine, "sketch", timed):
        cli.main(["run", "--out", folder, *arguments])
        whole, bare = Path(folder, "results.json"), Path(folder, "bare.json")
        results = read_results(whole)
        cells = tuple(replace(cell, sketch=None, graph_log=None, cost=None) for cell in results.cells)
        write_results(replace(results, cells=cells), bare)
        sizes = whole.stat().st_size, bare.stat().st_size
    print(f"sketches: {sum(seconds):.2f} of {results.duration:.1f} s ({sum(seconds) / results.duration:.1%})")
    print(f"results.json: {sizes[0]:,} bytes, against {sizes[1]:,} without ({sizes[0] / sizes[1]:.2f} times)")


if __name__ == "__main__":
    main(sys.argv[1:])
