import io
import tarfile

import pypdf
import pytest

from repomaster.daemon.web.extraction import extract
from repomaster.daemon.web.values import Unreadable
from repomaster.shared.images import is_pdf
from support.scripted import call, tool_outputs
from support.website import SCAN, Reply, Website, drawn_pdf, pdf, typed

GOOD = pdf("Revenue rose")


def read(body, content_type=""):
    return extract(body, content_type, "a.pdf")


def encrypted(password):
    writer, file = pypdf.PdfWriter(clone_from=io.BytesIO(GOOD)), io.BytesIO()
    writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(file)
    return file.getvalue()


def test_a_form_gives_what_was_filled_in():
    fields = [
        r"<</Subtype/Widget/FT/Tx/T(f1)/TU(Full name)/V<FEFF005A006F00EB>>>",
        "<</Subtype/Widget/FT/Tx/T(Empty)>>",
        "<</Subtype/Widget/FT/Btn/T(Married)/V/Off>>",
        "<</Subtype/Widget/Parent 5 0 R>> <</Subtype/Widget/Parent 5 0 R>>",
        "<</Subtype/Widget/FT/Ch/T(Days)/V[(Mon)(Fri)]>>",
        "99 0 R <</Subtype/Widget/FT/Tx/T(Street)/V 6 0 R>>",
        r"<</Subtype/FreeText/Contents(Paid\rin cash)>>",
    ]
    more = ["<</FT/Btn/T(Plan)/V/Gold>>", "(Elm Row 4)"]
    assert read(drawn_pdf(typed("Name:"), annotations=" ".join(fields), more=more)).text == (
        "Name:\n\nFilled in on page 1:\nFull name (f1): Zoë\nMarried: not ticked\nPlan: ticked (Gold)\n"
        "Days: Mon, Fri\nStreet: Elm Row 4\nNote: Paid\nin cash"
    )


def test_fields_are_told_apart_by_their_whole_names_and_a_choice_is_given_as_it_is_shown():
    fields = [
        "<</Subtype/Widget/FT/Tx/T(age)/V(7)/Parent 5 0 R>> <</Subtype/Widget/FT/Tx/T(age)/V(7)/Parent 6 0 R>>",
        "<</Subtype/Widget/FT/Ch/T(Country)/V(02)/Opt[[(01)(Norway)][(02)(Chile)]]>>",
        "<</Subtype/Widget/FT/Btn/T(Plan)/V/1/Opt[(Gold)(Silver)]>>",
    ]
    body = drawn_pdf(typed("Form"), annotations=" ".join(fields), more=["<</T(Ann)>>", "<</T(Bob)>>"])
    assert read(body).text.endswith("Ann.age: 7\nBob.age: 7\nCountry: Chile\nPlan: ticked (Silver)")


def test_a_scan_with_a_long_stamp_is_named_and_a_slide_with_a_background_is_not():
    stamp = "Case 1:26-cv-01234 Document 12-3 Filed 03/04/26 Page 2 of 30. Envelope " + "0A1B2C3D-" * 5
    stamped, slide = (f"{SCAN} BT /F1 9 Tf 20 {y} Td ({stamp}) Tj ET" for y in (190, 100))
    assert read(drawn_pdf(typed("Cover"), stamped, slide)).unread == "page 2"


def test_a_ligature_is_given_as_its_letters():
    assert read(drawn_pdf(typed(r"con\256gure"))).text == "configure"


def test_a_form_that_keeps_its_values_as_xml_gives_them_too():
    xml = "<datasets><data><City>Bergen</City><Zip/></data></datasets>"
    body = drawn_pdf(typed("Please wait"), more=[f"<</Length {len(xml)}>>\nstream\n{xml}\nendstream"])
    body = body.replace(b"/Catalog", b"/Catalog/AcroForm<</Fields[]/XFA[(datasets) 5 0 R]>>")
    assert read(body).text == "Please wait\n\nFilled in:\nCity: Bergen"


def test_scanned_and_damaged_pages_are_named_but_not_blank_ones_or_logos():
    logo, stamped, damaged = "q 20 0 0 20 0 0 cm /Scan Do Q", f"{SCAN} {typed('3')}", "BT (torn Tj <<"
    page = read(drawn_pdf(f"{logo} {typed('Cover')}", SCAN, stamped, "", damaged, typed("End")))
    assert (page.text, page.unread) == ("Cover\n\n3\n\nEnd", "pages 2-3, 5")


SLIGHTLY_OFF = {
    "bom": b"\xef\xbb\xbf" + GOOD,
    "blank lines first": b"\r\n\r\n" + GOOD,
    "a server's warning first": b"<b>Warning</b>: headers already sent\n" + GOOD,
    "a binary header before it": b"\0\x05a.pdf".ljust(128, b"\0") + GOOD,
    "padded": GOOD + b"\0" * 5000,
    "a page after it": GOOD + b"\n<html>" + b"<p>footer</p>\n" * 500,
    "no end mark": GOOD.removesuffix(b"%%EOF"),
    "no pointer to its table": GOOD.partition(b"startxref")[0],
    "crlf": GOOD.replace(b"\n", b"\r\n"),
    "damaged metadata": GOOD.replace(b"/Root", b"/Info 7/Root"),
    "locked against editing": encrypted(""),
}


@pytest.mark.parametrize("name", SLIGHTLY_OFF)
def test_a_pdf_that_viewers_open_is_read(name):
    assert read(SLIGHTLY_OFF[name], "text/html").text == "Revenue rose"


def test_what_is_no_pdf_or_needs_a_password_is_told_apart():
    assert not is_pdf(b"A PDF looks like this:\n```\n" + GOOD + b"\n```\n")
    member = tarfile.TarInfo("a.pdf")
    assert not is_pdf(member.tobuf() + GOOD)
    assert read(b"Please log in.", "application/pdf").text == "Please log in."
    with pytest.raises(Unreadable, match="needs a password"):
        read(encrypted("sesame"))


def test_the_user_and_the_model_learn_of_unread_pages_attached_or_fetched(app, model):
    body, gap = b"\n" + drawn_pdf(typed("Lease"), SCAN, SCAN), "pages 2-3 could not be read"
    (app.work / "lease.pdf").write_bytes(body)
    assert gap in app.run("ask", "-f", "lease.pdf", "q").stderr
    assert gap in model.requests[-1].text and "Lease" in model.requests[-1].text
    with Website({"/lease": Reply(body, content_type="application/pdf")}) as site:
        url = f"{site.url}/lease"
        model.script(call("fetch_page", url=url))
        env = {"REPOMASTER_WEB": "on", "REPOMASTER_WEB_ALLOW": site.url.removeprefix("http://")}
        assert gap in app.run("ask", f"Read {url}", env=env).stderr
    assert gap in tool_outputs(model.requests[-1])[-1]
