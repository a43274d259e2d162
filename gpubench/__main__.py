"""The entry point, which finds our packages even where the user's project has ones so named."""

import os
import sys


def main() -> None:
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    from workbench.cli.main import execute

    sys.exit(execute(sys.argv[1:]))


if __name__ == "__main__":
    main()
