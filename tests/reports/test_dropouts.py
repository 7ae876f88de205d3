from stream_eval.evaluator import Evaluator
from stream_eval.events import Notice
from stream_eval.reports.summary import condensed


def test_dropouts_are_counted_and_other_news_is_kept():
    dropout = ["gone-silent", "link-lost", "no-answer"]
    codes = {
        "h10": ["link-up", *dropout, "link-up", *dropout, "link-up", "no-ecg"],
        "emotibit": ["link-up", *dropout, "link-lost", "emotibit-held"],
        "cyton": ["no-answer", "gone-silent", "gone-silent"],
    }
    notices = [Notice(code, "warning", device, code) for device, its in codes.items() for code in its]
    assert [each.text for each in condensed(notices)] == [
        "The link to h10 was lost 2 times, and came back.",
        "no-ecg",
        "The link to emotibit was lost once, and was down at the end.",
        "emotibit-held",
        "no-answer",
        "gone-silent",
    ]


def test_a_withdrawn_warning_leaves_the_screen_and_the_result():
    evaluator = Evaluator()
    for notice in (
        Notice("No answer.", "warning", "h10", "no-answer"),
        Notice("No answer.", "warning", "cyton", "no-answer"),
        Notice("No ECG.", "warning", "h10", "no-ecg"),
        Notice("Lost.", "warning", "h10", "link-lost"),
        Notice("Back.", "info", "h10", "link-up", withdraws=("no-answer", "link-lost")),
        Notice("", device="h10", withdraws=("no-ecg", "never-said")),
    ):
        evaluator.push(notice)
    assert [(n.device, n.code) for n in evaluator.snapshot().notices] == [
        ("cyton", "no-answer"),
        ("h10", "link-up"),
    ]
    said = [n.text for n in condensed(evaluator.finish().notices) if n.device]
    assert said == ["No answer.", "The link to h10 was lost once, and came back."]
