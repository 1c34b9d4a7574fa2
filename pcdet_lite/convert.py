"""Turn another toolbox's checkpoint into ours: `python -m pcdet_lite.convert --help`."""

from pcdet_lite.cli.main import run_command

if __name__ == "__main__":
    run_command("convert")
