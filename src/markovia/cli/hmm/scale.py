"""The options for data that is not read into memory, and for a cluster."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Group, Parameter

from markovia.cli.options import ReadOptions

if TYPE_CHECKING:
    from markovia.data.tables.roles import Expected
    from markovia.io.tables.reading import TableData
    from markovia.out_of_core.scan.dataset import Scan


@Parameter(name="*", group=Group("Large data", sort_key=60))
@dataclass(frozen=True, kw_only=True)
class Scale:
    """Where the work is done.

    Args:
        scan: Read FILE a chunk at a time, as a folder or a quoted pattern always is.
        cluster: Share the work among Dask workers: a scheduler's address, or local to start some.
    """

    scan: bool = False
    cluster: str | None = None

    @contextmanager
    def reading(
        self, file: str, reading: ReadOptions, *outputs: str | None
    ) -> Iterator[ReadOptions]:
        """`reading`, or one that scans `file`. None of the `outputs` may be among its files."""
        path = Path(file).expanduser()
        is_many = path.is_dir() or (any(mark in file for mark in "*?[") and not path.exists())
        if not (self.scan or self.cluster or is_many):
            yield reading
            return
        from markovia.io.atomic import check_writable
        from markovia.out_of_core.scan.files import files_named

        files = files_named(file)
        for output in outputs:
            check_writable(output, *files)
        with ExitStack() as stack:
            scanning = _ScanReading(**asdict(reading))
            scanning.file = file
            if self.cluster:
                from markovia.out_of_core.dask.clients import connected

                scanning.client = stack.enter_context(connected(self.cluster))
            yield scanning


DEFAULT_SCALE = Scale()


class _ScanReading(ReadOptions):
    """Reads only the head of `file`, on which options are checked. `scan_of` gives all of it."""

    file: str
    client: Any = None

    def read(
        self,
        path: str,
        saved: Mapping[str, Any] | None = None,
        expect: "Expected" = None,
        **roles: Any,
    ) -> "TableData":
        from markovia.out_of_core.dask.clients import on_cluster
        from markovia.out_of_core.scan.dataset import Scan, ScanHead

        if path != self.file:
            return super().read(path, saved, expect, **roles)
        layout = self.layout(saved, **roles)
        scan: Any = Scan(path, layout, self.expect or expect, **self.form(saved))
        scan = scan if self.client is None else on_cluster(scan, self.client)
        return ScanHead(scan.head.table, scan.layout, scan.head.data, scan)


def scan_of(source: "TableData", **unavailable: Any) -> "Scan | None":
    """The scan that a source is the head of, if it is. Options that need memory must be unset."""
    scan: Scan | None = getattr(source, "scan", None)
    for name, value in unavailable.items():
        if scan is not None and value:
            raise ValueError(
                f"--{name.replace('_', '-')} needs its data in memory: name one file, "
                "without --scan or --cluster"
            )
    return scan
