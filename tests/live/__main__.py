import sys

from tests.live.command import main

sys.exit(main())
