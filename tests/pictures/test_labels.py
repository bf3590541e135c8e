"""Label files, and the ranking of scores."""

import numpy as np
import pytest

from convpool import StatusError, TensorSpec
from convpool._scores import is_scores, read_labels, top

LABELS = ["tench, Tinca tinca", "crème brûlée", "", "<b>"]
TEXT = "\n".join(LABELS)


@pytest.mark.parametrize(
    "text",
    [TEXT, TEXT + "\n\n", "\ufeff" + TEXT, *(TEXT.replace("\n", end) for end in ("\r\n", "\r", " \t\n"))],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "labels.txt").write_bytes(text.encode())
    assert read_labels(tmp_path / "labels.txt") == LABELS


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_is_known_by_its_mark(tmp_path, encoding):
    (tmp_path / "labels.txt").write_bytes(("\ufeff" + TEXT.replace("\n", "\r\n")).encode(encoding))
    assert read_labels(tmp_path / "labels.txt") == LABELS


@pytest.mark.parametrize(
    "data", [TEXT.encode("utf-32"), "cat".encode("utf-16-le"), TEXT.encode("cp1252"), b"\n"]
)
def test_other_encodings_are_refused(tmp_path, data):
    (tmp_path / "labels.txt").write_bytes(data)
    with pytest.raises(StatusError, match=r"labels\.txt .*UTF-8"):
        read_labels(tmp_path / "labels.txt")


def test_ties_go_to_the_lower_index_and_nan_is_last():
    [row] = top(np.float32([np.nan, 1, 3, 1, 2]).reshape(1, 5, 1, 1), LABELS, 9)
    assert [entry["index"] for entry in row] == [2, 4, 1, 3, 0]
    assert [entry["label"] for entry in row] == [None, None, LABELS[1], "<b>", LABELS[0]]


def test_the_best_few_are_the_start_of_the_whole_order(rng):
    values = np.float32([np.nan, -np.inf, np.inf, -0.0, 0.0, 1, 2, -1])
    for _ in range(300):
        pool = rng.choice(values, rng.integers(1, 6))
        rows, count = rng.choice(pool, (rng.integers(1, 3), rng.integers(1, 12))), rng.integers(1, 13)
        expected = [
            sorted(range(len(row)), key=lambda at: (1, 0) if np.isnan(row[at]) else (0, -row[at]))[:count]
            for row in rows
        ]
        assert [[entry["index"] for entry in row] for row in top(rows, [], count)] == expected, rows


def test_unsigned_scores_and_an_empty_batch():
    assert top(np.uint8([[0, 200, 3]]), [], 1) == [[{"index": 1, "label": None, "score": 200}]]
    assert top(np.zeros((0, 3)), [], 1) == []


def test_which_tensors_are_rows_of_scores():
    rows, others = [(None, 9), (1, 9, 1, 1), (2, 1, 1, 9), (9,)], [(), (None,), (1, 9, 4), (1, 1, None, None)]
    assert [shape for shape in rows + others if is_scores(TensorSpec("float32", shape))] == rows
    assert not is_scores(TensorSpec("int64", (1, 9)))
