"""Tables that read well in a terminal and paste as Markdown."""


def table(rows: list[dict[str, str]]) -> str:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    widths = {heading: max(len(heading), *(len(row.get(heading, "")) for row in rows)) for heading in headings}
    lines = [
        dict(zip(headings, headings, strict=True)),
        {heading: "-" * widths[heading] for heading in headings},
        *rows,
    ]
    return "\n".join("| " + " | ".join(line.get(h, "").ljust(widths[h]) for h in headings) + " |" for line in lines)
