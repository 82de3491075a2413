"""Reading a catalogue as the options say."""

from zsl.data.catalogue import Catalogue, build_catalogue, sheet_for
from zsl.data.sheets.hints import Hints
from zsl.data.source import Source
from zsl.data.sufficiency import check_sufficient
from zsl.options import CatalogueOptions


def read_catalogue(source: Source, ids: list[str], labels: list[str], options: CatalogueOptions) -> Catalogue:
    sheet = sheet_for(source, options.attributes, labels, Hints.of(options))
    catalogue = build_catalogue(source, ids, labels, sheet, options.split, options.encoding)
    check_sufficient(source, catalogue)
    return catalogue
