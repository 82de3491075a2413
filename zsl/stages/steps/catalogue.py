"""Reading a catalogue as the options say."""

import logging

import numpy as np

from features.errors import ZslError
from zsl.data.catalogue import Catalogue, build_catalogue, sheet_for
from zsl.data.sheets.attributes import list_attributes, vectorise
from zsl.data.sheets.hints import Hints
from zsl.data.sheets.sheet import read_sheet
from zsl.data.source import Source
from zsl.data.sufficiency import check_sufficient
from zsl.names import name_key
from zsl.options import CatalogueOptions, located

log = logging.getLogger("zsl")


def read_catalogue(
    source: Source, ids: list[str], labels: list[str], options: CatalogueOptions, names_suffice: bool = False
) -> Catalogue:
    """With `names_suffice`, a vision-language model will read the names, so that a class needs no attribute."""
    sheet = sheet_for(source, options.attributes, labels, Hints.of(options), names_suffice)
    catalogue = build_catalogue(source, ids, labels, sheet, options.split, options.encoding)
    check_sufficient(source, catalogue, names_suffice)
    return catalogue


def read_catalogue_without_photos(options: CatalogueOptions) -> Catalogue:
    if not options.attributes:
        raise ZslError("There is nothing to train on. Give photos as DATA, a sheet as `--attributes SHEET`, or both.")
    if options.split:
        raise ZslError("`--split` withholds photos, and there are none. Give DATA too, or leave it out.")
    sheet = read_sheet(located(options.attributes), hints=Hints.of(options), names_suffice=True)
    if len(names := sorted(sheet.descriptions, key=name_key)) < 2:
        raise ZslError(f"{sheet.place} names one class, and a choice needs two. Add classes.")
    attributes, no_rows = list_attributes(sheet), np.zeros(0, int)
    descriptions = vectorise(map(sheet.descriptions.__getitem__, names), attributes)
    return Catalogue(names, sheet, attributes, descriptions, no_rows, [], no_rows, no_rows.astype(bool), sheet.warnings)


def logged(catalogue: Catalogue) -> Catalogue:
    for warning in catalogue.warnings:
        log.warning("%s", warning)
    return catalogue
