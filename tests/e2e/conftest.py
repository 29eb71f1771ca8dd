import pytest
from harness import MODELS, Daemon
from tokenizers import Tokenizer
from tool_models import reciting_model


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


@pytest.fixture(scope="session")
def reciter(tmp_path_factory):
    """Always reasons, says a few words, and calls two tools."""
    with reciting_model(tmp_path_factory.mktemp("reciter")) as daemon:
        yield daemon
