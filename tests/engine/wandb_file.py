"""Read back what W&B's client wrote offline: a 7-byte header, then protobuf records in LevelDB's log format."""

import json
import struct
from dataclasses import dataclass

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7
WHOLE, LAST_PART = 1, 4


@dataclass
class WandbRun:
    files: object  # its folder of media
    records: list

    def of_kind(self, kind):
        return [getattr(record, kind) for record in self.records if record.WhichOneof("record_type") == kind]

    @property
    def start(self):
        return self.of_kind("run")[0]

    @property
    def exit_code(self):
        return self.of_kind("exit")[-1].exit_code

    @property
    def config(self):
        return {item.key: json.loads(item.value_json) for item in self.start.config.update}

    @property
    def history(self):
        return [
            {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in row.item}
            for row in self.of_kind("history")
        ]

    def media(self, key):
        """The content of the last file logged under this key."""
        path = [row[f"{key}.path"] for row in self.history if f"{key}.path" in row][-1]
        return json.loads((self.files / path).read_text())


def wandb_runs(folder):
    return [
        WandbRun(path.parent / "files", list(_records(path))) for path in sorted(folder.glob("wandb/offline*/*.wandb"))
    ]


def _records(path):
    content, position, pending = path.read_bytes(), HEADER, b""
    while position + HEADER <= len(content):
        if BLOCK - position % BLOCK < HEADER:
            position += BLOCK - position % BLOCK
            continue
        _, length, kind = struct.unpack_from("<IHB", content, position)
        pending += content[position + HEADER : position + HEADER + length]
        position += HEADER + length
        if kind in (WHOLE, LAST_PART):
            yield Record.FromString(pending)
            pending = b""
