"""Train a model: `python -m pcdet_lite.train --help`."""

from pcdet_lite.cli.main import run_command

if __name__ == "__main__":
    run_command("train")
