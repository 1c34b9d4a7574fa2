"""Check the installation, or a dataset before training on it: `python -m pcdet_lite.check --help`."""

from pcdet_lite.cli.main import run_command

if __name__ == "__main__":
    run_command("check")
