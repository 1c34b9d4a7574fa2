"""`python -m pcdet_lite COMMAND` is `pcdet-lite COMMAND`."""

from pcdet_lite.cli.launcher import main

if __name__ == "__main__":
    main()
