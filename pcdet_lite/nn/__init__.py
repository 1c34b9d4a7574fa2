"""The parts that models are made of."""

from pcdet_lite.nn.center.head import CenterHead

__all__ = ["CenterHead"]
