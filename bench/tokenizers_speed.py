"""Times the `tokenizers` library on one thread, on the folder and the text that `text_bench` takes."""

import argparse
import statistics
import timeit
from pathlib import Path

from tokenizers import Tokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("text", type=Path)
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json"))
    texts = [arguments.text.read_text()]

    def encode() -> int:
        """The library's quickest way, which leaves out offsets. A batch of one has no use for a second thread."""
        return len(tokenizer.encode_batch_fast(texts, add_special_tokens=False)[0])

    seconds = statistics.median(timeit.repeat(encode, number=1, repeat=5))
    print(f"tokenizers: {encode()} tokens in {seconds * 1000:.1f} ms")


if __name__ == "__main__":
    main()
