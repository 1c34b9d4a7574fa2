"""Follow detected objects through a sequence of scans."""

from pcdet_lite.tracking.tracker import Tracker

__all__ = ["Tracker"]
