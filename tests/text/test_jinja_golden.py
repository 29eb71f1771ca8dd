import jinja_golden


def test_golden_file_is_what_jinja2_renders():
    assert jinja_golden.GOLDEN.read_text(encoding="utf-8") == jinja_golden.golden_text()
