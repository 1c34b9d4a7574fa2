"""Run a checkpoint on point files: `python -m pcdet_lite.predict --help`."""

from pcdet_lite.cli.main import run_command

if __name__ == "__main__":
    run_command("predict")
