"""The messages in a recording's files, still as bytes."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from mcap.reader import NonSeekingReader, SeekingReader
from mcap.records import Channel, Schema
from rosbags import rosbag1, rosbag2

from pcdet_lite.io.recordings import METADATA, storage_files
from pcdet_lite.structures import UserError

log = logging.getLogger(__name__)


class Topic(NamedTuple):
    name: str
    type: str  # in ROS 2's spelling, such as sensor_msgs/msg/PointCloud2
    encoding: str  # ros1 or cdr, or another that an MCAP file names


class Message(NamedTuple):
    topic: Topic
    log_time: int  # nanoseconds
    data: bytes


class Bag:
    """A ROS 1 bag, a ROS 2 database, or a compressed ROS 2 folder."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_ros1 = path, path.is_file() and path.suffix != ".db3"
        self.counts = Counter[Topic]()
        with self._reader() as reader:
            for connection in reader.connections:
                self.counts[self._topic(connection.topic, connection.msgtype)] += connection.msgcount
        if (journal := path.with_name(f"{path.name}-wal")).is_file() and journal.stat().st_size:
            log.warning(f"{path} was not closed, and the messages in {journal.name} are not read.")

    def messages(self, topics: Collection[Topic]) -> Iterator[Message]:
        with self._reader() as reader:
            wanted = [each for each in reader.connections if self._topic(each.topic, each.msgtype) in topics]
            for connection, time, data in reader.messages(wanted):
                yield Message(self._topic(connection.topic, connection.msgtype), time, data)

    def _reader(self) -> rosbag1.Reader | rosbag2.Reader:
        return rosbag1.Reader(self.path) if self.is_ros1 else rosbag2.Reader(self.path)

    def _topic(self, name: str, type: str) -> Topic:
        return Topic(name, type, "ros1" if self.is_ros1 else "cdr")


class Mcap:
    """An MCAP file. One without an index is read from its start, as far as it goes."""

    def __init__(self, path: Path) -> None:
        self.path, self.counts, self.indexed = path, Counter[Topic](), False
        with path.open("rb") as file:
            reader = SeekingReader(file)
            with suppress(Exception):  # a cut file ends in any bytes, which the library fails on in many ways
                summary = reader.get_summary()
                self.indexed = bool(summary and summary.statistics and summary.chunk_indexes and summary.channels)
        if self.indexed and summary and summary.statistics:
            for number, channel in summary.channels.items():
                topic = _mcap_topic(summary.schemas.get(channel.schema_id), channel)
                self.counts[topic] += summary.statistics.channel_message_counts.get(number, 0)
            return
        try:
            self.counts.update(message.topic for message in self.messages(None))
        except Exception:
            if not self.counts:
                raise

    def messages(self, topics: Collection[Topic] | None) -> Iterator[Message]:
        with self.path.open("rb") as file:
            reader = (SeekingReader if self.indexed else NonSeekingReader)(file, validate_crcs=True)
            names = None if topics is None else {topic.name for topic in topics}
            # Without an index, ordering by time would hold the whole file in memory.
            for schema, channel, message in reader.iter_messages(names, log_time_order=self.indexed):
                topic = _mcap_topic(schema, channel)
                if topics is None or topic in topics:
                    yield Message(topic, message.log_time, message.data)


def _mcap_topic(schema: Schema | None, channel: Channel) -> Topic:
    name = schema.name if schema else "no schema"
    return Topic(channel.topic, name.replace("/", "/msg/") if name.count("/") == 1 else name, channel.message_encoding)


class Container:
    """The files of one recording. What is cut or damaged is passed over with a warning, if anything else is whole."""

    def __init__(self, path: Path) -> None:
        self.parts: list[Bag | Mcap] = []
        self._warned: set[Path] = set()
        failures, metadata = [], _metadata(path)
        is_compressed = str(metadata.get("compression_mode")).lower() in ("file", "message")
        parts = storage_files(path) if path.is_dir() and not is_compressed else [path]
        if not is_compressed and len(listed := metadata.get("relative_file_paths") or ()) > len(parts):
            log.warning(f"{path} holds {len(parts)} of the {len(listed)} files that its {METADATA} lists.")
        for part in parts:
            try:
                self.parts.append(Mcap(part) if part.is_file() and part.suffix.lower() == ".mcap" else Bag(part))
            except Exception as error:  # the libraries pass on the errors of SQLite, struct and each decompressor
                failures.append(f"{part} cannot be read ({_reason(error)}). {_repair(part)}")
        if not self.parts:
            raise UserError(failures[0])
        for failure in failures:
            log.warning(f"{failure} Reading the recording's other files.")
        self.counts = sum((part.counts for part in self.parts), Counter[Topic]())

    def messages(self, topics: Collection[Topic]) -> Iterator[Message]:
        for part in self.parts:
            try:
                if any(part.counts[topic] for topic in topics):
                    yield from part.messages(topics)
            except Exception as error:
                if part.path not in self._warned:
                    self._warned.add(part.path)
                    log.warning(f"{part.path} is cut short or damaged ({_reason(error)}). It is read up to there.")


def _metadata(folder: Path) -> dict[str, Any]:
    """A ROS 2 folder's, which may be missing or cut."""
    try:
        return dict(yaml.safe_load((folder / METADATA).read_bytes())["rosbag2_bagfile_information"])
    except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError):
        return {}


def _reason(error: Exception) -> str:
    return " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__


def _repair(path: Path) -> str:
    tools = {".mcap": "`mcap recover`", ".db3": "the `.recover` command of sqlite3", ".bag": "`rosbag reindex`"}
    tool = tools.get(Path(path.name.lower().removesuffix(".active")).suffix, "`ros2 bag reindex`")
    return f"If its recorder was stopped, repair a copy with {tool}. Otherwise copy it again."
