"""Write a detector as an ONNX file: `python -m pcdet_lite.export --help`."""

from pcdet_lite.cli.main import run_command

if __name__ == "__main__":
    run_command("export")
