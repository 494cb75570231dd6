from cunest.backends.code import Dim3

class Kernel:
    def __init__(
        self,
        function: int,
        context: int,
        launch_kernel: int,
        get_context: int,
        push_context: int,
        pop_context: int,
        /,
    ) -> None: ...
    def launch(
        self, grid: Dim3, block: Dim3, shared: int, stream: int, params: bytes, /
    ) -> int: ...
