"""Small images and documents."""

import io

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

PICTURE = b"\x89PNG\r\n\x1a\nscreenshot"


def pdf_of(*pages):
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(name) for key, name in font.items()})
    fonts = DictionaryObject({NameObject("/Font"): DictionaryObject({NameObject("/F1"): font})})
    writer = PdfWriter()
    for text in pages:
        page, content = writer.add_blank_page(600, 800), DecodedStreamObject()
        content.set_data(f"BT /F1 12 Tf 50 700 Td ({text}) Tj ET".encode() if text else b"")
        page[NameObject("/Resources")] = fonts
        page.replace_contents(content)
    writer.write(written := io.BytesIO())
    return written.getvalue()


def with_a_scanned_page(pdf):
    """The PDF, and after it a page that is one picture."""
    from PIL import Image

    Image.effect_noise((600, 800), 64).save(scan := io.BytesIO(), "PDF")
    writer = PdfWriter(clone_from=io.BytesIO(pdf))
    writer.append(scan)
    return _saved(writer.write)


def encrypted(pdf):
    writer = PdfWriter(clone_from=io.BytesIO(pdf))
    writer.encrypt("open sesame")
    return _saved(writer.write)


def docx_of(*pages):
    """Each page is a heading and a paragraph, in which what stands between stars is bold."""
    import docx

    document = docx.Document()
    for place, (heading, text) in enumerate(pages):
        if place:
            document.add_page_break()
        document.add_heading(heading)
        paragraph = document.add_paragraph()
        for number, words in enumerate(text.split("*")):
            paragraph.add_run(words).bold = bool(number % 2)
    return _saved(document.save)


def pptx_of(*slides):
    """Each slide is a title, a text and the speaker's notes."""
    import pptx

    deck = pptx.Presentation()
    for title, text, notes in slides:
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, text
        slide.notes_slide.notes_text_frame.text = notes
    return _saved(deck.save)


def xlsx_of(**sheets):
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return _saved(book.save)


def _saved(save):
    save(written := io.BytesIO())
    return written.getvalue()
