"""Frames from a folder, a file or a video."""

from fieldsense.streams.frames import RawFrame, count_frames, open_frames

__all__ = ["RawFrame", "count_frames", "open_frames"]
