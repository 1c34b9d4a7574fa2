"""Score a checkpoint, or a folder of result files: `python -m pcdet_lite.evaluate --help`."""

from pcdet_lite.cli.main import run_command
from pcdet_lite.config.nested import Request


def task(request: Request) -> None:
    from pcdet_lite.api.evaluation import evaluate  # torch loads only now, so that --help is quick

    evaluate(request)


if __name__ == "__main__":
    run_command("evaluate", task)
