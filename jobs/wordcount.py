"""Counts words: split on ASCII white space, with case kept.

An ordinary MRJob, so `python wordcount.py FILE` runs it with stock mrjob too.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from mrjob.job import MRJob
from mrjob.protocol import BytesValueProtocol
from mrjob.py2 import to_unicode

BATCH_BYTES = 2**16
MAX_WORDS_HELD = 400_000


class MRWordCount(MRJob):
    # As bytes, so that one bad byte changes how only its own word is decoded.
    INPUT_PROTOCOL = BytesValueProtocol  # type: ignore[assignment]
    # No line depends on another, or on its file.
    JOBCONF = {"yarn-grass.input.cut-anywhere": "true", "yarn-grass.input.combine-files": "true"}

    def mapper_init(self) -> None:
        self.batch = bytearray()
        self.counts: Counter[bytes] = Counter()

    def mapper(self, _: None, line: bytes) -> Iterable[tuple[str, int]]:
        # Splitting and counting many lines in one call is several times faster than a yield for each word.
        batch = self.batch
        batch += line
        batch += b" "
        if len(batch) < BATCH_BYTES:
            return ()
        self.count_batch()
        return self.release_counts() if len(self.counts) > MAX_WORDS_HELD else ()

    def mapper_final(self) -> Iterator[tuple[str, int]]:
        self.count_batch()
        return self.release_counts()

    def reducer(self, word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
        yield word, sum(counts)

    def count_batch(self) -> None:
        self.counts.update(bytes(self.batch).split())
        self.batch.clear()

    def release_counts(self) -> Iterator[tuple[str, int]]:
        counts, self.counts = self.counts, Counter()
        return ((to_unicode(word), count) for word, count in counts.items())


if __name__ == "__main__":
    MRWordCount.run()  # type: ignore[no-untyped-call]
