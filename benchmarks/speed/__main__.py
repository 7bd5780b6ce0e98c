"""Times torchcase against plain pytest and plain scripts that do the same compiles.

python benchmarks/speed [MEASURE...]
"""

import argparse
import tempfile
from pathlib import Path

import large
import small


def main():
    measures = {measure.__name__: measure for measure in (*small.MEASURES, *large.MEASURES)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", default=list(measures), help=", ".join(measures))
    parser.add_argument("--rounds", type=int, default=3, help="the median of this many is shown")
    parser.add_argument("--keep", type=Path, help="a folder in which the cases and kernel caches stay")
    options = parser.parse_args()
    print("| Measure | First | Second | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.measures:
            measures[name]((options.keep or Path(temporary)).resolve(), options.rounds)


main()
