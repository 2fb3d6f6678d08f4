"""Reads server-sent events."""

import codecs

import msgspec

from streamkit.core.errors import BackendError

MAX_EVENT_BYTES = 64 << 20
_CR = ord("\r")


class EventStreamReader:
    """Bytes in, the data of each complete event out. An error event leaves as `{"error": text}`."""

    __slots__ = ("_after_cr", "_between_events", "_data", "_held_bytes", "_name", "_unended")

    def __init__(self) -> None:
        self._unended: list[bytes] = []
        self._data: list[bytes] = []
        self._held_bytes = 0
        self._after_cr = False
        self._name = b""
        self._between_events = True

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._between_events:
            line, _, rest = chunk.partition(b"\n")
            if rest == b"\n" and line[:6] == b"data: " and _CR not in line:
                return [line[6:]]  # What nearly every read of a paced stream brings.
        events: list[bytes] = []
        data = self._data
        for line in self._lines(chunk):
            if line.startswith(b"data: "):
                data.append(line[6:])
            elif line:
                self._read_field(line)
            elif self._name:
                if self._name == b"error":
                    events.append(msgspec.json.encode({"error": b"\n".join(data).decode(errors="replace")}))
                self._name = b""
                data.clear()
            elif data:
                events.append(b"\n".join(data))
                data.clear()
        self._held_bytes = self._held_bytes + len(chunk) if not events and (data or self._unended) else 0
        if self._held_bytes > MAX_EVENT_BYTES:
            raise BackendError(f"the upstream sent an event of more than {MAX_EVENT_BYTES} bytes", status=502)
        self._between_events = not (data or self._unended or self._name or self._after_cr)
        return events

    def flush(self) -> list[bytes]:
        """The last event, if no blank line followed it."""
        return self.feed(b"\r\n\r\n")

    def _lines(self, chunk: bytes) -> list[bytes]:
        lines = chunk.splitlines()  # Unlike text, bytes split at CR and LF only.
        if self._after_cr and chunk.startswith(b"\n"):
            del lines[0]
        end = chunk[-1:]
        self._after_cr = end == b"\r"
        unended = lines.pop() if end not in b"\r\n" else None
        if self._unended and lines:
            lines[0] = b"".join([*self._unended, lines[0]])
            self._unended.clear()
        if unended:
            self._unended.append(unended)
        return lines

    def _read_field(self, line: bytes) -> None:
        name, _, value = line.removeprefix(codecs.BOM_UTF8).partition(b":")
        if name.startswith((b"{", b"}", b"[", b"]", b" ", b"\t", b'"')):
            self._data.append(line)  # Bare JSON: an upstream that fails or does not stream may send it.
        elif name in (b"data", b"error"):  # Older llama-servers send a field called `error`.
            self._data.append(value.removeprefix(b" "))
        event = value.strip() if name == b"event" else name
        if event in (b"error", b"ping"):  # Other names only repeat what the data says.
            self._name = event
