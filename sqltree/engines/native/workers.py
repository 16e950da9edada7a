"""The threads that share the native engine's work."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Workers:
    """A pool of threads. The caller works too, so that it sees Ctrl-C between any two items."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._pool = ThreadPoolExecutor(max(threads - 1, 1), "sqltree")
        self._local = threading.local()

    def thread_local(self, kind: Callable[[], _Result]) -> _Result:
        """This thread's one instance of a class, for buffers that are worth using again."""
        owned: dict[Any, Any] = vars(self._local)
        if kind not in owned:
            owned[kind] = kind()
        instance: _Result = owned[kind]
        return instance

    def close(self) -> None:
        self._pool.shutdown()

    def share(
        self, work: Callable[[Iterator[_Item]], _Result], *supplies: Iterable[_Item]
    ) -> list[_Result]:
        """Call `work` once in each thread. Between them, the calls take every item once.

        Threads take turns at a supply, so there should be several if an item is slow to make.
        """
        guarded = deque((iter(supply), threading.Lock()) for supply in supplies)
        started, is_over = count(), False

        def take() -> Iterator[_Item]:
            in_turn = guarded.copy()
            in_turn.rotate(next(started))  # each thread starts at a supply of its own
            for remaining, lock in in_turn:
                with suppress(StopIteration):
                    while not is_over:
                        with lock:
                            item = next(remaining)
                        yield item

        def run() -> _Result:
            nonlocal is_over
            try:
                return work(take())
            except BaseException:
                is_over = True  # the other threads stop at their next item
                raise

        sizes = [len(each) if isinstance(each, Sized) else self.threads for each in supplies]
        threads = min(self.threads, sum(sizes))
        others = [self._pool.submit(run) for _ in range(threads - 1)]
        try:
            return [run(), *(other.result() for other in others)]
        except BaseException:
            wait(others)
            raise

    def map(self, work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        """The results, in no particular order."""
        shares = self.share(lambda taken: [work(item) for item in taken], items)
        return [result for share in shares for result in share]
