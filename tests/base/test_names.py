"""Two types of one name link without a word, and then corrupt each other's containers."""

import re
from collections import defaultdict
from pathlib import Path

SOURCES = Path(__file__).parent.parent.parent / "src"


def test_no_two_files_define_a_type_of_the_same_name():
    files = defaultdict(set)
    for path in [*SOURCES.rglob("*.h"), *SOURCES.rglob("*.cpp")]:
        namespaces = []
        for line in path.read_text().splitlines():
            if opened := re.fullmatch(r"namespace ?([\w:]*) {", line):
                namespaces.append(opened[1])
            elif line.startswith("}  // namespace"):
                namespaces.pop()
            elif all(namespaces) and (found := re.match(r"(?:struct|class|enum class) (\w+)( final)? [{:]", line)):
                files["::".join([*namespaces, found[1]])].add(str(path.relative_to(SOURCES)))
    assert "pagoda::Engine" in files
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
