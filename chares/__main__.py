import sys

from chares.cli import main

sys.exit(main())
