"""How the output of Slurm's `sacct` is cut into records: it quotes nothing, and has three layouts."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, combinations_with_replacement, islice

from mesowatt.formats.files import Source
from mesowatt.formats.slurm_others import SACCT
from mesowatt.formats.table import (
    TITLE_LINES,
    Columns,
    Header,
    Records,
    Row,
    Table,
    csv_records,
    find_header,
    plain,
    positions,
    possible_headers,
)

DATES = ("Submit", "Eligible", "Start", "End")
_HEADERLESS = (
    "State JobID ReqCPUS ReqMem ReqNodes Constraints Submit Eligible Start Elapsed Suspended End ExitCode "
    "DerivedExitCode AllocNodes NCPUS MaxDiskRead MaxDiskWrite MaxPages MaxRSS MaxVMSize CPUTime UserCPU "
    "SystemCPU TotalCPU Partition"
)
_FREE_TEXT = re.compile(r"jobname|constraints|submitline|.*comment|workdir|extra|std(in|out|err)|licenses")
_TIME_TITLE = re.compile(r"timelimit(raw)?|suspended|(system|user|total)cpu|cputime(raw)?|reserved|planned")
_TIME = re.compile(r"[-\d:.,]*|UNLIMITED|INVALID|Partition_Limit", re.IGNORECASE)
_RULE = re.compile(r"(?m)^ *-+( +-+)+ *$")
_JOB_ID = re.compile(r'\s*"?\d+([_+.]\S*)?\s*')
_DATE = re.compile(r".*\d:\d\d|\d{9}|\d{5}([.,]\d+)?$|\d{4}-\d\d-\d\d|Unknown|None")
_BARE_TITLES = re.compile(r"\w++([^\w\s]++)\w++(?:\1\w++)*+\1?")
_LONGEST_HEADER = 4000
_MOST_SPLITS = 100
_MOST_BREAKS = 10  # within a record's quoted cells


def read_layout(source: Source, columns: Columns) -> Table:
    if header := _find_header(source, columns):
        return Table(source, header, columns, partial(_records_by_header, source, header))
    if rule := _RULE.search(source.text):
        return _fixed_width(source, rule, columns)
    titles = _HEADERLESS.split()
    data = [
        line
        for line in possible_headers(source)
        if len(line.titles) > 1 and line.titles[0][:1].isalpha() and _JOB_ID.fullmatch(line.titles[1])
    ]
    whole = next((line for line in data if len(line.titles) >= len(titles) - 1), None)
    if whole is None or not _is_dated_from(whole.titles, titles.index("Submit")):
        raise source.error(f"sacct output needs its header line. Export it again with:\n{SACCT}")
    first = next(line for line in data if line.separator == whole.separator)
    header = Header(first.line - 1, first.separator, titles)
    return Table(source, header, columns, partial(_headerless_records, source, header))


def _is_dated_from(cells: list[str], at: int) -> bool:
    """Whether the line's first date is there, or pushed on by bars in the text before it."""
    return not any(re.match(r"\d{4}-\d\d-\d\dT", cell) for cell in cells[:at]) and cells[2].isdecimal()


def _find_header(source: Source, columns: Columns) -> Header | None:
    for number, line in enumerate(islice(source.lines(), TITLE_LINES), 1):
        found = _BARE_TITLES.fullmatch(line.strip()[:_LONGEST_HEADER])
        if found and len(positions(titles := line.strip().split(found[1]), columns)) > 1:
            return Header(number, found[1], titles)  # --delimiter may have chosen anything
    # The command that made a file, or a comment, may stand above it and list the columns too.
    lines = (line for line in possible_headers(source) if not re.search(r"^# |\bsacct\b", line.titles[0]))
    header = find_header(lines, columns)
    return header if header and len(positions(header.titles, columns)) > 1 else None


def _is_quoted(source: Source, header: Header) -> bool:
    """Whether a spreadsheet wrote the file: sacct's own quotes are just characters."""
    first_lines = islice(source.lines(), max(header.line - 1, 0), header.line + 1)
    return header.separator in (",", ";", "\t") or any(
        line.startswith('"') and '"|"' in line for line in first_lines
    )


def _records_by_header(source: Source, header: Header) -> Records:
    return (csv_records if _is_quoted(source, header) else _joined_records)(source, header)


def free_columns(header: Header) -> list[int]:
    """The columns that may hold the separator."""
    return [
        index
        for index, title in enumerate(map(plain, header.titles))
        if _FREE_TEXT.fullmatch(title) or (header.separator == "," and title.endswith("tres"))
    ]


def repairs(row: Row) -> Iterator[Row]:
    """Each way to give a row's surplus cells back to the free-text columns."""
    header = row.table.header
    surplus = len(row.cells) - len(header.titles)
    free = free_columns(header)
    alone = ((index,) * surplus for index in free)  # the likeliest ways
    for owners in chain(alone, islice(combinations_with_replacement(free, surplus), _MOST_SPLITS)):
        cells = list(row.cells)
        for index in sorted(set(owners)):
            end = index + owners.count(index) + 1
            cells[index:end] = [header.separator.join(cells[index:end])]
        yield Row(row.table, row.line, cells)


def has_shifted_cells(row: Row) -> bool:
    """Whether text stands in a column of times, as it does after a wrong repair."""
    return any(
        _TIME_TITLE.fullmatch(plain(title)) and not _TIME.fullmatch(cell.strip())
        for title, cell in zip(row.table.header.titles, row.cells, strict=False)
    )


def _is_filler(line: str, separator: str) -> bool:
    return not line.strip(f" \t{separator}") or line.lstrip().startswith("#")


def _joined_records(source: Source, header: Header) -> Records:
    """Records in which free text may run over several lines."""
    width, free = len(header.titles), free_columns(header)
    id_at = positions(header.titles, {"JobID": ["JobIDRaw"]}).get("JobID", 0)
    dates = positions(header.titles, dict.fromkeys(DATES, ())).values()
    dates_from_end = [at - width for at in dates if free and at > free[-1]]
    first_line = 0
    record: list[str] = []
    for number, line, cells in _split_lines(source, header, free):
        has_id = len(cells) > max(id_at, 1) and bool(_JOB_ID.fullmatch(cells[id_at]))
        if record and free and not (has_id and len(cells) >= width):
            if len(record) < width or _stops_short(record, dates_from_end):
                record[-1:] = [record[-1] + cells[0][:100], *cells[1:]] if len(cells) > 1 else record[-1:]
                continue
            if not has_id and free[-1] >= width - 1 - (not header.titles[-1]) and id_at < free[0]:
                continue  # the rest of the last column, which nothing uses
        if _is_filler(line, header.separator) and not (0 in free and has_id):
            continue
        if 0 in free and len(cells) == 1:
            continue  # the beginning of the first column, which nothing uses
        if record:
            yield first_line, record
        first_line, record = number, cells
    if record:
        yield first_line, record


def _split_lines(source: Source, header: Header, free: list[int]) -> Iterator[tuple[int, str, list[str]]]:
    """sacct puts no quote outside free text, so one that begins another cell is a spreadsheet's."""
    separator, width = header.separator, len(header.titles)
    lines = islice(enumerate(source.lines(), 1), header.line, None)
    ahead: list[tuple[int, str]] = []
    while numbered := ahead.pop(0) if ahead else next(lines, None):
        number, line = numbered
        cells = line.split(separator)
        if '"' in line and any(cell[:1] == '"' and at not in free for at, cell in enumerate(cells[:width])):
            ahead += islice(lines, _MOST_BREAKS - len(ahead))
            texts = (f"{text}\n" for _, text in (numbered, *ahead))
            with suppress(csv.Error, TypeError):  # csv takes no separator of several characters
                reader = csv.reader(texts, delimiter=separator, strict=True)
                # Bars in free text may have pushed the quote there, but then the count of cells is wrong.
                if len(quoted := next(reader)) == width and len(cells) <= width:
                    cells = quoted
                    del ahead[: reader.line_num - 1]
        yield number, line, cells


def _stops_short(record: list[str], dates_from_end: list[int]) -> bool:
    """Bars in a command can make up the count of cells before the dates that follow it have come."""
    return bool(dates_from_end) and not any(_DATE.match(record[at].strip()) for at in dates_from_end)


def _headerless_records(source: Source, header: Header) -> Records:
    """Older files lack the last field, so the end of Constraints is found by the date that follows it."""
    submit_at, width = header.titles.index("Submit"), len(header.titles)
    if not _is_quoted(source, header):
        numbered = islice(enumerate(source.lines(), 1), header.line, None)
        records: Records = ((n, line.split("|")) for n, line in numbered if not _is_filler(line, "|"))
    else:
        records = csv_records(source, header)
    for number, cells in records:
        dates = (at for at in range(submit_at, len(cells)) if _DATE.match(cells[at].strip()))
        del cells[submit_at : next(dates, submit_at)]
        if len(cells) == width - 1:
            cells.append("")
        yield number, cells if any(cells[width:]) else cells[:width]


def _fixed_width(source: Source, rule: re.Match[str], columns: Columns) -> Table:
    spans = [slice(*dashes.span()) for dashes in re.finditer("-+", rule[0])]
    rule_line = source.text.count("\n", 0, rule.start()) + 1
    above = source.text[: rule.start()].rstrip("\n").rpartition("\n")[2]

    def records() -> Records:
        for number, line in islice(enumerate(source.lines(), 1), rule_line, None):
            if not _is_filler(line, "-") and line != above:
                yield number, _cut_at(spans, line)

    header = Header(rule_line - 1, " ", [above[span].strip() for span in spans])
    return Table(source, header, columns, records)


def _cut_at(spans: list[slice], line: str) -> list[str]:
    """Slurm pads by bytes, an editor by characters. Text between two columns shows a wrong guess."""
    data = line.encode()
    if not any(data[span.stop : span.stop + 1].strip() for span in spans):
        return [data[span].decode(errors="replace") for span in spans]
    aligned = not any(line[span.stop : span.stop + 1].strip() for span in spans)
    return [line[span] for span in (spans if aligned else spans[:1])]
