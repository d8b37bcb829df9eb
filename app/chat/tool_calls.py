"""Number streamed tool calls as OpenAI's SDKs expect."""

from app.chat.request import Json


class ToolCallNumbers:
    """Numbers one choice's calls. Some upstreams give every call index 0, and some give none."""

    def __init__(self) -> None:
        self._by_id: dict[str, int] = {}
        self._by_upstream_index: dict[int, int] = {}
        self._count = 0
        self._open = 0

    def renumber(self, call: Json) -> None:
        call_id, given = str(call.get("id") or ""), call.get("index")
        known = self._by_upstream_index.get(given) if isinstance(given, int) else self._open if self._count else None
        if call_id in self._by_id:
            # Calls that share an id are still told apart by their own indexes.
            index = known if isinstance(given, int) and known is None else self._by_id[call_id]
        else:
            index = None if call_id and known in self._by_id.values() else known
        if index is None:
            index, self._count = self._count, self._count + 1
        if call_id:
            self._by_id[call_id] = index
        if isinstance(given, int):
            self._by_upstream_index[given] = index
        call["index"] = self._open = index
