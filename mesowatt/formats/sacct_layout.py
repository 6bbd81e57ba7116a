"""How the output of Slurm's `sacct` is cut into records: it quotes nothing, and has three layouts."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import combinations_with_replacement, islice

from mesowatt.formats.files import Source
from mesowatt.formats.table import (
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

COMMAND = (
    "sacct --allusers --parsable2 --starttime 2025-01-01 --format "
    "JobID,State,Submit,Eligible,Start,End,Elapsed,Timelimit,NCPUS,NNodes,ReqMem,AllocTRES,Partition"
)
_HEADERLESS = (
    "State JobID ReqCPUS ReqMem ReqNodes Constraints Submit Eligible Start Elapsed Suspended End ExitCode "
    "DerivedExitCode AllocNodes NCPUS MaxDiskRead MaxDiskWrite MaxPages MaxRSS MaxVMSize CPUTime UserCPU "
    "SystemCPU TotalCPU Partition"
)
_FREE_TEXT = re.compile(r"jobname|constraints|submitline|.*comment|workdir|extra|std(in|out|err)|licenses")
_RULE = re.compile(r"(?m)^ *-+( +-+)+ *$")
_JOB_ID = re.compile(r'\s*"?\d+([_+.]\S*)?\s*')
_DATE = re.compile(r".*\d:\d\d|\d{9}|\d{4}-\d\d-\d\d|Unknown|None")
_MOST_SPLITS = 100


def read_layout(source: Source, columns: Columns) -> Table:
    header = find_header(source, columns)
    if header and len(positions(header.titles, columns)) > 1:
        quoted = header.separator != "|" or next(islice(source.lines(), header.line - 1, None))[0] == '"'
        records = csv_records if quoted else _joined_records
        return Table(source, header, columns, partial(records, source, header))
    if rule := _RULE.search(source.text):
        return _fixed_width(source, rule, columns)
    titles = _HEADERLESS.split()
    first = next((line for line in possible_headers(source) if len(line.titles) >= len(titles) - 1), None)
    if first is None:
        raise source.error(f"sacct output needs its header line. Export it again with:\n{COMMAND}")
    # What stands above the first line that has a job's id is a title.
    start = next(line for line in possible_headers(source, first.separator) if _starts_data(line, first))
    header = Header(start.line - 1, first.separator, titles)
    return Table(source, header, columns, partial(_headerless_records, source, header))


def _starts_data(line: Header, first_whole: Header) -> bool:
    return line == first_whole or (len(line.titles) > 1 and bool(_JOB_ID.fullmatch(line.titles[1])))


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
    for owners in islice(combinations_with_replacement(free_columns(header), surplus), _MOST_SPLITS):
        cells = list(row.cells)
        for index in sorted(set(owners)):
            end = index + owners.count(index) + 1
            cells[index:end] = [header.separator.join(cells[index:end])]
        yield Row(row.table, row.line, cells)


def _is_filler(line: str, separator: str) -> bool:
    return not line.strip(f" \t{separator}") or line.lstrip().startswith("#")


def _joined_records(source: Source, header: Header) -> Records:
    """Records in which free text may run over several lines."""
    width, free = len(header.titles), free_columns(header)
    id_at = positions(header.titles, {"JobID": ["JobIDRaw"]}).get("JobID", 0)
    first_line = 0
    record: list[str] = []
    for number, line in islice(enumerate(source.lines(), 1), header.line, None):
        cells = line.split(header.separator)
        has_id = len(cells) > max(id_at, 1) and bool(_JOB_ID.fullmatch(cells[id_at]))
        if record and free and not (has_id and len(cells) >= width):
            if len(record) < width:
                record[-1:] = [record[-1] + cells[0][:100], *cells[1:]] if len(cells) > 1 else record[-1:]
                continue
            if not has_id and free[-1] >= width - 1 - (not header.titles[-1]) and id_at < free[0]:
                continue  # the rest of the last column, which nothing uses
        if _is_filler(line, header.separator) and not (0 in free and has_id):
            continue
        if record:
            yield first_line, record
        first_line, record = number, cells
    if record:
        yield first_line, record


def _headerless_records(source: Source, header: Header) -> Records:
    """Older files lack the last field, so the end of Constraints is found by the date that follows it."""
    submit_at, width = header.titles.index("Submit"), len(header.titles)
    if header.separator == "|":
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
                # Text in the gap between two columns means that the line has shifted.
                aligned = not any(line[span.stop : span.stop + 1].strip() for span in spans)
                yield number, [line[span] for span in (spans if aligned else spans[:1])]

    header = Header(rule_line - 1, " ", [above[span].strip() for span in spans])
    return Table(source, header, columns, records)
