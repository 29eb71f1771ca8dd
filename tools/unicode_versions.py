"""Writes src/text/bpe/unicode_versions.inc, by asking `tokenizers` about every character.

Its patterns know a newer Unicode than the oldest PCRE2 that we build with, and its NFC an older one than utf8proc.
Needs `regex`, and Python 3.11, whose Unicode 14 is also that of PCRE2 10.42.
"""

import textwrap
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import regex
from tokenizers import Regex, normalizers, pre_tokenizers

OUTPUT = Path(__file__).parent.parent / "src/text/bpe/unicode_versions.inc"
CHARACTERS = "".join(chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)
CLASSES = ["Lu", "Ll", "Lt", "Lm", "Lo", "M", "Nd", "Nl", "No", "P", "S"]
VOWEL_SEPARATOR, ZERO_WIDTH_SPACE = 0x180E, 0x200B  # only PCRE2 takes the first for white space


def ranges(characters: Iterable[str]) -> list[tuple[int, int]]:
    found: list[tuple[int, int]] = []
    for code in sorted(map(ord, characters)):
        if found and found[-1][1] == code - 1:
            found[-1] = (found[-1][0], code)
        else:
            found.append((code, code))
    return found


def unknown_to_pcre2() -> list[tuple[int, ...]]:
    rows: list[tuple[int, ...]] = [(VOWEL_SEPARATOR, VOWEL_SEPARATOR, ZERO_WIDTH_SPACE)]
    for name in CLASSES:
        keep_class = pre_tokenizers.Split(Regex(rf"\p{{{name}}}+"), "removed", invert=True)
        members = {c for run, _ in keep_class.pre_tokenize_str(CHARACTERS) for c in run}
        old = {c for c in members if unicodedata.category(c).startswith(name)}
        for first, last in ranges(members - old):
            size = len(chr(first).encode())
            assert size >= 3, "the search for these characters skips shorter ones"
            _, nearest = min((abs(ord(c) - first), ord(c)) for c in old if len(c.encode()) == size)
            rows.append((first, last, nearest))
    return sorted(rows)


def unknown_to_nfc() -> list[tuple[int, ...]]:
    decompose = normalizers.NFD().normalize_str
    candidates = regex.findall(r"[\P{ccc=0}\p{NFD_QC=N}\p{NFC_QC=M}]", CHARACTERS)
    known = {part for c in candidates for part in decompose(c)[1:]}
    # Between the marks of the highest and the lowest class, anything that it knows moves or falls apart.
    probes = {c: f"\u0345{c}\u0334" for c in candidates}
    return [*ranges(c for c, probe in probes.items() if c not in known and decompose(probe) == probe)]


def table(kind: str, name: str, rows: list[tuple[int, ...]]) -> str:
    entries = " ".join("{" + ",".join(f"0x{value:X}" for value in row) + "}," for row in rows)
    body = textwrap.fill(entries, 120, initial_indent="    ", subsequent_indent="    ")
    return f"inline constexpr std::array<{kind}, {len(rows)}> {name}{{{{\n{body}\n}}}};\n"


def main() -> None:
    assert unicodedata.unidata_version == "14.0.0", "run this with Python 3.11"
    tables = [
        table("StandIn", "kUnknownToPcre2", unknown_to_pcre2()),
        table("CodeRange", "kUnknownToNfc", unknown_to_nfc()),
    ]
    OUTPUT.write_text("\n".join(["// Written by tools/unicode_versions.py.\n", *tables]))


if __name__ == "__main__":
    main()
