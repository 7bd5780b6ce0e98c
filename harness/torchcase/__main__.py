import sys

from torchcase.cli import main

sys.exit(main())
