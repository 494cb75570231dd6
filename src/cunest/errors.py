"""The errors that cunest raises. Each also derives from the built-in that a user would catch."""


class Error(Exception):
    """The base of every cunest error."""


class SchemaError(Error, TypeError):
    """A type that cannot be laid out in device memory."""


class DataError(Error, ValueError, TypeError):
    """A value that does not fit its type. The message starts with the value's path."""


class CompileError(Error, RuntimeError):
    """A source that does not compile or link."""


class ArgumentError(Error, TypeError, ValueError):
    """A launch or call whose arguments do not match."""


class OutOfMemory(Error, MemoryError):
    """An allocation that the nest's limit or the device could not meet."""


class ClosedError(Error, ValueError):
    """A use of a closed nest, or of an object inherited through `fork`."""


class PointerError(Error, ValueError):
    """The host met a pointer or a length that it cannot follow."""


class KernelError(Error, RuntimeError):
    """A kernel faulted. `kind`, `file` and `line` are None where they are not known."""

    def __init__(
        self,
        message: str,
        kind: str | None = None,
        file: str | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.file = file
        self.line = line
