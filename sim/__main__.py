import sys

from sim.commands import main

sys.exit(main())
