import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from burnish.core.errors import UsageError
from burnish.core.feedback import Passage
from burnish.feedback.retrieval import (
    CHUNK,
    GUIDE,
    LARGEST_FILE,
    OVERLAP,
    Documents,
    chunks,
    require_documents,
)


@pytest.mark.parametrize(
    ("words", "document"),
    [
        ("uncoalesced loads, DRAM bandwidth of an element-wise ReLU", "memory-bound.md"),
        ("Conv2d on tensor cores, nchwToNhwc", "compute-bound.md"),
        ("achieved occupancy is limited by registers", "occupancy.md"),
        ("stall_long_scoreboard", "stalls.md"),
        ("launch overhead: the device idles", "launch-overhead.md"),
        ("CUBLAS_STATUS_NOT_SUPPORTED", "cublaslt.md"),
        ("arange's range must be a power of 2", "triton.md"),
        ("Speed Of Light throughput", "nsight-compute.md"),
        ("CUDA error: an illegal memory access was encountered", "faults.md"),
    ],
)
def test_the_guide_answers_what_agents_look_up(words, document):
    assert Documents(None).search(words)[0].document == document


def test_each_page_of_the_guide_is_one_passage():
    assert {len(list(chunks(page.read_text()))) for page in GUIDE.iterdir()} == {1}


@pytest.mark.parametrize("gap", [" ", "\n", "\n\n", ""])
def test_chunks_are_bounded_overlap_and_lose_nothing(gap):
    words = [f"<{n}>" for n in range(5000)]
    pieces = list(chunks(gap.join(words)))
    assert all(CHUNK * 0.7 < len(piece) <= CHUNK for piece in pieces[:-1])
    assert all(later[: OVERLAP // 2] in earlier[-OVERLAP:] for earlier, later in itertools.pairwise(pieces))
    assert all(any(word in piece for piece in pieces) for word in words)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_usual_encodings_are_read(tmp_path, encoding):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "a.TXT").write_bytes("Naïve swizzles,\r\n5 µs".encode(encoding))
    assert Documents(tmp_path).search("swizzle") == [Passage("deep/a.TXT", "Naïve swizzles,\n5 µs")]


def test_a_page_is_read_without_its_markup(tmp_path):
    page = "<style>b {}</style><nav>Menu</nav><h1>Warps</h1><!-- x --><p>a &lt; <b>b</b><script>c<d</script>"
    (tmp_path / "a.html").write_text(page)
    assert Documents(tmp_path).search("warp") == [Passage("a.html", "Warps\n\na < b")]


def test_what_is_no_document_is_skipped(tmp_path):
    (tmp_path / ".git").mkdir()
    for name in (".git/a.md", ".hidden.md", "a.pdf", "huge.txt"):
        (tmp_path / name).write_text("needle ")
    os.truncate(tmp_path / "huge.txt", LARGEST_FILE + 1)
    (tmp_path / "binary.h").write_bytes(b"needle \0\1\2")
    (tmp_path / "empty.md").write_text(" \n")
    (tmp_path / "dangling.md").symlink_to("nowhere")
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.txt")
    with pytest.raises(UsageError, match="no readable document"):
        require_documents(tmp_path)
    (tmp_path / "kernel.cu").write_text("// needle")
    require_documents(tmp_path)
    assert Documents(tmp_path).search("needle", count=9) == [Passage("kernel.cu", "// needle")]


def test_a_path_that_is_no_folder_is_refused(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        require_documents(tmp_path / "a.md")
    (tmp_path / "a.md").write_text("Text.")
    with pytest.raises(UsageError, match="is not a folder"):
        require_documents(tmp_path / "a.md")


@pytest.mark.parametrize(
    "noise", ['" OR NOT ( * ^ -', "text:x NEAR(a b)", "\0\ud800 ²² 漢字", "'; --"], ids=range(4)
)
def test_no_text_is_query_syntax(tmp_path, noise):
    (tmp_path / "a.md").write_text("needle")
    documents = Documents(tmp_path)
    assert (documents.search(noise), len(documents.search(f"{noise} needle {noise}"))) == ([], 1)


def test_any_thread_gets_the_same_passages():
    documents = Documents(None)
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda _: documents.search("shared memory", count=2), range(8)))
    assert len(found[0]) == 2 and found == [documents.search("shared memory", count=2)] * 8
