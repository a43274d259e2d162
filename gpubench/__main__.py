"""The entry point, which finds our packages even where the user's project has ones so named."""

import os
import sys
import warnings


def main() -> None:
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    warnings.simplefilter("ignore", SyntaxWarning)  # of source that we read; its own run warns
    from workbench.cli.main import execute

    sys.exit(execute(sys.argv[1:]))


if __name__ == "__main__":
    main()
