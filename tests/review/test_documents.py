import docx
import pytest
from fpdf import FPDF

from blackboard.cli.shared.documents import read_document
from blackboard.errors import Problem
from blackboard.text import split

BODY = "Links are signed, so an attacker cannot forge one."


def outline(path):
    return [(each.headings[-1], each.text) for each in split(*read_document(path)).passages]


def test_word_headings_survive(tmp_path):
    document = docx.Document()
    document.add_heading("Security", 1)
    document.add_paragraph(BODY)
    document.add_paragraph().add_run("Rollout").bold = True
    document.add_paragraph("Slowly.")
    document.save(tmp_path / "design.DOCX")
    assert outline(tmp_path / "design.DOCX") == [("Security", BODY), ("Rollout", "Slowly.")]


def test_pdf_headings_survive(tmp_path):
    pdf = FPDF()
    pdf.add_page()
    for size, text in [(16, "2. Security"), (11, BODY)]:
        pdf.set_font("helvetica", size=size)
        pdf.cell(text=text, h=12, new_x="LMARGIN", new_y="NEXT")
    pdf.output(tmp_path / "design.pdf")
    assert outline(tmp_path / "design.pdf") == [("2. Security", BODY)]


def save_pdf(path, **encryption):
    pdf = FPDF()
    pdf.add_page()
    pdf.set_font("helvetica")
    pdf.cell(text=BODY)
    if encryption:
        pdf.set_encryption(**encryption)
    pdf.output(path)
    return path


def test_a_document_is_read_whatever_its_extension(tmp_path):
    document = docx.Document()
    document.add_paragraph(BODY)
    document.save(tmp_path / "word.PDF")
    assert read_document(tmp_path / "word.PDF") == (BODY, "markdown")
    assert read_document(save_pdf(tmp_path / "pdf.md"))[0].strip() == BODY


def test_a_pdf_is_refused_only_if_opening_it_takes_a_password(tmp_path):
    assert read_document(save_pdf(tmp_path / "a.PDF", owner_password="edit"))[0].strip() == BODY
    with pytest.raises(Problem, match="has a password"):
        read_document(save_pdf(tmp_path / "b.pdf", owner_password="edit", user_password="open"))


def test_a_byte_order_mark_and_windows_line_ends_change_nothing(tmp_path):
    (tmp_path / "a.rst").write_bytes(b"\xef\xbb\xbfPlan\r\n====\r\n")
    assert read_document(tmp_path / "a.rst") == ("Plan\n====\n", "rst")


@pytest.mark.parametrize(
    ("name", "data", "fault"),
    [
        ("a.md", None, "No such file"),
        ("a.md", b" \n", "is empty"),
        ("a.pdf", b"", "is empty"),
        ("a.DOCX", b"", "is empty"),
        ("a.docx", bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504), "has a password, or is in an old"),
        ("a.md", b"\x89PNG\r\n\x1a\n\0\0", "is binary"),
        ("a.md", "Plan".encode("utf-16"), "not saved as UTF-8"),
        ("a.docx", b"plain words", "not really a .docx"),
        ("a.pdf", b"%PDF-1.7 and nothing more", "not really a .pdf"),
    ],
)
def test_a_file_that_cannot_be_reviewed_gets_one_line(tmp_path, name, data, fault):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(Problem, match=fault) as raised:
        read_document(tmp_path / name)
    assert name in raised.value.detail and "\n" not in raised.value.detail
