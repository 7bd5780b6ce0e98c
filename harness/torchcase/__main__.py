"""Lets `python -m torchcase` run the `torchcase` command."""

import sys

from torchcase.cli import main

sys.exit(main())
