import pytest

from wakeful.web.markdown import excerpt, markdown


def test_a_page_reads_marks_as_the_channels_do():
    text = "__init__.py, 2*3*4, **注意。**正文"
    assert markdown(text) == "<p>__init__.py, 2*3*4, <strong>注意。</strong>正文</p>\n"
    assert excerpt(text) == "__init__.py, 2*3*4, 注意。正文"


@pytest.mark.long
def test_no_word_is_lost_to_deep_quotes_or_a_long_row():
    assert "core" in markdown("> " * 200 + "core")
    assert "<td>b | c</td>" in markdown("| a |\n|-|\n| b | c |")
