"""The parts that models are made of."""

from pcdet_lite.nn.heads.center.head import CenterHead

__all__ = ["CenterHead"]
