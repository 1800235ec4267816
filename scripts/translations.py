"""Bring the Task Center's catalogs up to date with the source, and list what needs translating."""

import ast
import re

from babel.messages import Catalog, pofile
from babel.messages.extract import extract_from_file

from wakeful.taskfiles.templating import all_templates
from wakeful.web import languages
from wakeful.web.formats import label
from wakeful.web.pages.creating import fields

SOURCE = languages.ROOT.parent
NEVER_ON_A_PAGE = ("cli", "client", "mcp")
KEYWORDS = {
    **dict.fromkeys(("_", "msg", "invalid"), (1,)),
    **dict.fromkeys(("WakefulError", "LedgerFault"), (2,)),
    "_n": (1, 2),
    "_p": ((1, "c"), 2),
}
HAS_KEYWORD = re.compile(rf"\b({'|'.join(KEYWORDS)})\(")
PARAMETER = re.compile(r"(?<=\{)\w+")
STRICT = {"silent": "false"}  # Or a template with a syntax error would just yield nothing.
REQUIRED = "A page's own text."


def extract():
    """Every text that a page may show. It has no source locations, which change too often."""
    found = Catalog()
    for file, method in source_files():
        notes = [REQUIRED] * file.is_relative_to(languages.ROOT)
        for _, text, _, context in extract_from_file(method, file, KEYWORDS, options=STRICT):
            found.add(text, context=context, auto_comments=notes)
    for text in declared_texts():
        found.add(text, auto_comments=[REQUIRED])
    return found


def python_calls(file, keywords, comment_tags, options):
    """Babel's own method misses a call inside an f-string, and takes pieces of expressions."""
    for call in (it for it in ast.walk(ast.parse(file.read())) if isinstance(it, ast.Call)):
        if (name := getattr(call.func, "id", None)) in keywords:
            texts = [it.value if isinstance(it, ast.Constant) else None for it in call.args]
            yield call.lineno, name, tuple(texts), []


def source_files():
    methods = {".py": python_calls, ".html": "jinja2.ext:babel_extract"}
    files = sorted(it for suffix in methods for it in SOURCE.rglob(f"*{suffix}"))
    shown = (it for it in files if it.relative_to(SOURCE).parts[0] not in NEVER_ON_A_PAGE)
    return [(it, methods[it.suffix]) for it in shown if HAS_KEYWORD.search(it.read_text())]


def declared_texts():
    """Those that pages take from the declarations of options, and from the task templates."""
    yield from fields.texts()
    for template in all_templates().values():
        yield from (label(template.name), template.summary)
        for name, parameter in template.parameters.items():
            yield from (label(name), parameter["help"])


def refreshed(language):
    """The catalog as it should be. A translation whose text is gone is kept, as obsolete."""
    with languages.catalog_file(language).open("rb") as file:
        catalog = pofile.read_po(file)
    wanted = extract()
    for entry in catalog:
        if entry.context in (languages.CODE_CONTEXT, languages.VERDICT_CONTEXT):
            wanted.add(entry.id, context=entry.context)
    catalog.update(wanted, no_fuzzy_matching=True, update_creation_date=False)
    catalog.obsolete = {key: it for key, it in catalog.obsolete.items() if is_translated(it)}
    return catalog


def reuse_obsolete(catalog):
    """Move a translation to a text that differs from its old one only in its parameters' names."""
    live = (it for it in catalog if not (it.pluralizable or it.context))
    by_shape = {PARAMETER.sub("", it.id): it for it in live}
    for key, old in list(catalog.obsolete.items()):
        if not (old.pluralizable or old.context) and (new := by_shape.get(PARAMETER.sub("", key))):
            names = dict(zip(PARAMETER.findall(key), PARAMETER.findall(new.id), strict=True))
            moved = PARAMETER.sub(lambda it, names=names: names.get(it[0], it[0]), old.string)
            new.string = new.string or moved
            del catalog.obsolete[key]


def is_translated(entry):
    return all(entry.string) if entry.pluralizable else bool(entry.string)


def missing(catalog):
    return [it.id for it in catalog if REQUIRED in it.auto_comments and not is_translated(it)]


def main():
    for language in languages.LANGUAGES.keys() - {"en"}:
        catalog, path = refreshed(language), languages.catalog_file(language)
        reuse_obsolete(catalog)
        for text in missing(catalog):
            print(f"{path.name}: translate {text!r}")
        for entry in catalog.obsolete.values():
            print(f"{path.name}: no longer used, so move or delete its #~ entry: {entry.id!r}")
        for entry in catalog:  # They would only make the file longer.
            entry.auto_comments = []
            entry.flags &= {"fuzzy"}
        with path.open("wb") as file:
            pofile.write_po(file, catalog, width=0, no_location=True, sort_output=True)


if __name__ == "__main__":
    main()
