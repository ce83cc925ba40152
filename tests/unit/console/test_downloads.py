"""Whatever a pod sends, a download stays inside its target."""

import io
import tarfile

import pytest

from gryvia.client import TransferError, archives
from gryvia.client.streams import LEFT_OUT, repack
from gryvia.console.pods.streaming import attachment


def entry(name, kind=tarfile.REGTYPE, **fields):
    header = tarfile.TarInfo(name)
    header.type = kind
    for field, value in fields.items():
        setattr(header, field, value)
    return header


def repacked(*headers, cut=None):
    sent, received = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=sent, mode="w") as tar:
        for header in headers:
            tar.addfile(header, io.BytesIO(b"x" * header.size))
    with archives.reading(io.BytesIO(sent.getvalue()[:cut]), lambda _: None) as entries:
        repack(entries, "out", received)
    return tarfile.open(fileobj=io.BytesIO(received.getvalue()))


def test_only_plain_files_and_folders_are_passed_on_and_the_rest_is_listed():
    with repacked(
        entry(".", tarfile.DIRTYPE),
        entry("./link", tarfile.SYMTYPE, linkname="/etc"),
        entry("./link/through", size=3, mode=0o6777),
        entry("./twin", tarfile.LNKTYPE, linkname="./link/through"),
        entry("./device", tarfile.CHRTYPE),
        entry("./..\\up"),
    ) as tar:
        assert tar.getnames() == ["out", "out/link/through", "out/twin", f"out/{LEFT_OUT}"]
        assert tar.getmember("out/link/through").mode == 0o755
        assert tar.extractfile("out/twin").read() == b"xxx"
        listed = tar.extractfile(f"out/{LEFT_OUT}").read().decode().splitlines()[1:]
    assert listed == ["./link", "./device", "./..\\up"]


@pytest.mark.parametrize(
    "header",
    [entry("../up"), entry("/root"), entry("twin", tarfile.LNKTYPE, linkname="../../secret")],
)
def test_a_name_outside_the_folder_fails_the_download(header):
    with pytest.raises(TransferError, match="outside the copy"):
        repacked(header)


def test_an_archive_that_is_cut_short_is_not_passed_off_as_whole():
    with pytest.raises(TransferError, match="cut short"):
        repacked(entry("model", size=5000), cut=2000)


@pytest.mark.parametrize(
    ("name", "saved_as"),
    [
        ("model.pt", "model.pt"),
        ("../.bashrc", "_.bashrc"),
        ('a"\r\nb\\c', "a___b_c"),
        ("\u202efdp.exe", "_fdp.exe"),
        ("..", "download"),
    ],
)
def test_the_name_to_save_under_is_no_path_and_hides_nothing(name, saved_as):
    assert attachment(name)["Content-Disposition"] == f"attachment; filename*=UTF-8''{saved_as}"
