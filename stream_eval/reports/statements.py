"""The text reports of `annotations`, laid out as ecganncmp's so that scripts which read those still work."""

from collections.abc import Iterator
from dataclasses import dataclass

from stream_eval.scorers.statements import Figures, StatementResult, Thesaurus
from stream_eval.text import printable

RUSSIAN = {
    "Precision": "Точность",
    "Recall": "Полнота",
    "F-Score": "Общая оценка",
    "Normalized F-score": "Нормализованная оценка",
    "Required group missed": "Пропущена обязательная группа",
    "True": "Совпадение",
    "Error": "Ошибочный выбор",
    "Missed": "Пропуск",
    "Items removed from comparison (not found in the thesaurus)": (
        "Элементы удалённые из сравнения (не найдены в тезаурусе)"
    ),
    "Summary": "Суммарный отчёт",
    "Launch parameters": "Параметры запуска",
    "Report format: full": "Формат отчёта: полный",
    "Normalization factor": "Коэффициент нормализации оценки",
    "Groups report": "Отчёт по группам",
    "Language": "Язык",
    "yes": "да",
    "no": "нет",
}


@dataclass(frozen=True, slots=True)
class ReportOptions:
    full: bool = False
    summary: bool = False
    groups: bool = False
    knorm: int | None = None
    language: str = "en"

    def say(self, english: str) -> str:
        return RUSSIAN[english] if self.language == "ru" else english


def render(comparison: StatementResult, thesaurus: Thesaurus, options: ReportOptions) -> str:
    text = "".join(_block(title, lines) + "\n" for title, lines in _sections(comparison, thesaurus, options))
    return text + _block(options.say("Launch parameters"), _parameters(options)) if options.full else text


def _block(title: str, lines: list[str]) -> str:
    return "\n  ".join(map(printable, [title, *lines])) + "\n"


def _sections(
    comparison: StatementResult, thesaurus: Thesaurus, options: ReportOptions
) -> Iterator[tuple[str, list[str]]]:
    say = options.say
    for record in comparison.records:
        flag = [say("Required group missed")] if record.required_group_missed else []
        yield f"{record.database}, {record.record}", _figures(record, options) + flag
    if options.full:
        seen = {pair for record in comparison.records for pair in record.outcomes.items()}
        for outcome, title in (("tp", "True"), ("fp", "Error"), ("fn", "Missed")):
            yield say(title), [name for code, name in thesaurus.names().items() if (code, outcome) in seen]
        if comparison.unknown_codes:
            yield say("Items removed from comparison (not found in the thesaurus)"), comparison.unknown_codes
    if options.summary and len(comparison.records) > 1:
        yield say("Summary"), _figures(comparison.summary, options)
    if options.groups:
        for group in comparison.groups:
            yield group.name, _figures(group, options)


def _figures(figures: Figures, options: ReportOptions) -> list[str]:
    say = options.say
    lines = [
        f"TP: {figures.tp}",
        f"FP: {figures.fp}",
        f"FN: {figures.fn}",
        f"{say('Precision')}: {_share(figures.precision)}",
        f"{say('Recall')}: {_share(figures.recall)}",
        f"{say('F-Score')}: {_share(figures.f1 or None)}",
    ]
    if options.knorm is not None:
        lines.append(f"{say('Normalized F-score')}: {figures.normalized_f1 or 0}")
    return lines


def _share(value: float | None) -> str:
    """A bare 0 is ecganncmp's spelling of a division by zero."""
    return "0" if value is None else f"{value:.1f}" if value in (0, 1) else f"{value:.2f}"


def _parameters(options: ReportOptions) -> list[str]:
    say = options.say
    return [
        say("Report format: full"),
        *([] if options.knorm is None else [f"{say('Normalization factor')}: {options.knorm}"]),
        f"{say('Summary')}: {say('yes' if options.summary else 'no')}",
        f"{say('Groups report')}: {say('yes' if options.groups else 'no')}",
        f"{say('Language')}: {options.language}",
    ]
