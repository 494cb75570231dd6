from cunest.compile.recipe import Dim3

kOwnerSlots: int

class Context:
    def __init__(self, driver: dict[str, int], /) -> None: ...
    def launch(
        self,
        function: int,
        grid: Dim3,
        block: Dim3,
        shared: int,
        stream: int,
        params: bytes,
        event: int,
        /,
    ) -> int: ...
    def record(self, event: int, stream: int, /) -> int: ...
    def exchange_capture_mode(self, mode: int, /) -> int: ...
