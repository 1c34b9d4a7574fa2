"""Write the clouds of a recording as PCD files: `python -m pcdet_lite.extract --help`."""

from pcdet_lite.cli.main import run_command

if __name__ == "__main__":
    run_command("extract")
