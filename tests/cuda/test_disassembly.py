"""What nvcc made of the kernels, read with NVIDIA's cuobjdump and nvdisasm."""

import os
import re
import subprocess
from pathlib import Path

import nvidia
import pytest

BINARY = Path(os.environ.get("PAGODA_BINARY", Path(__file__).parent.parent.parent / "build/pagoda"))
TOOLS = next(tool.parent for folder in nvidia.__path__ for tool in Path(folder).glob("*/bin/cuobjdump"))

pytestmark = pytest.mark.skipif(b".nv_fatbin" not in BINARY.read_bytes(), reason="built without the CUDA toolkit")


def dump(option):
    """Each kernel's name, and its part of the output, for every architecture in the binary."""
    environment = os.environ | {"NVDISASM_PATH": str(TOOLS)}
    text = subprocess.check_output([TOOLS / "cuobjdump", option, BINARY], text=True, env=environment)
    parts = re.split(r"Function :? ?(_Z\w+)", text)[1:]
    names = subprocess.check_output(["c++filt", *parts[::2]], text=True).splitlines()
    return [(re.search(r"namespace\)::(\w+)", name)[1], body) for name, body in zip(names, parts[1::2], strict=True)]


@pytest.fixture(scope="module")
def code():
    return dump("--dump-sass")


def test_products_adapters_and_attention_run_on_tensor_cores(code):
    hot = [body for name, body in code if name in ("Product", "Attend", "Lower")]
    assert len(hot) >= 42 + 6 + 1
    assert all("HMMA.16816.F32" in body for body in hot)


def test_attention_copies_pages_asynchronously_and_loads_them_as_matrices(code):
    attention = [body for name, body in code if name == "Attend"]
    assert len(attention) >= 6
    assert all("LDGSTS" in body and "LDSM.16.M88.4" in body and "LDSM.16.MT88.4" in body for body in attention)


def test_no_kernel_spills(code):
    """Turns runs once a step. Its local memory is that of CUDA's exact sine for large angles."""
    assert {name for name, body in code if re.search(r"\b(STL|LDL)\b", body)} <= {"Turns"}
    assert {name for name, usage in dump("--dump-resource-usage") if "STACK:0 " not in usage} <= {"Turns"}


def test_the_binary_needs_none_of_cudas_libraries_to_start():
    assert not re.search(r"libcu(da|blas)", subprocess.check_output(["ldd", BINARY], text=True))
