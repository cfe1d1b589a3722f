"""The segments in the place: listing them, and making this machine's there match its own."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator, Mapping

from repomaster.daemon.sync.carriers import Listed, Unreachable, carrier_for
from repomaster.daemon.sync.ledger import WRITTEN, Ledger
from repomaster.daemon.sync.sealing import Key, SegmentName, parse_name
from repomaster.shared.errors import RepoMasterError
from repomaster.shared.report import Reporter

Listing = dict[SegmentName, Listed]


class SyncPlace:
    """One that cannot be used raises RepoMasterError."""

    def __init__(self, name: str, env: Mapping[str, str]) -> None:
        self.name, self.carrier = name, carrier_for(name, env)

    async def create(self) -> None:
        with self._reaching():
            await asyncio.to_thread(self.carrier.create)

    async def every_segment(self) -> Listing:
        """Of whichever history."""
        with self._reaching():
            listed = await asyncio.to_thread(self.carrier.list)
        return {name: each for file, each in listed.items() if (name := parse_name(file))}

    async def segments(self, key: Key, may_be_empty: bool = False) -> Listing:
        """Nothing is written to a place without our files, as it may be a mount point with no disk behind it."""
        listing = {
            name: each for name, each in (await self.every_segment()).items() if name.history == key.history
        }
        if not listing and not may_be_empty:
            raise RepoMasterError(
                f"{self.name} has none of this history's files. Is it mounted? If they are gone for good, "
                "`repomaster sync init` fills it again."
            )
        return listing

    async def upload(self, ledger: Ledger, listing: Listing, reporter: Reporter) -> int:
        """Returns how many files it wrote. Those that they replace are deleted."""
        own, seen = ledger.own_files(), ledger.facts(WRITTEN)
        doubtful = [name for name in own if name not in listing or seen.get(str(name)) != list(listing[name])]

        def put(name: SegmentName, data: bytes) -> bool:
            with contextlib.suppress(FileNotFoundError):
                if name in listing and self.carrier.get(str(name)) == data:
                    return False
            self.carrier.put(str(name), data)
            return True

        written = 0
        for done, name in enumerate(doubtful):
            reporter.progress("Writing", done, len(doubtful))
            try:
                data = await asyncio.to_thread(ledger.sealed, name)
            except FileNotFoundError:  # `forget` has replaced it meanwhile
                listing = await self.segments(ledger.key, may_be_empty=not listing)
                return written + await self.upload(ledger, listing, reporter)
            with self._reaching():
                written += await asyncio.to_thread(put, name, data)
        await self.delete(name for name in listing if name.machine == ledger.machine and name not in own)
        if doubtful:
            now = await self.segments(ledger.key)
            whole = [name for name in doubtful if name in now and now[name].size == own[name]]
            await asyncio.to_thread(ledger.note, WRITTEN, {str(name): list(now[name]) for name in whole})
        return written

    async def delete(self, names: Iterable[SegmentName]) -> None:
        for name in names:
            with self._reaching(), contextlib.suppress(FileNotFoundError):
                await asyncio.to_thread(self.carrier.delete, str(name))

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RepoMasterError(f"Cannot reach {self.name} ({error.strerror}).") from None
        except Unreachable as error:
            raise RepoMasterError(f"Cannot reach {self.name}: {error}") from None
