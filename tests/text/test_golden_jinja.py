import golden_jinja


def test_golden_file_is_what_jinja2_renders():
    assert golden_jinja.GOLDEN.read_text(encoding="utf-8") == golden_jinja.golden_text()
