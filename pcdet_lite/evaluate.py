"""Score a checkpoint, or a folder of result files: `python -m pcdet_lite.evaluate --help`."""

from pcdet_lite.cli.main import run_command

if __name__ == "__main__":
    run_command("evaluate")
