"""Writes tests/golden/tokenizers: a small tokenizer of each style, and the ids that `tokenizers` gives with it.

Each style is a folder with tokenizer.json and ids.json, and vocab.gguf where GGUF can describe it.
"""

import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

OUTPUT = Path(__file__).parent.parent / "tests/golden/tokenizers"
MERGES = 170
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
WHOLE_WORD = "Ġzyzzyva"  # in the vocabulary, but no merge leads to it

TEXTS = [
    "",
    " ",
    "Hello world",
    " the harbour,  the   boats and the tide ",
    "They'll say it's THEIRS; I'D say we'Re done, isn'ſ it?",
    "one\ntwo\n\n three \r\n\r\n\tfour \n",
    "a\u00a0b\u2003\u2003c\u0085d\u180e\u180ee\u200b f\x1c\x1c g\x00h",
    "1 22 333 4444 1234567 3.14 x²³ ½ ٣٤٥ Ⅻ",
    "parseHTTPRequest(snake_case, CamelCase);//\n/path/to",
    "café cafe\u0301 a\u0323\u0307 a\u0307\u0323 \u212b \u212a \u0958 \u0301",
    "한글 \u1112\u1161\u11ab \uac00\u11a7 日本語の文 привет мир हिन्दी",
    "🙂 👩\u200d👩\u200d👧 🇳🇴 \U0010ffff\ufffd",
    "a\U00031350a \ua7cba \U00011f50\U00011f50 \U00011de0\U00011de0 a\u1df9\u0323 \U00011935\U00011930",
    "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa zyzzyva ======",
    "▁marked Ġ <0x41>",
    "<|begin|>the boats<|end_of_text|> the tide <|end_of_text|>\n<|end_of_text|><|end_of_text",
    "<think>the tide</think> <thin <<think>>",
    "a  [L]  b  [R]  [R] c [W] d[W] [W]e _[W] ([W]) [N] the[N] [NS] v\u1ecbt [W][W] \U00014212[W]",
]
CORPUS = [*TEXTS[:14], "the boats wait in the harbour for the tide, and then they sail with the other boats"] * 2

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def plain_words(number: str) -> str:
    return rf"{CONTRACTION}|{LEAD}\p{{L}}+|{number}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def cased_words(ending: str, number: str) -> str:
    words = f"{LEAD}{UPPER}*{LOWER}+{ending}|{LEAD}{UPPER}+{LOWER}*{ending}"
    return rf"{words}|{number}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def to_bytes(*steps: Any, use_regex: bool = False, add_prefix_space: bool = False) -> Any:
    return pre.Sequence([*steps, pre.ByteLevel(add_prefix_space=add_prefix_space, use_regex=use_regex)])


def isolate(pattern: str) -> Any:
    return to_bytes(pre.Split(Regex(pattern), "isolated"))


def from_pieces(*last: Any) -> Any:
    return decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), *last])


@dataclass
class Style:
    pre_tokenizer: Any = None
    normalizer: Any = None
    decoder: Any = None  # None for a byte-level style
    gguf_pre: str | None = None
    adds_bos: bool = False
    ignore_merges: bool = False
    byte_fallback: bool = True
    merges_as_lines: bool = False
    added: Sequence[AddedToken] = ()


FLAGGED = [
    AddedToken("[L]", lstrip=True, normalized=False),
    AddedToken("[R]", rstrip=True, normalized=False),
    AddedToken("[W]", single_word=True, normalized=False),
    AddedToken("[N]", normalized=True),
    AddedToken("vi\u0323t", normalized=True),
    AddedToken("[NS]", normalized=True, special=True),
]
MARK_SPACES = norm.Replace(" ", "▁")
PAD_AND_MARK = norm.Sequence([norm.Prepend("▁"), MARK_SPACES])
STRIP = from_pieces(decoders.Strip(" ", 1, 0))
EVERY_SPLIT = [
    pre.Split(",", "removed"),
    pre.Split(Regex("[.;=]"), "merged_with_previous"),
    pre.Split("(", "merged_with_next"),
    pre.Split(Regex("[^o]"), "contiguous", invert=True),
    pre.Digits(individual_digits=False),
]
STYLES = {
    "gpt2": Style(to_bytes(use_regex=True), gguf_pre="gpt-2", merges_as_lines=True),
    "smollm": Style(to_bytes(pre.Digits(individual_digits=True), use_regex=True), gguf_pre="smollm"),
    "llama3": Style(isolate(plain_words(r"\p{N}{1,3}")), gguf_pre="llama-bpe", adds_bos=True, ignore_merges=True),
    "qwen2": Style(isolate(plain_words(r"\p{N}")), norm.NFC(), gguf_pre="qwen2"),
    "tekken": Style(isolate(cased_words("", r"\p{N}")), gguf_pre="tekken", adds_bos=True, ignore_merges=True),
    "gpt_oss": Style(isolate(cased_words(CONTRACTION + "?", r"\p{N}{1,3}")), gguf_pre="gpt-4o", ignore_merges=True),
    "llama2": Style(None, PAD_AND_MARK, STRIP, gguf_pre="default", adds_bos=True, merges_as_lines=True),
    "mistral": Style(pre.Metaspace(prepend_scheme="first", split=False), None, STRIP, adds_bos=True),
    "gemma": Style(pre.Split(" ", "merged_with_previous"), MARK_SPACES, from_pieces(), "default", adds_bos=True),
    "flagged_bytes": Style(to_bytes(*EVERY_SPLIT, add_prefix_space=True), norm.NFC(), added=FLAGGED),
    "flagged_pieces": Style(None, PAD_AND_MARK, STRIP, added=FLAGGED),
    "no_fallback": Style(pre.Metaspace(), None, decoders.Metaspace(), byte_fallback=False),
}


def train(style: Style) -> tuple[list[str], list[tuple[str, str]]]:
    """Byte-level merges are learnt across words, so that a word cut in the wrong place gives other ids."""
    tokenizer = Tokenizer(models.BPE())
    if style.decoder is None:
        tokenizer.pre_tokenizer = to_bytes()
        options: dict[str, Any] = {"vocab_size": 256 + MERGES, "initial_alphabet": pre.ByteLevel.alphabet()}
    else:
        tokenizer.pre_tokenizer = pre.Metaspace(split=False)
        alphabet = [*"▁abcdefghijklmnopqrstuvwxyzHT1234,.<>|_=é日"]
        options = {"vocab_size": MERGES, "initial_alphabet": alphabet, "limit_alphabet": len(alphabet)}
    tokenizer.train_from_iterator(CORPUS, trainers.BpeTrainer(show_progress=False, max_token_length=6, **options))
    model = json.loads(tokenizer.to_str())["model"]
    return sorted(model["vocab"], key=model["vocab"].get), [(left, right) for left, right in model["merges"]]


def make_model(style: Style) -> Any:
    tokens, merges = train(style)
    if style.decoder is None:
        vocab = {token: index for index, token in enumerate([*tokens, WHOLE_WORD])}
        return models.BPE(vocab, merges, ignore_merges=style.ignore_merges)
    # As in a converted SentencePiece model, any two pieces merge if they spell a third.
    cuts = [(token[:cut], token[cut:]) for token in tokens for cut in range(1, len(token))]
    merges = [(left, right) for left, right in cuts if left in tokens and right in tokens]
    tokens = ["<unk>", *(BYTES if style.byte_fallback else []), *tokens]
    vocab = {token: index for index, token in enumerate(tokens)}
    return models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=style.byte_fallback)


def make_tokenizer(style: Style) -> Tokenizer:
    tokenizer = Tokenizer(make_model(style))
    tokenizer.normalizer, tokenizer.pre_tokenizer = style.normalizer, style.pre_tokenizer
    tokenizer.decoder = style.decoder or decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|begin|>", "<|end_of_text|>", *(["<unk>"] if style.decoder else [])])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False), AddedToken("</think>", normalized=False)])
    tokenizer.add_tokens(list(style.added))
    if style.adds_bos:
        bos = [("<|begin|>", tokenizer.token_to_id("<|begin|>"))]
        template = processors.TemplateProcessing(single="<|begin|> $A", special_tokens=bos)
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def write_gguf(style: Style, document: dict[str, Any], path: Path) -> None:
    kinds = gguf.TokenType
    entries = {i: (t, kinds.BYTE if t in BYTES else kinds.NORMAL) for t, i in document["model"]["vocab"].items()}
    for added in document["added_tokens"]:
        entries[added["id"]] = added["content"], kinds.CONTROL if added["special"] else kinds.USER_DEFINED
    tokens = [entries[index][0] for index in range(len(entries))]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("llama" if style.decoder else "gpt2")
    writer.add_tokenizer_pre(str(style.gguf_pre))
    writer.add_token_list(tokens)
    writer.add_token_types([entries[index][1] for index in range(len(entries))])
    if style.decoder:
        writer.add_token_scores([-float(index) for index in range(len(tokens))])
        writer.add_add_space_prefix(style.normalizer is PAD_AND_MARK)
    else:
        writer.add_token_merges([" ".join(merge) for merge in document["model"]["merges"]])
    writer.add_bos_token_id(tokens.index("<|begin|>"))
    writer.add_eos_token_id(tokens.index("<|end_of_text|>"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def write_lines(path: Path, rows: Sequence[Any]) -> None:
    lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
    path.write_text(f"[\n{lines}\n]\n")


def write_style(style: Style, folder: Path, texts: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = make_tokenizer(style)
    document = json.loads(tokenizer.to_str())
    if style.gguf_pre:
        write_gguf(style, document, folder / "vocab.gguf")
    if style.merges_as_lines:
        document["model"]["merges"] = [" ".join(merge) for merge in document["model"]["merges"]]
    compact = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
    (folder / "tokenizer.json").write_text(compact + "\n", encoding="utf-8")
    roles = {"bos_token": "<|begin|>", "eos_token": {"content": "<|end_of_text|>"}}
    (folder / "tokenizer_config.json").write_text(json.dumps(roles) + "\n")

    # The library's own skipping overlooks a special token whose spelling the normaliser changes.
    special = {added["id"] for added in document["added_tokens"] if added["special"]}
    cases: list[dict[str, Any]] = []
    for text in texts:
        ids = tokenizer.encode(text, add_special_tokens=False).ids
        tokenizer.encode_special_tokens = True
        as_text = tokenizer.encode(text, add_special_tokens=False).ids
        tokenizer.encode_special_tokens = False
        decoded = tokenizer.decode([token for token in ids if token not in special])
        cases.append({"ids": ids} | ({"shielded": as_text} if as_text != ids else {}))
        if decoded != text:
            cases[-1]["decoded"] = decoded
    write_lines(folder / "ids.json", cases)


def main() -> None:
    generator = random.Random(1)
    scraps = [text[start : start + 4] for text in TEXTS[:14] for start in range(len(text))]
    texts = TEXTS + ["".join(generator.choices(scraps, k=12)) for _ in range(6)]
    for name, style in STYLES.items():
        write_style(style, OUTPUT / name, texts)
    write_lines(OUTPUT / "texts.json", texts)


if __name__ == "__main__":
    main()
