"""Copies of the first release's `conf/train.yaml` name the sweep callback by this path."""

from pcdet_lite.cli.main import Sweeping

__all__ = ["Sweeping"]
