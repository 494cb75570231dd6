from cunest.backends.code import Dim3

class Context:
    def __init__(
        self,
        context: int,
        get_current: int,
        push_current: int,
        pop_current: int,
        launch_kernel: int,
        record_event: int,
        /,
    ) -> None: ...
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
