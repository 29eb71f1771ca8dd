import pytest
from harness import MODELS, Daemon
from tokenizers import Tokenizer


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore:deprecated:DeprecationWarning")  # the SDK's word on completions


@pytest.fixture(scope="session")
def tiny():
    """A random Llama. Its byte tokens make text that is full of broken and split characters."""
    with Daemon(MODELS / "llama", "--kv-tokens", "128k", "--alias", "org/other name", "--threads", 1) as daemon:
        yield daemon


@pytest.fixture(scope="session")
def tiny_tokenizer():
    return Tokenizer.from_file(str(MODELS / "llama/tokenizer.json"))
