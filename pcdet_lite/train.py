"""Train a model: `python -m pcdet_lite.train --help`."""

from pcdet_lite.runs.command import Request, run_command


def task(request: Request) -> None:
    from pcdet_lite.runs.training import train  # torch loads only now, so that --help is quick

    train(request)


if __name__ == "__main__":
    run_command("train", task)
